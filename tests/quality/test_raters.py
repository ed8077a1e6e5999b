"""Rater verdicts, reliability, leniency and retest agreement."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subjlab import assess
from subjlab.core.panel import make_panel
from subjlab.core.splits import FOLD_COUNT
from subjlab.core.votes import QuestionVotes
from subjlab.models.class_consensus import fit_class_consensus
from subjlab.quality.raters import compute_reference_scores
from tests.quality.panels import (
    CROWD_RATINGS,
    FEATURES,
    ITEM_COUNT,
    SKILLED_RATERS,
    SKILLED_RATINGS,
    draw_scores,
    get_verdicts,
    simulate_crowd_ratings,
    stack_ratings,
)

pytestmark = pytest.mark.filterwarnings("error")


def test_rater_verdicts_match_simulated_behaviour(mixed_audit):
    assert get_verdicts(mixed_audit.raters) == dict.fromkeys(SKILLED_RATERS, "reliable") | {
        "random": "no better than chance",
        "constant": "no better than chance",
        "idiosyncratic": "consistent but different",
        "once": "too few ratings",
    }


def test_raters_are_sorted_by_reliability_with_too_few_ratings_last(mixed_audit):
    has_enough_ratings = mixed_audit.raters["verdict"] != "too few ratings"
    assert has_enough_ratings.is_monotonic_decreasing
    assert mixed_audit.raters["reliability"][has_enough_ratings].is_monotonic_increasing


def test_crowd_is_ranked_by_accuracy():
    assert assess(make_panel(CROWD_RATINGS)).raters["rater"].iloc[[0, -1]].tolist() == [4, 0]


def test_rater_states_has_one_verdict_per_state(skilled_audit):
    table = skilled_audit.rater_states.query("rater == 'ann'").set_index("state")
    assert table["verdict"]["clear"] == "reliable"
    assert table["verdict"]["noise"] == "no better than chance"
    assert table["verdict"]["never"] == "too few ratings"
    assert table["low"]["clear"] < table["reliability"]["clear"] < table["high"]["clear"]


def test_leniency_is_in_scale_points_and_does_not_lower_reliability():
    scores = SKILLED_RATINGS["clear"].xs("ann", level=1)
    ratings = stack_ratings(
        {"ann": {"s": scores}, "bo": {"s": scores}, "lenient": {"s": scores + 2}}
    )
    raters = assess(make_panel(ratings)).raters.set_index("rater").sort_index()
    assert_allclose(raters["leniency"], [-1, -1, 2])
    assert (raters["reliability"] > 0.99).all()


def test_constant_absent_rater_is_not_reliable_on_rare_state():
    rng = np.random.default_rng(0)
    degrees = rng.normal(size=ITEM_COUNT) - 1.4
    scores_by_rater = {rater: {"s": draw_scores(rng, degrees, 0.3)} for rater in SKILLED_RATERS}
    scores_by_rater["constant"] = {"s": np.zeros(ITEM_COUNT)}
    raters = assess(make_panel(stack_ratings(scores_by_rater))).raters
    assert set(raters["rater"][raters["verdict"] == "reliable"]) == set(SKILLED_RATERS)


@pytest.mark.parametrize(
    "ratings", [SKILLED_RATINGS[["clear"]], CROWD_RATINGS], ids=["graded", "named"]
)
def test_rating_does_not_affect_its_own_reference_score(ratings):
    def compute_panel_reference_scores(panel):
        votes = QuestionVotes.from_panel(panel, 0)
        item_folds = np.arange(ITEM_COUNT) % FOLD_COUNT
        feature_scores = np.full((ITEM_COUNT, len(panel.states)), np.nan)
        return compute_reference_scores(
            votes, fit_class_consensus(votes), feature_scores, item_folds
        )

    panel = make_panel(ratings)
    changed_scores = panel.scores.copy()
    changed_scores[0] = 0 if changed_scores[0, 0] else 2
    before = compute_panel_reference_scores(panel)
    after = compute_panel_reference_scores(replace(panel, scores=changed_scores))
    assert_allclose(after[0], before[0], atol=1e-3)
    assert abs(after[1] - before[1]).max() > 1e-3


def test_random_raters_are_all_at_chance_level():
    audit = assess(make_panel(simulate_crowd_ratings([1 / 3] * 3)))
    assert set(audit.raters["verdict"]) == {"no better than chance"}
    assert set(audit.states["verdict"]) == {"raters disagree"}


def test_feature_prior_does_not_make_random_crowd_reliable():
    ratings = simulate_crowd_ratings([1 / 3] * 20).groupby(level=0).sample(2, random_state=0)
    assert (assess(make_panel(ratings, FEATURES)).raters["verdict"] == "reliable").sum() <= 2


def test_retests_are_counted_once_per_item():
    first = stack_ratings({"ann": {"s": [0, 1, 2, 0]}, "bo": {"s": [0, 1, 2, 0]}})
    retest = stack_ratings({"ann": {"s": [0, 3, 0, 0]}})
    raters = assess(make_panel(pd.concat([first, retest]))).raters.set_index("rater").sort_index()
    assert raters["ratings"].tolist() == [4, 4]
    assert raters["retests"].tolist() == [4, 0]
    assert_allclose(raters["retest_agreement"], [0.75, np.nan])


def test_retest_agreement_covers_all_pairs_of_ratings():
    ratings = pd.concat(stack_ratings({"ann": {"s": [score]}}) for score in (0, 1, 0, 1))
    assert assess(make_panel(ratings)).raters["retest_agreement"][0] == pytest.approx(2 / 6)
