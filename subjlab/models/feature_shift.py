"""Find the columns and the items of a new table that are unlike the training features."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from subjlab.core.arrays import Array
from subjlab.core.features import ROBUST_SCALE_QUANTILES, FeatureEncoder
from subjlab.core.text import format_name_list

# Distances below are in the units of ``FeatureEncoder.transform``: about standard deviations near
# the median, and logarithmic far from it.

# Stored limits are rounded outwards to a multiple of this, so that they are no item's value.
LIMIT_STEP = 0.125
# An outlier is at least twice as far from the median as any training item.
MIN_OUTLIER_MARGIN = float(np.log(2))
# Past this quantile of the distances lies the tail. A longer tail widens the margin by its length,
TAIL_QUANTILE = 0.9
# but by no more than this, or one wrong training value would disable the check.
MAX_OUTLIER_MARGIN = 2
# A column is shifted only if this share of its values is outside the central training range.
MIN_SHIFTED_SHARE = 1 / 3
# A column is blank only if it lacks this share of the cells that training would lead one to expect.
MIN_BLANK_SHARE = 0.5
# Even a column that is complete in training is expected to lack this share of its new cells.
MIN_MISSING_RATE = 0.05
# A column has collapsed if all its values lie within this share of the robust training range.
COLLAPSED_WIDTH = 0.25
# A column with this many distinct values, in over half of its cells, should not repeat a value.
MIN_CONTINUOUS_VALUE_COUNT = 20
# The chance that an ordinary table fails one kind of test in any column. A failure costs all its
# answers, and a real change of units has a far smaller p-value.
SHIFT_SIGNIFICANCE_LEVEL = 1e-4


class FeatureShiftWarning(UserWarning):
    """A column of new features is blank, or is distributed unlike the training features."""


@dataclass(frozen=True)
class FeatureShift:
    """The result of ``FeatureProfile.compare``.

    Attributes
    ----------
    blank_columns, shifted_columns : list of str
    outlier_columns : list of str
        The other columns that have a value far outside the training range.
    is_affected : ndarray of shape (items,)
        Whether the item has a blank, shifted or outlying value in one of those columns.
    """

    blank_columns: list[str]
    shifted_columns: list[str]
    outlier_columns: list[str]
    is_affected: Array

    def describe_columns(self) -> list[str]:
        """Return one message for the blank columns and one for the shifted, if there are any."""
        problems = {
            "Far more values are missing than in training": self.blank_columns,
            "The values are unlike those in training (check the units)": self.shifted_columns,
        }
        return [
            f'{problem} in {format_name_list(names)}, so the items affected are "unsure".'
            for problem, names in problems.items()
            if names
        ]


@dataclass(frozen=True)
class FeatureProfile:
    """A summary of the training features that holds no item's values.

    Attributes
    ----------
    limits : ndarray of shape (3, numeric columns)
        The two ends of the central range, and the distance from the median of an outlier.
    concentration : ndarray of shape (2, numeric columns)
        The largest share of values within ``COLLAPSED_WIDTH``, and 1 if the column is continuous.
    missing_rates : ndarray of shape (columns,)
    group_sizes : ndarray of shape (2,)
        The number of groups, and their mean size.
    """

    limits: Array
    concentration: Array
    missing_rates: Array
    group_sizes: Array

    @classmethod
    def fit(cls, encoder: FeatureEncoder, table: pd.DataFrame, groups: Array) -> FeatureProfile:
        """Summarize the columns of ``table`` that ``encoder`` uses."""
        values = encoder.scale_numeric_columns(table)
        compressed = encoder.compress(values)
        low, high = np.nanquantile(compressed, ROBUST_SCALE_QUANTILES, axis=0).reshape(2, -1)
        tail, farthest = np.nanquantile(abs(compressed), [TAIL_QUANTILE, 1], axis=0).reshape(2, -1)
        margin = np.clip(farthest - tail, MIN_OUTLIER_MARGIN, MAX_OUTLIER_MARGIN)
        limits = LIMIT_STEP * (np.floor(np.array([-low, high, farthest + margin]) / LIMIT_STEP) + 1)
        limits[0] *= -1
        group_count = len(np.unique(groups))
        return cls(
            limits=limits,
            concentration=np.reshape([measure_concentration(x) for x in values.T], (-1, 2)).T,
            missing_rates=encoder.find_missing_cells(table).mean(axis=0),
            group_sizes=np.array([group_count, len(groups) / group_count]),
        )

    def compare(self, encoder: FeatureEncoder, table: pd.DataFrame) -> FeatureShift:
        """Return the columns and items of ``table`` that are unlike the training features."""
        values, is_missing = encoder.scale_numeric_columns(table), encoder.find_missing_cells(table)
        compressed, is_known = encoder.compress(values), ~np.isnan(values)
        level = SHIFT_SIGNIFICANCE_LEVEL / max(len(encoder.input_columns), 1)
        is_outlier = abs(compressed) > self.limits[2]
        is_shifted = (
            (2 * is_outlier.sum(axis=0) > is_known.sum(axis=0))
            | (self._test_central_range(compressed) < level)
            | (self._test_spread(values) < level)
        )
        is_blank = self._test_missing_cells(is_missing) < level
        numeric_columns = np.array(encoder.measured_columns, object)
        return FeatureShift(
            blank_columns=np.array(encoder.input_columns, object)[is_blank].tolist(),
            shifted_columns=numeric_columns[is_shifted].tolist(),
            outlier_columns=numeric_columns[is_outlier.any(axis=0) & ~is_shifted].tolist(),
            is_affected=(is_missing & is_blank).any(axis=1)
            | (is_outlier | is_known & is_shifted).any(axis=1),
        )

    def _test_central_range(self, compressed: Array) -> Array:
        """Return each column's p-value for its share of values outside the central range."""
        group_count, group_size = self.group_sizes
        counts = np.sum(~np.isnan(compressed), axis=0)
        is_outside = (compressed < self.limits[0]) | (compressed > self.limits[1])
        shares = is_outside.sum(axis=0) / np.maximum(counts, 1)
        # A new group exceeds either extreme of the training groups by chance.
        expected = 1 - np.ptp(ROBUST_SCALE_QUANTILES) + 2 / (group_count + 1)
        p_values = compute_binomial_p_values(shares, counts / group_size, expected)
        return np.where(shares >= MIN_SHIFTED_SHARE, p_values, 1)

    def _test_spread(self, values: Array) -> Array:
        """Return each column's p-value for having all its values in one narrow interval."""
        p_values = np.ones(values.shape[1])
        for index, (share, is_continuous) in enumerate(self.concentration.T):
            known = values[~np.isnan(values[:, index]), index]
            if len(known) and np.ptp(known) < COLLAPSED_WIDTH:
                count = len(known if is_continuous else np.unique(known)) / self.group_sizes[1]
                p_values[index] = max(count, 1) * share ** max(count - 1, 0)
        return p_values

    def _test_missing_cells(self, is_missing: Array) -> Array:
        """Return each column's p-value for its share of missing cells."""
        shares = is_missing.sum(axis=0) / max(len(is_missing), 1)
        # A feature that is sometimes missing may be missing for a whole group at once.
        counts = len(is_missing) / np.where(self.missing_rates > 0, self.group_sizes[1], 1)
        expected = np.maximum(self.missing_rates, MIN_MISSING_RATE)
        p_values = compute_binomial_p_values(shares, counts, expected)
        return np.where(shares >= expected + MIN_BLANK_SHARE * (1 - expected), p_values, 1)


