"""Map a learner's output to a predicted score, with a conformal prediction interval."""

import numpy as np
from sklearn.isotonic import isotonic_regression

from subjlab.core.arrays import Array, round_for_ties
from subjlab.core.questions import OrderedQuestion

INTERVAL_COVERAGE = 0.9
# The curves are piecewise linear between this many quantiles of the learner's output.
KNOT_COUNT = 7
# A curve bends away from its straight or constant start as if that had this many items per knot.
BEND_PENALTY = 20
# The interval is nowhere narrower than this fraction of its mean width.
MIN_RELATIVE_WIDTH = 0.1


def fit_score_calibration(outputs: Array, scores: Array, groups: Array) -> Array:
    """Return (3, KNOT_COUNT): the learner's outputs, the predicted scores and the half-widths.

    ``outputs`` must be held out by group. The interval is the normalized residuals' quantile by
    hierarchical conformal prediction (Lee, Barber and Willett 2023), which weights groups equally
    and counts them as the samples. With under nine groups it is infinite.
    """
    if not len(outputs):
        return np.full((3, KNOT_COUNT), np.nan)
    knots = np.quantile(outputs, np.linspace(0, 1, KNOT_COUNT))
    basis = np.column_stack([np.interp(outputs, knots, unit) for unit in np.eye(KNOT_COUNT)])
    centered = outputs - outputs.mean()
    slope = max(centered @ scores / (centered @ centered + 1e-12), 0)
    line = scores.mean() + slope * (knots - outputs.mean())
    centers = isotonic_regression(fit_knot_values(basis, scores, line))
    errors = np.abs(scores - basis @ centers)
    widths = fit_knot_values(basis, errors, np.full(KNOT_COUNT, errors.mean()))
    widths = np.maximum(widths, MIN_RELATIVE_WIDTH * errors.mean() + 1e-12)
    quantile = compute_conformal_quantile(errors / (basis @ widths), groups)
    return np.array([knots, centers, quantile * widths])


def fit_knot_values(basis: Array, targets: Array, start: Array) -> Array:
    """Return the ridge regression of ``targets`` on ``basis``, shrunk towards ``start``."""
    gram = basis.T @ basis + BEND_PENALTY * np.eye(KNOT_COUNT)
    return start + np.linalg.solve(gram, basis.T @ (targets - basis @ start))


def compute_conformal_quantile(errors: Array, groups: Array) -> float:
    """Return the error that an item of a new group stays within at ``INTERVAL_COVERAGE``."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(errors)
    coverage = round_for_ties(np.cumsum(1 / sizes[codes[order]]) / (len(sizes) + 1))
    return float(np.r_[errors[order], np.inf][np.searchsorted(coverage, INTERVAL_COVERAGE)])


def apply_score_calibration(outputs: Array, calibration: Array, question: OrderedQuestion) -> Array:
    """Return (items, 3): the score and its bounds, within the range of ``question``.

    Beyond the outer knots, the score continues at the curve's mean slope.
    """
    knots, centers, half_widths = calibration
    slope = np.ptp(centers) / (np.ptp(knots) + 1e-12)
    score = np.interp(outputs, knots, centers) + slope * (outputs - outputs.clip(*knots[[0, -1]]))
    score = score.clip(question.low, question.high)
    is_unbounded = np.isinf(half_widths).any()
    half_width = np.inf if is_unbounded else np.interp(outputs, knots, half_widths)
    return np.c_[score, score - half_width, score + half_width].clip(question.low, question.high)
