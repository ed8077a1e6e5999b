"""The six intraclass correlations (ICCs) of Shrout and Fleiss, with 95% intervals."""

import numpy as np
from scipy.special import fdtri

from subjlab.core.arrays import ZERO_TOLERANCE, Array, divide_or_nan, sum_by_code
from subjlab.core.intervals import SIGNIFICANCE_LEVEL
from subjlab.core.splits import BLOCK_COUNT
from subjlab.quality.coefficient_intervals import Estimate, compute_jackknife_bounds, make_estimate

# The F quantiles that give the lower bound and the upper bound.
F_PROBABILITIES = np.array([1 - SIGNIFICANCE_LEVEL / 2, SIGNIFICANCE_LEVEL / 2])


def estimate_one_way_iccs(
    item_indices: Array, scores: Array, item_blocks: Array, item_groups: Array
) -> dict[str, Estimate]:
    """Return ICC(1,1) and ICC(1,k). Each item in ``item_indices`` must have two or more scores.

    ``item_blocks`` and ``item_groups`` have one entry for each item of the panel.
    """
    scores = standardize_scores(scores)
    counts = np.bincount(item_indices)
    items = np.flatnonzero(counts)
    counts = counts[items]
    totals = np.bincount(item_indices, scores)[items]
    squares = np.bincount(item_indices, scores**2)[items]
    terms = [np.ones(len(items)), counts, counts**2, totals, totals**2 / counts, squares]
    sums = sum_by_code(item_blocks[items], np.array(terms).T, BLOCK_COUNT).T

    between, within, rater_count = compute_one_way_anova(*sums.sum(axis=1))
    divisors = compute_f_divisors(len(items) - 1, len(scores) - len(items))
    bounds = compute_icc(between / divisors, within, rater_count)[None]
    if has_repeated_groups(item_groups[items]):
        jackknife = compute_jackknife_bounds(
            lambda *terms: compute_icc(*compute_one_way_anova(*terms))[None], *sums
        )
        bounds = widen_bounds(bounds, jackknife)
    return build_icc_estimates(1, bounds[0], float(rater_count), len(items))


def estimate_two_way_iccs(
    scores: Array, item_blocks: Array, item_groups: Array
) -> dict[str, Estimate]:
    """Return the ICCs of models 2 and 3 from complete ``scores`` of shape (items, raters).

    ``item_blocks`` and ``item_groups`` have one entry for each row of ``scores``.
    """
    scores = standardize_scores(scores)
    item_count, rater_count = scores.shape
    sums = [
        np.bincount(item_blocks, minlength=BLOCK_COUNT),
        np.bincount(item_blocks, np.einsum("ij->i", scores) ** 2 / rater_count, BLOCK_COUNT),
        np.bincount(item_blocks, np.einsum("ij,ij->i", scores, scores), BLOCK_COUNT),
        sum_by_code(item_blocks, scores, BLOCK_COUNT),
    ]

    def compute_both_iccs(*terms: Array) -> Array:
        between, residual, rater_variance = compute_two_way_anova(*terms)
        variances = np.array([rater_variance, np.zeros_like(rater_variance)])
        return compute_icc(between, residual, rater_count, variances)

    between, residual, rater_variance = compute_two_way_anova(*(term.sum(axis=0) for term in sums))
    residual_df = (item_count - 1) * (rater_count - 1)
    # The error of ICC(2,1) mixes two mean squares, so it has Satterthwaite's degrees of freedom.
    icc = compute_icc(between, residual, rater_count, rater_variance)
    rater_term = rater_count * icc * (item_count * rater_variance + residual)
    residual_term = (item_count * (1 - icc) + rater_count * icc * (item_count - 1)) * residual
    mixed_df = divide_or_nan(
        (rater_term + residual_term) ** 2,
        rater_term**2 / (rater_count - 1) + residual_term**2 / residual_df,
    )
    divisors = np.array([compute_f_divisors(item_count - 1, df) for df in (mixed_df, residual_df)])
    bounds = compute_icc(between / divisors, residual, rater_count, np.c_[[rater_variance, 0]])
    if has_repeated_groups(item_groups):
        bounds = widen_bounds(bounds, compute_jackknife_bounds(compute_both_iccs, *sums))
    return build_icc_estimates(2, bounds[0], rater_count, item_count) | build_icc_estimates(
        3, bounds[1], rater_count, item_count
    )


