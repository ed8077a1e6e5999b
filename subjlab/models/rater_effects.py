"""Each rater's severity, use of the scale and noise, shrunk by empirical Bayes.

A rater's score is ``offset + slope * true score + noise``, with scores standardized to zero mean
and unit variance. The spread of the offsets and of the slopes is estimated from the panel, so
raters who do not differ are not corrected (Piech et al. 2013 use the same model for peer grades).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subjlab.core.arrays import Array

# The panel's noise counts as this many ratings towards each rater's own.
NOISE_PRIOR_COUNT = 8
# The spreads' starting values, which also count as one or two raters in their estimates.
PRIOR_OFFSET_VARIANCE = 0.05
PRIOR_SLOPE_VARIANCE, SLOPE_PRIOR_RATER_COUNT = 0.02, 2
# Bounds the move when the ratings say almost nothing about any rater.
MIN_TOTAL_RESPONSE = 1e-3
# Keeps the weights finite when raters agree exactly.
MIN_NOISE_VARIANCE = 1e-6


class RaterMoments(NamedTuple):
    """Each rater's weighted sums over their ratings ``y`` and the true scores ``x``."""

    weight: Array
    x: Array
    xx: Array
    y: Array
    xy: Array
    yy: Array


@dataclass(frozen=True, kw_only=True)
class RaterEffects:
    """Posterior means and variances of shape (raters,), and the panel's spreads.

    ``relevance`` is each rater's weight in the origin and the unit of the scale. ``component`` is
    a code shared by the raters whom common items connect.
    """

    offset: Array
    offset_variance: Array
    slope: Array
    slope_variance: Array
    noise_variance: Array
    relevance: Array
    component: Array
    panel_noise_variance: float
    offset_spread: float = 2 * PRIOR_OFFSET_VARIANCE
    slope_spread: float = PRIOR_SLOPE_VARIANCE

    @classmethod
    def make_identical(cls, rater_count: int, noise_variance: float) -> RaterEffects:
        """Return unbiased raters with equal noise."""
        zeros = np.zeros(rater_count)
        return cls(
            offset=zeros,
            offset_variance=zeros,
            slope=zeros + 1,
            slope_variance=zeros,
            noise_variance=zeros + noise_variance,
            relevance=zeros + 1,
            component=zeros.astype(int),
            panel_noise_variance=noise_variance,
        )

    @property
    def error_variance(self) -> Array:
        """The noise, plus the uncertainty of the offset and the slope at a typical score."""
        return self.noise_variance + self.offset_variance + self.slope_variance

    def update(self, moments: RaterMoments, prior_count: float = NOISE_PRIOR_COUNT) -> RaterEffects:
        """Return the effects after one variational M-step: a ridge regression for each rater."""
        count, x, xx, y, xy, yy = moments
        noise = self.noise_variance
        offset_precision = count / noise + 1 / self.offset_spread
        slope_precision = xx / noise + 1 / self.slope_spread
        determinant = offset_precision * slope_precision - (x / noise) ** 2
        offset_variance = slope_precision / determinant
        slope_variance = offset_precision / determinant
        covariance = -x / noise / determinant
        offset_evidence, slope_evidence = y / noise, xy / noise + 1 / self.slope_spread
        offset = offset_variance * offset_evidence + covariance * slope_evidence
        slope = covariance * offset_evidence + slope_variance * slope_evidence
        squared_errors = (
            yy
            - 2 * (offset * y + slope * xy)
            + (offset**2 + offset_variance) * count
            + 2 * (offset * slope + covariance) * x
            + (slope**2 + slope_variance) * xx
        )
        noise = (squared_errors + prior_count * self.panel_noise_variance) / (count + prior_count)

        # The ratings do not fix the origin or the unit. The origin is the mean rater's, so that a
        # prolific rater's severity is removed too. The unit is the mean rating's.
        # Both moves are in proportion to the slope, as a change of the true scores would be.
        offset_response = slope * (1 - offset_variance / self.offset_spread)
        slope_response = slope * (1 - slope_variance / self.slope_spread)
        # A rater who reverses the scale has no part in either.
        relevance = np.where(slope > 0, self.relevance, 0)
        offset = center_effects(offset, offset_response, relevance, self.component)
        slope = 1 + center_effects(slope - 1, slope_response, relevance * count, self.component)
        is_active = count > 0
        offset_squares = np.sum(offset**2 + offset_variance, where=is_active)
        slope_squares = np.sum((slope - 1) ** 2 + slope_variance, where=is_active)
        return RaterEffects(
            offset=offset,
            offset_variance=offset_variance,
            slope=slope,
            slope_variance=slope_variance,
            noise_variance=np.maximum(noise, MIN_NOISE_VARIANCE),
            relevance=self.relevance,
            component=self.component,
            panel_noise_variance=max(squared_errors.sum() / count.sum(), MIN_NOISE_VARIANCE),
            offset_spread=(offset_squares + PRIOR_OFFSET_VARIANCE) / (is_active.sum() + 1),
            slope_spread=(slope_squares + SLOPE_PRIOR_RATER_COUNT * PRIOR_SLOPE_VARIANCE)
            / (is_active.sum() + SLOPE_PRIOR_RATER_COUNT),
        )


def center_effects(effects: Array, response: Array, weights: Array, component: Array) -> Array:
    """Shift ``effects`` to a weighted mean of 0, moving each in proportion to its ``response``.

    Each ``component`` is centered separately: without a common item, a difference between two
    teams' severities cannot be told from a difference between their items.
    """
    total_response = np.maximum(np.bincount(component, weights * response), MIN_TOTAL_RESPONSE)
    shifts = np.bincount(component, weights * effects) / total_response
    return effects - response * shifts[component]
