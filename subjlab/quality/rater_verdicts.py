"""Turn the sums of each rater's correlations into intervals and verdicts."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjlab.core.arrays import (
    Array,
    divide_or_nan,
)
from subjlab.core.intervals import NORMAL_QUANTILE, compute_jackknife_interval
from subjlab.quality.verdicts import RaterVerdict

# With many ratings a negligible correlation is significant, so it must also reach this value.
MIN_RELIABLE_CORRELATION = 0.1
# A wide interval is no evidence of chance-level rating, so its upper bound must be below this.
MAX_CHANCE_UPPER_BOUND = 0.5
# A rater is weak below this fraction of the typical reliability, if the interval excludes that.
MAX_WEAK_FRACTION = 0.5
# Gives a rater with constant scores a correlation of 0 instead of NaN.
MIN_RATER_SUM_OF_SQUARES = 1e-6
# Where the reference varies less than this fraction as much as usual, it cannot condemn a rater.
MIN_REFERENCE_VARIANCE_RATIO = 0.3
# The kurtosis of a normal variable, for which Fisher's standard error holds.
NORMAL_KURTOSIS = 3


class CorrelationSums(NamedTuple):
    """The block sums of ``compute_correlation_terms``, with the number of independent ratings.

    The few products of a tasting are ``has_fixed_items``: they are not a sample of items.
    """

    sums: Array
    rating_counts: Array
    has_fixed_items: bool = False

    @property
    def variance_ratio(self) -> Array:
        """The reference's variance on the rater's items, relative to that on all items."""
        _, _, _, reference_squares, usual_squares, _ = self.sums.sum(axis=1)
        return divide_or_nan(reference_squares, usual_squares)

    def compute_interval(self) -> tuple[Array, Array, Array]:
        """Return the correlation and the bounds of its 95% jackknife interval.

        The interval is no narrower than Fisher's. On a rare state a few items carry all the
        variance, so the ratings count as that many.
        """
        # A correlation of 1 would have an infinite z, and so an interval of zero width.
        max_correlation = self.rating_counts / (self.rating_counts + 1)

        def compute_fisher_z(
            count: Array, products: Array, rater_squares: Array, reference_squares: Array
        ) -> Array:
            rater_squares = np.maximum(rater_squares, MIN_RATER_SUM_OF_SQUARES)
            norm = np.sqrt(rater_squares * np.maximum(reference_squares, 0))
            return np.arctanh(divide_or_nan(products, norm).clip(-max_correlation, max_correlation))

        z, half_width = compute_jackknife_interval(self.sums[:4], compute_fisher_z)
        _, _, _, squares, _, fourth_powers = self.sums.sum(axis=1)
        counts = np.fmin(
            self.rating_counts, NORMAL_KURTOSIS * divide_or_nan(squares**2, fourth_powers)
        )
        # The standard error of Fisher's z is 1 / sqrt(n - 3).
        fisher_width = divide_or_nan(NORMAL_QUANTILE, np.sqrt(np.maximum(counts - 3, 0)))
        half_width = fisher_width if self.has_fixed_items else np.maximum(half_width, fisher_width)
        return np.tanh(z), np.tanh(z - half_width), np.tanh(z + half_width)


def correct_range_restriction(correlation: Array, variance_ratio: Array) -> Array:
    """Return the correlation on all items, from that on items where the reference varies less.

    This is Thorndike's case II. It keeps a rater who was given the hard items from ranking low.
    """
    ratio = np.clip(variance_ratio, MIN_REFERENCE_VARIANCE_RATIO, 1)
    return correlation / np.sqrt(ratio * (1 - correlation**2) + correlation**2)


class RaterMeasures(NamedTuple):
    """Arrays over raters, or over raters and states. ``low`` and ``high`` bound ``correlation``."""

    correlation: Array
    low: Array
    high: Array
    variance_ratio: Array
    leniency: Array
    leniency_half_width: Array
    rating_counts: Array


def measure_raters(reliability: CorrelationSums, leniency_sums: Array) -> RaterMeasures:
    """Reduce the jackknife blocks' sums to estimates and intervals."""
    ratio = reliability.variance_ratio
    correlation, low, high = (
        correct_range_restriction(values, ratio) for values in reliability.compute_interval()
    )
    leniency, half_width = compute_jackknife_interval(
        leniency_sums, lambda count, total: divide_or_nan(total, count)
    )
    return RaterMeasures(
        correlation, low, high, ratio, leniency, half_width, reliability.rating_counts
    )


def build_verdict_table(
    measures: RaterMeasures,
    *,
    predictability: Array,
    retest_sums: Array,
    has_enough_ratings: Array,
    shares_errors: Array,
) -> pd.DataFrame:
    """Return the measures and the verdict for each element of ``has_enough_ratings``.

    The first axis of that array, and of the mask ``shares_errors``, is the raters.
    """
    correlation, low, high, variance_ratio, leniency, half_width, _ = measures
    prediction_correlation, prediction_low = predictability
    retest_counts, retest_agreement_sums = retest_sums
    is_above_chance = (low > 0) & (correlation >= MIN_RELIABLE_CORRELATION)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Nobody is reliable.
        typical = np.nanmedian(np.where(is_above_chance, correlation, np.nan), axis=0)
    is_testable = variance_ratio >= MIN_REFERENCE_VARIANCE_RATIO
    is_weak = is_testable & (correlation < MAX_WEAK_FRACTION * typical) & (high < typical)
    is_low = is_testable & (high < MAX_CHANCE_UPPER_BOUND)
    # The first condition that holds decides the verdict.
    conditions = {
        RaterVerdict.WEAK: is_weak & (low > 0),
        RaterVerdict.RELIABLE: is_above_chance,
        RaterVerdict.REVERSED: is_testable & (high < -MIN_RELIABLE_CORRELATION),
        RaterVerdict.DIFFERENT: is_low
        & ((prediction_low > MIN_RELIABLE_CORRELATION) | shares_errors),
        RaterVerdict.CHANCE_LEVEL: is_low,
    }
    verdicts = np.select(
        [condition & has_enough_ratings for condition in conditions.values()],
        [verdict.value for verdict in conditions],
        default=RaterVerdict.TOO_FEW_RATINGS.value,
    )
    columns = {
        "reliability": correlation,
        "low": low,
        "high": high,
        "verdict": verdicts,
        "leniency": leniency,
        "leniency_low": leniency - half_width,
        "leniency_high": leniency + half_width,
        "retests": retest_counts.round().astype(int),
        "retest_agreement": divide_or_nan(retest_agreement_sums, retest_counts),
        "predictability": prediction_correlation,
    }
    return pd.DataFrame({name: np.ravel(column) for name, column in columns.items()})
