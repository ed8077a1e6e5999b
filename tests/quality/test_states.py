"""Verdicts on states."""

import numpy as np
import pandas as pd
import pytest

from subjlab import assess
from subjlab.core.panel import make_panel
from tests.quality.panels import (
    FEATURES,
    ITEM_COUNT,
    SKILLED_RATERS,
    SKILLED_RATINGS,
    get_verdicts,
    stack_ratings,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_state_verdicts_are_robust_to_unreliable_raters(skilled_audit, mixed_audit):
    expected = {
        "clear": "usable",
        "hidden": "features do not predict it",
        "noise": "raters disagree",
        "never": "too few ratings",
        "twice": "too few ratings",
    }
    assert get_verdicts(skilled_audit.states) == get_verdicts(mixed_audit.states) == expected


def test_best_verdict_without_features_is_raters_agree():
    audit = assess(make_panel(SKILLED_RATINGS))
    assert audit.states["verdict"][:3].tolist() == ["raters agree"] * 2 + ["raters disagree"]
    assert audit.qostd.empty


def test_single_rater_verdict_uses_only_predictability():
    ratings = SKILLED_RATINGS.xs("ann", level=1, drop_level=False)
    audit = assess(make_panel(ratings, FEATURES))
    assert audit.states["verdict"][:2].tolist() == ["usable", "features do not predict it"]
    assert "predictability alone" in audit.states["reason"][0]
    assert get_verdicts(audit.raters) == {"ann": "too few ratings"}
    state_without_features = assess(make_panel(ratings)).states.iloc[0]
    assert state_without_features["verdict"] == "too few ratings"
    assert "or features to predict it from" in state_without_features["reason"]


def test_nearly_constant_ratings_are_not_reported_as_disagreement():
    scores_by_rater = {
        rater: {"s": (np.arange(ITEM_COUNT) % 50 == rater_index).astype(float)}
        for rater_index, rater in enumerate(SKILLED_RATERS)
    }
    state = assess(make_panel(stack_ratings(scores_by_rater))).states.iloc[0]
    assert abs(state["alpha"]) < 0.05 and state["raw_agreement"] > 0.95
    assert state["verdict"] != "raters disagree"
    assert "nearly constant" in state["reason"]


def test_grouped_folds_prevent_subject_leakage():
    rng = np.random.default_rng(0)
    person_indices = np.arange(ITEM_COUNT) % 30
    person_features = rng.normal(size=(30, 10))[person_indices]
    features = pd.DataFrame(person_features + rng.normal(0, 0.1, (ITEM_COUNT, 10)))
    person_labels = (rng.random((30, 6)) < 0.5).astype(float)
    scores = pd.DataFrame(person_labels[person_indices]).add_prefix("s")
    ratings = stack_ratings({"ann": scores, "bo": scores})
    ungrouped = assess(make_panel(ratings, features)).states
    grouped = assess(make_panel(ratings, features, pd.Series(person_indices))).states
    assert (ungrouped["verdict"] == "usable").all()
    assert (grouped["verdict"] == "usable").sum() <= 1
    assert grouped["auc"].mean() < 0.6


def test_duplicate_items_do_not_leak_between_folds():
    rng = np.random.default_rng(0)
    source_indices = np.arange(ITEM_COUNT) % 50
    features = pd.DataFrame(rng.normal(size=(50, 10))[source_indices])
    ratings = stack_ratings({"ann": {"s": rng.integers(2, size=50)[source_indices]}})
    assert assess(make_panel(ratings, features)).states["auc"][0] < 0.7


def test_wide_auc_interval_gives_too_few_ratings():
    scores = {"s": [0, 0, 0, 1, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1, 1]}
    ratings = stack_ratings({"ann": scores, "bo": scores})
    state = assess(make_panel(ratings, pd.DataFrame({"x": np.arange(16)}))).states.iloc[0]
    assert state["auc_low"] < 0.5 and state["auc_high"] > 0.85
    assert state["verdict"] == "too few ratings"
