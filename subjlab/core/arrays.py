"""Array utilities: grouped sums, ranks, top-k selection and softmax."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

# Far above floating-point noise, and far below any meaningful difference.
TIE_DECIMALS = 9
# A denominator of at most this magnitude is the rounding error of an exact zero.
ZERO_TOLERANCE = 1e-12
# Cells per row slice: 512 KiB of float64, so that a slice stays in the CPU cache.
SLICE_CELL_COUNT = 2**16
# Bounds the number of slices, and so the Python overhead, for very wide arrays.
MIN_SLICE_ROW_COUNT = 128
# With more columns, transposing an array costs more than it saves.
MAX_NARROW_COLUMN_COUNT = 16


def average_by_code(codes: Array, values: Array, code_count: int) -> Array:
    """Return the mean of ``values`` for each code, NaN for a code that does not occur."""
    sums = np.bincount(codes, values, code_count)
    return divide_or_nan(sums, np.bincount(codes, minlength=code_count))


def divide_or_nan(numerator: Any, denominator: Any) -> Array:
    """Return ``numerator / denominator``, NaN where the denominator is 0."""
    is_nonzero = np.abs(denominator) > ZERO_TOLERANCE
    return np.asarray(numerator / np.where(is_nonzero, denominator, np.nan))


def sum_by_code(codes: Array, values: Array, code_count: int) -> Array:
    """Return the sum of the rows of ``values`` for each code, of shape (code_count, columns)."""
    return np.stack([np.bincount(codes, column, code_count) for column in values.T], axis=1)


def number_rating_pairs(item_indices: Array, rater_indices: Array) -> Array:
    """Return each rating's 0-based (item, rater) pair number. Retests share a number.

    The ratings must be sorted so that those of one pair are adjacent.
    """
    is_new_item = np.diff(item_indices, prepend=-1) != 0
    is_new_rater = np.diff(rater_indices, prepend=-1) != 0
    return np.cumsum(is_new_item | is_new_rater) - 1


def compute_midrank_fractions(reference: Array, values: Array) -> Array:
    """Return the fraction of ``reference`` below each value, counting ties as half."""
    ordered = np.sort(reference)
    ranks = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return ranks / (2 * len(reference))


def make_row_slices(row_count: int, column_count: int) -> list[slice]:
    """Return at least one slice, each of few enough rows to stay in the CPU cache."""
    step = max(MIN_SLICE_ROW_COUNT, SLICE_CELL_COUNT // max(column_count, 1))
    return [slice(start, start + step) for start in range(0, max(row_count, 1), step)]


def select_top_indices(values: Array, count: int) -> Array:
    """Return the indices of the ``count`` largest values, largest first.

    Near ties go to the lowest index, on any processor.
    """
    keys = -round_for_ties(values)
    cutoff = np.partition(keys, count)[count] if count < len(keys) else np.inf
    candidates = np.flatnonzero(keys <= cutoff)
    return candidates[np.argsort(keys[candidates], kind="stable")[:count]]


def compute_softmax(logits: Array) -> Array:
    """Return the softmax of each row of ``logits``."""
    return _normalize_exponentials(logits)[0]


def compute_softmax_and_logsumexp(logits: Array) -> tuple[Array, Array]:
    """Return the softmax and the log-sum-exp of each row, exponentiating only once."""
    probabilities, maxima, totals = _normalize_exponentials(logits)
    return probabilities, maxima + np.log(totals)


def _normalize_exponentials(logits: Array) -> tuple[Array, Array, Array]:
    """Return the softmax, each row's maximum, and its sum of ``exp(logits - maximum)``."""
    # With few columns, reductions are several times faster if each column is contiguous.
    odds = np.array(logits, float, order="F" if logits.shape[1] <= MAX_NARROW_COLUMN_COUNT else "C")
    maxima = odds.max(axis=1)
    odds -= maxima[:, None]
    totals = np.exp(odds, out=odds) @ np.ones(odds.shape[1])
    odds /= totals[:, None]
    return odds, maxima, totals


def round_for_ties(values: Any) -> Any:
    """Round away the last digits, which vary with the processor, before comparing or ranking."""
    return values.round(TIE_DECIMALS)