def find_unfamiliar_items(
    encoder: FeatureEncoder, profile: FeatureProfile | None, table: pd.DataFrame, warn: bool
) -> Array:
    """Return a mask of the items that get no answer. If ``warn``, name the columns at fault."""
    is_unfamiliar = encoder.find_missing_cells(table).all(axis=1)
    is_unfamiliar |= encoder.find_unseen_categories(table).to_numpy(bool).any(axis=1)
    if profile is None:
        return is_unfamiliar
    shift = profile.compare(encoder, table)
    if warn and (messages := shift.describe_columns()):
        warnings.warn(" ".join(messages), FeatureShiftWarning, stacklevel=3)
    return is_unfamiliar | shift.is_affected


def measure_concentration(values: Array) -> tuple[float, float]:
    """Return one column of ``FeatureProfile.concentration``."""
    ordered = np.sort(values[~np.isnan(values)])
    counts = np.searchsorted(ordered, ordered + COLLAPSED_WIDTH) - np.arange(len(ordered))
    distinct_count = len(np.unique(ordered))
    is_continuous = distinct_count >= max(MIN_CONTINUOUS_VALUE_COUNT, len(ordered) / 2)
    return counts.max() / len(ordered), float(is_continuous)


def compute_binomial_p_values(shares: Array, counts: Array, expected: Array | float) -> Array:
    """Return the chance of at least ``shares`` in ``counts`` trials, each at rate ``expected``."""
    trials = np.ceil(counts).astype(int)
    return bdtrc(np.round(shares * trials) - 1, trials, np.minimum(expected, 1))
