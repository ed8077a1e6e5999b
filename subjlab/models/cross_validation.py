"""Learners fitted without one fold of groups each, and their out-of-fold scores."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.parallel import run_jobs
from subjlab.core.splits import assign_group_folds, choose_fold_count
from subjlab.models.estimators import EstimatorLearner
from subjlab.models.learners import MAX_LANDMARKS, KernelLearner


def compute_out_of_fold_scores(
    estimator: Any,
    table: pd.DataFrame,
    targets: Array,
    groups: Array,
    random_state: int = 0,
    *,
    training_fraction: float = 1.0,
    max_landmarks: int = MAX_LANDMARKS,
) -> Array:
    """Return each row's scores from a learner fitted without its group; NaN if there is one group.

    Rows of ``table`` beyond those of ``targets`` are unrated, and are divided among the learners.
    Each learner is fitted to ``training_fraction`` of the groups outside its test fold. An
    ``estimator`` of None is the default learner, with at most ``max_landmarks``.
    """
    folds = assign_group_folds(groups, choose_fold_count(len(groups)), random_state)
    scores = np.full((len(table), targets.shape[1]), np.nan)
    if (fold_count := folds.max(initial=0) + 1) == 1:
        return scores
    all_folds = np.r_[folds, np.arange(len(table) - len(folds)) % fold_count]
    rng = np.random.default_rng(random_state)
    jobs = []
    for fold in range(fold_count):
        other_groups = rng.permutation(np.unique(groups[folds != fold]))
        group_count = max(round(training_fraction * len(other_groups)), 1)
        rows = np.flatnonzero(np.isin(groups, other_groups[:group_count]))
        test_table = table[all_folds == fold]
        jobs.append((table.iloc[rows], targets[rows], groups[rows], test_table))
    # A user's estimator may share a random generator between threads, as liblinear does.
    results = run_jobs(
        partial(score_fold, estimator, max_landmarks), jobs, "folds", threads=estimator is None
    )
    for fold, fold_scores in enumerate(results):
        scores[all_folds == fold] = fold_scores
    return scores


def score_fold(
    estimator: Any,
    max_landmarks: int,
    table: pd.DataFrame,
    targets: Array,
    groups: Array,
    test_table: pd.DataFrame,
) -> Array:
    """Fit a learner to ``table``, and return its scores for ``test_table``."""
    if estimator is None:
        return KernelLearner.fit(table, targets, groups, max_landmarks).predict(test_table)
    return EstimatorLearner.fit(estimator, table, targets).predict(test_table)
