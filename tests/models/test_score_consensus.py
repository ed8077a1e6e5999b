"""Consensus scores and rater effects, against simulated truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import subjlab
from subjlab import assess, plan, read_panel
from subjlab.core.panel import make_panel
from subjlab.datasets import simulate_scores
from subjlab.models.analysis import get_analysis
from subjlab.models.rater_effects import RaterEffects, RaterMoments

pytestmark = pytest.mark.filterwarnings("error")


def make_score_panel(rows):
    return make_panel(pd.DataFrame(rows).stack().dropna().to_frame("s"))


def compute_rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2))


@pytest.mark.parametrize("scale", [(1, 5), (0, 100)])
def test_scores_beat_plain_mean_and_intervals_cover(scale):
    simulation = simulate_scores(600, scale=scale, severity=0.8)
    panel, truth = simulation.panel, simulation.truth["score"].to_numpy()
    (model,) = get_analysis(panel).consensus.models
    means = np.bincount(panel.item_indices, panel.scores[:, 0]) / 3
    assert compute_rmse(model.score, truth) < 0.85 * compute_rmse(means, truth)
    low, high = model.interval
    assert 0.92 < np.mean((low <= truth) & (truth <= high)) < 0.995
    severities = assess(panel).rater_states["severity"]
    assert np.corrcoef(severities, simulation.raters["severity"])[0, 1] > 0.98


def test_identical_raters_are_not_corrected():
    panel = simulate_scores(200, 40, severity=0).panel
    assert assess(panel).rater_states["severity"].abs().max() < 0.1


def test_single_rating_is_corrected_for_its_raters_severity():
    truth = np.random.default_rng(0).integers(2, 9, 60)
    rows = [*np.c_[truth - 1, truth, truth + 1], [5, None, None], [None, None, 5]]
    assert_allclose(assess(make_score_panel(rows)).labels["score"][-2:], [6, 4], atol=0.15)


def test_unanimous_scores_are_kept_at_every_level():
    truth = np.arange(40) % 5 + 1
    labels = assess(make_score_panel(np.c_[truth, truth, truth])).labels
    assert_allclose(labels["score"], truth, atol=0.1)
    assert labels["label"].tolist() == truth.tolist()


def test_constant_raters_do_not_pull_scores():
    truth = np.random.default_rng(0).integers(1, 6, 200)
    labels = assess(make_score_panel(np.c_[truth, truth, truth, np.full((200, 2), 5)])).labels
    assert (labels["label"] == truth).mean() > 0.95


def test_without_overlap_scores_are_ratings_and_have_no_interval():
    labels = assess(make_score_panel([[1, None], [None, 5], [4, None]])).labels
    assert_allclose(labels["score"], [1, 5, 4])
    assert labels[["low", "high"]].isna().all(axis=None)


def test_rater_update_matches_ridge_regression():
    x = np.linspace(-1, 2, 12)
    ys = [0.4 + 1.2 * x, -0.4 + 0.8 * x]
    moments = [(12, x.sum(), x @ x, y.sum(), x @ y, y @ y) for y in ys]
    start = RaterEffects.make_identical(2, noise_variance=0.3)
    effects = start.update(RaterMoments(*np.array(moments).T))
    spreads = np.sqrt([start.offset_spread, start.slope_spread])
    design = np.c_[np.ones(12), x] * spreads
    expected = Ridge(0.3, fit_intercept=False).fit(design, ys[0] - x).coef_ * spreads
    assert_allclose([effects.offset[0], effects.slope[0] - 1], expected)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.001, 1000), st.floats(-1000, 1000))
def test_continuous_scores_are_equivariant_to_units(seed, factor, shift):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(15, 1)) + rng.normal(size=(15, 3))
    table = pd.DataFrame(rows).stack().rename_axis(["item", "rater"]).rename("s").reset_index()
    codebook = {"s": {"type": "continuous", "range": [-np.inf, np.inf]}}
    original, converted = (
        get_analysis(read_panel(ratings, codebook=codebook)).consensus.score
        for ratings in (table, table.assign(s=factor * table["s"] + shift))
    )
    assert_allclose((converted - shift) / factor, original, atol=1e-5)


def test_plan_asks_about_uncertain_scores_far_from_threshold():
    rng = np.random.default_rng(0)
    rows = (rng.uniform(1, 5, (60, 1)) + rng.normal(0, 0.5, (60, 5))).round().clip(1, 5)
    rows[np.arange(60), np.arange(60) % 5] = np.nan
    rows[0] = [np.nan, 5, np.nan, np.nan, np.nan]
    assert plan(make_score_panel(rows), 1)["item"].tolist() == [0]


def estimate_scores(table):
    return subjlab.assess(subjlab.read_panel(table, rater_columns="q")).labels["score"]


def test_reversed_rater_does_not_shrink_the_scores():
    rng = np.random.default_rng(0)
    truth = rng.normal(3, 1, 200)
    table = pd.DataFrame(truth[:, None] + rng.normal(0, 0.5, (200, 3))).round().clip(1, 5)
    table[0] = 6 - table[0]
    scores = estimate_scores(table.add_prefix("r").reset_index(names="item"))
    assert np.polyfit(truth, scores, 1)[0] > 0.8


def test_teams_without_a_common_item_keep_their_means():
    rng = np.random.default_rng(0)
    truth = np.sort(rng.normal(5, 2, 100))
    table = pd.DataFrame(truth[:, None] + rng.normal(size=(100, 4))).round().clip(0, 10)
    table.iloc[:50, :2] = table.iloc[50:, 2:] = np.nan
    scores = estimate_scores(table.add_prefix("r").reset_index(names="item"))
    assert scores[:50].mean() == pytest.approx(table[:50].stack().mean(), abs=0.3)