def standardize_scores(scores: Array) -> Array:
    """Return ``scores`` with mean 0 and variance 1, or zeros if they differ only by rounding."""
    mean = scores.mean()
    if np.ptp(scores) <= ZERO_TOLERANCE * abs(mean):
        return np.zeros(scores.shape)
    centered = scores - mean
    centered /= np.linalg.norm(centered) / np.sqrt(scores.size)
    return centered


def has_repeated_groups(groups: Array) -> bool:
    """Return whether two items share a group code."""
    return bool(np.bincount(groups, minlength=1).max() > 1)


def compute_one_way_anova(
    item_count: Array,
    count: Array,
    squared_counts: Array,
    total: Array,
    item_squares: Array,
    squares: Array,
) -> tuple[Array, Array, Array]:
    """Return the mean squares between and within items, and the effective raters per item.

    ``item_squares`` is the sum over items of the squared total divided by the number of scores.
    """
    between = divide_or_nan(item_squares - divide_or_nan(total**2, count), item_count - 1)
    within = divide_or_nan(np.maximum(squares - item_squares, 0), count - item_count)
    rater_count = divide_or_nan(count - divide_or_nan(squared_counts, count), item_count - 1)
    return between, within, rater_count


def compute_two_way_anova(
    item_count: Array, item_squares: Array, squares: Array, rater_totals: Array
) -> tuple[Array, Array, Array]:
    """Return the item and residual mean squares, and the raters' variance component."""
    rater_count = rater_totals.shape[-1]
    correction = divide_or_nan(rater_totals.sum(axis=-1) ** 2, item_count * rater_count)
    rater_squares = divide_or_nan(np.sum(rater_totals**2, axis=-1), item_count) - correction
    between = divide_or_nan(item_squares - correction, item_count - 1)
    residual_squares = np.maximum(squares - item_squares - rater_squares, 0)
    residual = divide_or_nan(residual_squares, (item_count - 1) * (rater_count - 1))
    rater_variance = divide_or_nan(rater_squares / (rater_count - 1) - residual, item_count)
    return between, residual, rater_variance


def compute_icc(
    between: Array, error: Array, rater_count: Array | int, rater_variance: Array | int = 0
) -> Array:
    """Return the ICC of one rating from the item and error mean squares."""
    total = between + (rater_count - 1) * error + rater_count * rater_variance
    return divide_or_nan(between - error, total)


def compute_f_divisors(item_df: int, error_df: Array | int) -> Array:
    """Return the divisors of the item mean square that give an ICC's value and its two bounds."""
    quantiles = fdtri(item_df, error_df, F_PROBABILITIES)
    return np.array([1, *np.where(quantiles > 0, quantiles, np.nan)])


def widen_bounds(bounds: Array, other_bounds: Array) -> Array:
    """Return (value, low, high) rows that cover both intervals, ignoring NaN bounds."""
    low = np.fmin(bounds[:, 1], other_bounds[:, 1])
    high = np.fmax(bounds[:, 2], other_bounds[:, 2])
    return np.column_stack([bounds[:, 0], low, high])


def build_icc_estimates(
    model: int, bounds: Array, rater_count: float, item_count: int
) -> dict[str, Estimate]:
    """Return the ICC of one rating and, by Spearman-Brown, of the mean of ``rater_count``."""
    value, low, high = bounds
    single = make_estimate(value, low, high, item_count)
    values = np.array(single[:3])
    # The formula has a pole at -1 / (rater_count - 1), and no meaning below it.
    denominators = np.maximum(1 + (rater_count - 1) * values, 0)
    value, low, high = divide_or_nan(rater_count * values, denominators).tolist()
    if np.isnan(value):
        low = high = np.nan
    return {f"icc_{model}_1": single, f"icc_{model}_k": Estimate(value, low, high, item_count)}
