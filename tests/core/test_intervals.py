"""The AUC, jackknife and mean intervals, and the group folds that form the jackknife's blocks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from subjlab.core.intervals import (
    compute_auc_interval,
    compute_jackknife_interval,
    compute_mean_interval,
)
from subjlab.core.splits import assign_group_folds

pytestmark = pytest.mark.filterwarnings("error")


def test_auc_matches_sklearn_with_tied_scores():
    rng = np.random.default_rng(0)
    labels = rng.random(200) < 0.3
    scores = np.round(labels + rng.normal(size=200))
    auc, low, high = compute_auc_interval(labels, scores, np.arange(200))
    assert auc == pytest.approx(roc_auc_score(labels, scores))
    assert 0.5 < low < auc < high < 1
    assert np.isnan(compute_auc_interval(np.ones(200, bool), scores, np.arange(200))).all()


def test_duplicates_within_group_do_not_narrow_auc_interval():
    rng = np.random.default_rng(0)
    labels, scores, groups = rng.random(40) < 0.5, rng.normal(size=40), np.arange(40)
    duplicated = compute_auc_interval(labels.repeat(5), scores.repeat(5), groups.repeat(5))
    assert duplicated == pytest.approx(compute_auc_interval(labels, scores, groups))


def test_jackknife_of_mean_matches_t_interval():
    values = np.random.default_rng(0).normal(size=12)
    expected = tuple(stats.ttest_1samp(values, 0).confidence_interval())
    mean, half_width = compute_jackknife_interval(
        np.array([np.ones(12), values]), lambda count, total: total / count
    )
    assert (mean - half_width, mean + half_width) == pytest.approx(expected)
    assert compute_mean_interval([*values, np.nan]) == pytest.approx((mean, *expected))


def test_assign_group_folds_keeps_groups_intact_and_balanced():
    groups = np.random.default_rng(0).integers(40, size=300)
    folds = assign_group_folds(groups, 5)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert np.ptp(np.bincount(folds, minlength=5)) <= np.bincount(groups).max()
