"""Weights that make actively selected items represent the whole panel."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from subjlab import assess
from subjlab.core.intervals import compute_auc_interval, compute_concordance_interval
from subjlab.core.panel import make_panel
from subjlab.models.analysis import get_analysis
from subjlab.models.pool_weights import compute_pool_weights

RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(2000, 3)), columns=["x", "y", "z"])
TRUTH = pd.DataFrame({"state": (RNG.random(2000) < expit(3 * FEATURES["x"])).astype(float)})


def make_rated_panel(rows, features=FEATURES):
    return make_panel(pd.concat(dict.fromkeys("ab", TRUTH.iloc[rows])).swaplevel(), features)


@pytest.mark.parametrize("item_count", [200, 2000], ids=["no pool", "random sample"])
def test_weights_are_one_without_selection(item_count):
    analysis = get_analysis(make_rated_panel(np.arange(200), FEATURES[:item_count]))
    weights = compute_pool_weights(analysis)
    assert weights.shape == (item_count, 1) and (weights == 1).all()


def test_reported_auc_describes_the_pool_after_hard_items_are_selected():
    rows = np.r_[:200, 200 + np.argsort(FEATURES["x"][200:].abs().to_numpy())[:250]]
    population_auc = roc_auc_score(TRUTH["state"], FEATURES["x"])
    assert roc_auc_score(TRUTH["state"][rows], FEATURES["x"][rows]) < population_auc - 0.1
    state = assess(make_rated_panel(rows)).states.iloc[0]
    assert state["auc"] == pytest.approx(population_auc, abs=0.04)
    assert state["auc_low"] < population_auc < state["auc_high"]


@pytest.mark.parametrize("compute_interval", [compute_auc_interval, compute_concordance_interval])
def test_weighted_auc_and_concordance_match_scikit_learn(compute_interval):
    labels, scores = TRUTH["state"].to_numpy(), FEATURES["x"].round(1).to_numpy()
    weights = np.exp(FEATURES["y"].to_numpy())
    targets = labels == 1 if compute_interval is compute_auc_interval else labels
    estimate, _, _ = compute_interval(targets, scores, np.arange(2000), weights)
    assert estimate == pytest.approx(roc_auc_score(labels, scores, sample_weight=weights))
