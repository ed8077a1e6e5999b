"""``assess`` as a whole, and its consensus table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from subjlab import InputError, assess
from subjlab.core.panel import make_panel
from subjlab.quality import RaterVerdict, StateVerdict
from tests.quality.panels import (
    ANSWERS,
    CROWD_RATINGS,
    FEATURES,
    SKILLED_RATINGS,
    get_verdicts,
    simulate_crowd_ratings,
    stack_ratings,
)

pytestmark = pytest.mark.filterwarnings("error")


def get_class_probabilities(audit):
    return audit.consensus.pivot(index="item", columns="state", values="probability").to_numpy()


@pytest.mark.parametrize(
    ("table_name", "verdict_class"),
    [("states", StateVerdict), ("raters", RaterVerdict), ("rater_states", RaterVerdict)],
)
def test_verdict_columns_hold_plain_strings(mixed_audit, table_name, verdict_class):
    verdicts = getattr(mixed_audit, table_name)["verdict"]
    assert {type(verdict) for verdict in verdicts} == {str}
    assert set(verdicts) <= set(verdict_class)


def test_rater_without_ratings_changes_no_other_result(skilled_audit):
    ratings = pd.concat([SKILLED_RATINGS, stack_ratings({"idle": {"clear": [np.nan]}})])
    audit = assess(make_panel(ratings, FEATURES))
    assert get_verdicts(audit.raters)["idle"] == "too few ratings"
    other_raters = audit.raters.query("rater != 'idle'").reset_index(drop=True)
    assert_frame_equal(other_raters, skilled_audit.raters)
    assert_frame_equal(audit.states, skilled_audit.states)
    assert_frame_equal(audit.consensus, skilled_audit.consensus)


def test_rater_with_one_rating_changes_no_other_verdict(skilled_audit):
    ratings = pd.concat([SKILLED_RATINGS, stack_ratings({"once": {"clear": [5.0]}})])
    audit = assess(make_panel(ratings, FEATURES))
    expected = get_verdicts(skilled_audit.raters) | {"once": "too few ratings"}
    assert get_verdicts(audit.raters) == expected
    assert get_verdicts(audit.states) == get_verdicts(skilled_audit.states)


@pytest.mark.parametrize("answers", [(0, 1), ("no", "yes")], ids=["graded", "named"])
def test_tied_votes_give_probability_one_half_in_any_row_order(answers):
    ratings = stack_ratings({"ann": {"s": answers}, "bo": {"s": answers[::-1]}})
    for ordered_ratings in (ratings, ratings[::-1]):
        assert_allclose(assess(make_panel(ordered_ratings)).consensus["probability"], 0.5)


def test_class_probabilities_sum_to_one():
    probabilities = get_class_probabilities(assess(make_panel(CROWD_RATINGS)))
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)


def test_consensus_outperforms_majority_vote_when_skilled_raters_are_outnumbered():
    true_classes = np.arange(600) % 3
    ratings = simulate_crowd_ratings([0.9, 0.9, 0.4, 0.4, 0.4, 1 / 3, 1 / 3], true_classes)
    probabilities = get_class_probabilities(assess(make_panel(ratings)))
    consensus_accuracy = np.mean(probabilities.argmax(axis=1) == true_classes)
    majority_answers = ratings["genre"].unstack().mode(axis=1)[0]
    majority_accuracy = np.mean(majority_answers == ANSWERS[true_classes])
    assert consensus_accuracy > majority_accuracy + 0.1


def test_features_break_ties_in_probability_but_not_in_panel_probability():
    x = FEATURES["x"]
    tied_items = [x.idxmin(), x.idxmax()]
    ann_scores, bo_scores = (x > 0).astype(float), (x > 0).astype(float)
    ann_scores[tied_items], bo_scores[tied_items] = 1, 0
    ratings = stack_ratings({"ann": {"s": ann_scores}, "bo": {"s": bo_scores}})
    consensus = assess(make_panel(ratings, FEATURES)).consensus.set_index("item").loc[tied_items]
    assert consensus["probability"].iloc[0] < 0.2 and consensus["probability"].iloc[1] > 0.8
    assert consensus["panel_probability"].nunique() == 1


def test_anonymous_panel_has_state_verdicts_and_no_rater_verdicts():
    audit = assess(make_panel(SKILLED_RATINGS, FEATURES, anonymous=True))
    assert audit.raters.empty and audit.rater_states.empty
    assert audit.states["verdict"][:2].tolist() == ["usable", "features do not predict it"]


def test_panel_without_ratings_raises_error_that_mentions_plan():
    with pytest.raises(InputError, match="no ratings.*plan"):
        assess(make_panel(SKILLED_RATINGS * np.nan, FEATURES))


@pytest.mark.parametrize("random_state", [-1, 0.5, "0"])
def test_invalid_random_state_raises_input_error(random_state):
    with pytest.raises(InputError, match="random_state"):
        assess(make_panel(SKILLED_RATINGS), random_state=random_state)
