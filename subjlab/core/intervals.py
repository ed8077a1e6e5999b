"""95% confidence intervals that treat each group of items as one independent sample."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from subjlab.core.arrays import (
    Array,
    divide_or_nan,
    round_for_ties,
    sum_by_code,
)
from subjlab.core.splits import BLOCK_COUNT, assign_group_folds

# Every interval in the package is a two-sided 95% interval.
SIGNIFICANCE_LEVEL = 0.05
NORMAL_QUANTILE = 1.96


def compute_t_quantile(sample_count: Any) -> Array:
    """Return the interval's half-width in standard errors; NaN for fewer than 2 samples."""
    degrees_of_freedom = np.where(sample_count > 1, sample_count - 1, np.nan)
    return stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2)


def compute_jackknife_interval(sums: Array, statistic: Callable[..., Array]) -> tuple[Array, Array]:
    """Return a statistic and its interval's half-width, by a leave-one-block-out jackknife.

    ``sums`` has shape (terms, blocks, ...). Its first term counts rows, and ``statistic`` takes the
    totals of all the terms.
    """
    totals = sums.sum(axis=1, keepdims=True)
    estimate = statistic(*totals)
    block_count = (sums[0] > 0).sum(axis=0)
    squared_deviations = np.nansum((statistic(*(totals - sums)) - estimate) ** 2, axis=0)
    standard_error = np.sqrt(squared_deviations * divide_or_nan(block_count - 1, block_count))
    return estimate[0], compute_t_quantile(block_count) * standard_error


def compute_weighted_midranks(reference: Array, weights: Array, values: Array) -> Array:
    """Return the weighted fraction of ``reference`` below each value, counting ties as half."""
    order = np.argsort(reference)
    cumulative = np.r_[0, np.cumsum(weights[order])]
    below = cumulative[np.searchsorted(reference[order], values, "left")]
    up_to = cumulative[np.searchsorted(reference[order], values, "right")]
    return (below + up_to) / (2 * cumulative[-1])


def compute_auc_interval(
    labels: Array, scores: Array, groups: Array, weights: Array | None = None
) -> tuple[float, float, float]:
    """Return the ROC AUC and its bounds, by DeLong's method with influences summed within groups.

    ``labels`` is boolean. All three values are NaN if it has only one class. ``weights`` are
    the items' sampling weights.
    """
    if labels.all() or not labels.any():
        return np.nan, np.nan, np.nan
    scores = round_for_ties(scores)
    positive_scores, negative_scores = scores[labels], scores[~labels]
    weights = np.ones(len(labels)) if weights is None else weights
    positive_weights, negative_weights = weights[labels], weights[~labels]
    positive_placements = compute_weighted_midranks(
        negative_scores, negative_weights, positive_scores
    )
    negative_placements = 1 - compute_weighted_midranks(
        positive_scores, positive_weights, negative_scores
    )
    auc = np.average(positive_placements, weights=positive_weights)
    influence = weights.astype(float)
    influence[labels] *= (positive_placements - auc) / positive_weights.sum()
    influence[~labels] *= (negative_placements - auc) / negative_weights.sum()
    group_count = min(len(np.unique(groups[labels])), len(np.unique(groups[~labels])))
    half_width = compute_t_quantile(group_count) * np.linalg.norm(np.bincount(groups, influence))
    # A perfect ranking has zero variance, so cap the lower bound at the exact binomial bound for
    # group_count successes in group_count trials.
    low = np.clip(auc - half_width, 0, SIGNIFICANCE_LEVEL ** (1 / group_count))
    return float(auc), float(low), float(np.minimum(auc + half_width, 1))


def compute_concordance_interval(
    targets: Array, scores: Array, groups: Array, weights: Array | None = None
) -> tuple[float, float, float]:
    """Return the probability that ``scores`` order two items as ``targets`` do, and its bounds.

    Pairs are weighted by the difference of their targets, so this is the AUC for binary targets,
    and (1 + Gini correlation) / 2 in general. The interval is a jackknife over blocks of groups.
    ``weights`` are the items' sampling weights.
    """
    targets, scores = round_for_ties(targets), round_for_ties(scores)
    if len(np.unique(targets)) < 2:
        return np.nan, np.nan, np.nan
    weights = np.ones(len(targets)) if weights is None else weights
    centered = weights * (targets - np.average(targets, weights=weights))
    score_ranks, target_ranks = (
        compute_weighted_midranks(values, weights, values) - 0.5 for values in (scores, targets)
    )
    terms = np.c_[np.ones(len(targets)), centered * score_ranks, centered * target_ranks]
    sums = sum_by_code(assign_group_folds(groups, BLOCK_COUNT), terms, BLOCK_COUNT).T
    concordance, half_width = compute_jackknife_interval(
        sums, lambda count, achieved, best: (1 + divide_or_nan(achieved, best)) / 2
    )
    # As for the AUC, a perfect ranking of few groups does not prove perfection.
    low = np.clip(concordance - half_width, 0, SIGNIFICANCE_LEVEL ** (1 / len(np.unique(groups))))
    return float(concordance), float(low), float(np.minimum(concordance + half_width, 1))


def compute_mean_interval(values: Any) -> tuple[float, float, float]:
    """Return the mean of independent values and its bounds, ignoring NaN."""
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) == 0:
        return np.nan, np.nan, np.nan
    if len(values) == 1:
        return float(values[0]), np.nan, np.nan
    mean = values.mean()
    half_width = compute_t_quantile(len(values)) * values.std(ddof=1) / np.sqrt(len(values))
    return float(mean), float(mean - half_width), float(mean + half_width)
