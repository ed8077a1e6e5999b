"""Folds and permutations that keep each group of rows together."""

import numpy as np

from subjlab.core.arrays import Array

# Cross-validation folds: each model trains on 80% of the groups, at the cost of five fits.
FOLD_COUNT = 5
# The default learner gains little from more rows, so a large table needs fewer, smaller fits. Their
# held-out figures are then slightly pessimistic.
AMPLE_ROW_COUNT = 4000
# Jackknife blocks: with 19 degrees of freedom, the t quantile is close to the normal one.
BLOCK_COUNT = 20


def choose_fold_count(row_count: int) -> int:
    """Return the fewest folds, up to ``FOLD_COUNT``, that train on ``AMPLE_ROW_COUNT`` rows."""
    counts = range(2, FOLD_COUNT)
    return next((k for k in counts if row_count * (k - 1) / k >= AMPLE_ROW_COUNT), FOLD_COUNT)


def assign_group_folds(groups: Array, fold_count: int, random_state: int = 0) -> Array:
    """Return each row's fold index. Rows with equal ``groups`` values share a fold.

    Groups are assigned round-robin by decreasing size, so that the folds have similar sizes.
    """
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    tie_breakers = np.random.default_rng(random_state).random(len(sizes))
    order = np.lexsort((tie_breakers, -sizes))
    fold_by_group = np.empty(len(sizes), int)
    fold_by_group[order] = np.arange(len(sizes)) % fold_count
    return fold_by_group[codes]


def shuffle_groups(groups: Array, permutation_count: int, random_state: int) -> Array:
    """Return (permutation_count, rows) permutations that move each group's rows as a block."""
    _, codes = np.unique(groups, return_inverse=True)
    sort_keys = np.random.default_rng(random_state).random((permutation_count, codes.max() + 1))
    # Keys that are all distinct allow the unstable sort, which is several times faster.
    row_keys = (sort_keys * (2**62 // len(codes))).astype(np.int64)[:, codes] * len(codes)
    shuffled_rows = np.sort(row_keys + np.arange(len(codes)), axis=1) % len(codes)
    permutations = np.empty((permutation_count, len(codes)), int)
    permutations[:, np.argsort(codes, kind="stable")] = shuffled_rows
    return permutations
