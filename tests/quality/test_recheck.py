"""The table of suspect ratings."""

import numpy as np
import pandas as pd
import pytest

from subjlab import assess
from subjlab.core.panel import make_panel
from tests.quality.panels import FEATURES, SKILLED_RATINGS, stack_ratings

pytestmark = pytest.mark.filterwarnings("error")


def test_recheck_ranks_injected_outlier_first():
    ratings, item = SKILLED_RATINGS[["clear"]].copy(), FEATURES["x"].idxmin()
    ratings.loc[(item, "bo"), "clear"] = 5
    recheck = assess(make_panel(ratings, FEATURES)).recheck
    assert recheck["doubt"].is_monotonic_decreasing
    first_row = recheck.iloc[0][["item", "rater", "state", "given", "expected", "reason"]]
    assert first_row.tolist() == [item, "bo", "clear", 5, 0, "most other raters disagree"]


def test_recheck_lists_answer_changed_in_retest():
    first = stack_ratings({"ann": {"s": [0, 1, 1, 0]}, "bo": {"s": [0, 1, 1, 0]}})
    retest = stack_ratings({"ann": {"s": [0, 1, 0, 0]}})
    recheck = assess(make_panel(pd.concat([first, retest]))).recheck
    changed = recheck[recheck["reason"].str.contains("another time")]
    assert changed[["item", "rater"]].to_numpy().tolist() == [[2, "ann"]]


def assess_score_rows(rows):
    return assess(make_panel(pd.DataFrame(rows).stack().dropna().to_frame("s")))


def test_large_score_gap_ranks_above_small_gap_across_threshold():
    unanimous = [[1 + index % 5] * 3 for index in range(30)]
    recheck = assess_score_rows([*unanimous, [5, 5, 2], [2, 2, 1]]).recheck
    assert recheck.iloc[0][["item", "rater", "given", "expected"]].tolist() == [30, 2, 2, 5]
    assert (recheck["item"] == 30).sum() == 1


@pytest.mark.parametrize("unit", [1, 9.7])
@pytest.mark.parametrize("has_one_culprit", [True, False])
def test_repeated_top_scores_head_the_list(unit, has_one_culprit):
    rng = np.random.default_rng(0)
    truth = np.r_[np.full(20, 2), rng.uniform(0, 9, 280)]
    rows = (truth[:, None] + rng.normal(0, 0.7, (300, 4))).round().clip(0, 10)
    rows[np.arange(20), 0 if has_one_culprit else rng.integers(4, size=20)] = 10
    first_rows = assess_score_rows(rows * unit).recheck.head(20)
    assert set(first_rows["item"]) == set(range(20))
    assert set(first_rows["given"]) == {10 * unit}


def test_severity_alone_is_not_listed():
    truth = np.random.default_rng(0).integers(3, 11, 100)
    assert assess_score_rows(np.c_[truth, truth, truth, truth - 3]).recheck.empty


def test_single_rater_score_retest_is_listed_with_its_reason():
    scores = np.tile(np.arange(30) % 5 + 1, 2)
    scores[0] = 5
    ratings = pd.DataFrame({"s": scores}, [np.tile(np.arange(30), 2), ["ann"] * 60])
    (row,) = assess(make_panel(ratings)).recheck.itertuples()
    assert row.item == 0 and "another time" in row.reason
