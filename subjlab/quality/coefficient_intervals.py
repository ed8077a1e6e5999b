"""The estimate of an agreement coefficient, and its jackknife interval."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.intervals import compute_jackknife_interval

# A narrower interval is the rounding error of a variance of zero, as under perfect agreement.
MIN_INTERVAL_WIDTH = 1e-9


class Estimate(NamedTuple):
    """A coefficient's value, its 95% bounds, and the number of items that it compares."""

    value: float
    low: float
    high: float
    item_count: int


def make_estimate(
    value: float, low: float, high: float, item_count: int, minimum: float = -1
) -> Estimate:
    """Return an estimate whose bounds contain ``value``, and are clipped to ``minimum`` and 1.

    The bounds are NaN if the interval has no width: a sample without variation does not show that
    the population has none.
    """
    if np.isnan(value) or not high - low > MIN_INTERVAL_WIDTH:
        return Estimate(float(value), np.nan, np.nan, item_count)
    low, high = min(max(low, minimum), value), max(min(high, 1), value)
    return Estimate(float(value), float(low), float(high), item_count)


def compute_jackknife_bounds(statistic: Callable[..., Array], *block_sums: Array) -> Array:
    """Return the value, lower bound and upper bound of each statistic, of shape (statistics, 3).

    Each of ``block_sums`` has shape (blocks,) or (blocks, columns), and the first counts items.
    ``statistic`` takes their totals, with one row per replicate in place of one per block, and
    returns an array of shape (statistics, replicates).
    """
    stops = np.cumsum([sums.size // len(sums) for sums in block_sums])

    def evaluate_terms(*terms: Array) -> Array:
        table = np.array(terms).T
        totals = (
            table[:, stop - 1] if sums.ndim == 1 else table[:, stop - sums.shape[1] : stop]
            for sums, stop in zip(block_sums, stops, strict=True)
        )
        return statistic(*totals).T

    value, half_width = compute_jackknife_interval(np.column_stack(block_sums).T, evaluate_terms)
    return np.column_stack([value, value - half_width, value + half_width])
