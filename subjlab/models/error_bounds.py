"""Upper confidence bounds on the error rate among the most confident answers."""

import numpy as np
from scipy.special import expit, logit, stdtrit

from subjlab.core.arrays import Array, sum_by_code

# The delta method and the search over thresholds are both slightly optimistic, so this nominal
# one-sided level gives a confidence of 90%.
CURVE_CONFIDENCE = 0.93
# Counts are noisier than the curve, so the search gains more from chance and needs a higher level.
COUNT_CONFIDENCE = 0.955
# Groups differ in leverage, so their variance has fewer degrees of freedom than there are groups.
DEGREES_OF_FREEDOM_PER_GROUP = 1 / 3
# The one-sided 90% normal quantile. It sets the fewest answers that can meet a limit.
MIN_COUNT_Z_SCORE = 1.28
# The curve is rejected if bending its tails lowers the deviance by more: chi-squared(2) at 5%.
MAX_DEVIANCE_GAIN = 6
# The counted errors must also meet the limit, with this margin in standard errors. It catches
# errors that the logistic curve misses, such as mislabelled items among the most confident.
OBSERVED_Z_SCORE = 0.25
# Keeps the logits finite.
MIN_PROBABILITY = 1e-9
# The L2 penalty keeps the curve finite if the classes are separable, and is otherwise negligible.
CURVE_PENALTY = 0.01
# Newton's method converges in under 10 steps unless the classes are separable.
MAX_NEWTON_STEPS = 30
NEWTON_TOLERANCE = 1e-10
# A longer step can overshoot to where the curve is flat, and diverge.
MAX_STEP_LENGTH = 3


def compute_error_bounds(
    probabilities: Array, labels: Array, weights: Array, groups: Array
) -> Array:
    """Return an upper bound on the error rate of answering 1 for the first 1, 2, ... items.

    The items must be sorted by decreasing probability, and ``weights`` must have a mean of 1. The
    error rate is read from a logistic curve, which draws on all the items and so varies less than
    a count among the answered ones. Its variance is by the delta method. If the curve does
    not fit the labels, the bound is on the counted errors.
    """
    logits = logit(probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    design = np.c_[np.ones(len(logits)), (logits - logits.mean()) / (logits.std() + 1e-6)]
    fitted = fit_logistic_curve(design, labels, weights)
    totals = np.cumsum(weights)
    error = np.cumsum(weights * (1 - fitted)) / totals
    observed_error = np.cumsum(weights * (1 - labels)) / totals

    gradients = np.cumsum((weights * fitted * (1 - fitted))[:, None] * design, axis=0)
    gradients /= totals[:, None]
    _, first_rows, codes = np.unique(groups, return_index=True, return_inverse=True)
    independent_variance, grouped_variance = (
        np.sum(gradients @ covariance * gradients, axis=1)
        for covariance in estimate_covariances(design, fitted, labels, weights, codes)
    )
    degrees_of_freedom, design_effect = np.full(len(labels), np.inf), np.ones(len(labels))
    if codes.max() + 1 < len(codes):
        answered_group_counts = np.cumsum(np.bincount(first_rows, minlength=len(labels)))
        degrees_of_freedom = np.maximum(DEGREES_OF_FREEDOM_PER_GROUP * answered_group_counts, 1)
        design_effect = np.maximum(grouped_variance / (independent_variance + 1e-300), 1)

    answer_counts = totals**2 / np.cumsum(weights**2) / design_effect
    best_case = compute_wilson_bound(np.zeros(len(labels)), answer_counts, MIN_COUNT_Z_SCORE)
    if (labels == 1).all():
        return best_case
    if not is_curve_adequate(design, fitted, labels, weights):
        z_score = stdtrit(degrees_of_freedom, COUNT_CONFIDENCE)
        return compute_wilson_bound(observed_error, answer_counts, z_score)

    z_score = stdtrit(degrees_of_freedom, CURVE_CONFIDENCE)
    # Which items exceed a threshold also varies from sample to sample.
    spread = np.cumsum(weights * (1 - fitted) ** 2) / totals - error**2
    variance = design_effect * independent_variance + np.maximum(spread, 0) / answer_counts
    curve_counts = (error * (1 - error) + 1e-30) / (variance + 1e-30)
    return np.maximum.reduce(
        [
            compute_wilson_bound(error, np.maximum(curve_counts, answer_counts), z_score),
            compute_wilson_bound(observed_error, answer_counts, OBSERVED_Z_SCORE),
            # The curve never stands in for answers too few to meet the limit if all were right.
            best_case,
        ]
    )


def is_curve_adequate(design: Array, fitted: Array, labels: Array, weights: Array) -> bool:
    """Return whether the curve passes Stukel's test, which adds a squared term to each tail."""
    logits = logit(fitted.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
    tails = np.c_[logits.clip(min=0), logits.clip(max=0)] ** 2
    bent = fit_logistic_curve(np.c_[design, tails / (logits.var() + 1)], labels, weights)
    straight_loss, bent_loss = (
        -weights @ (labels * np.log(curve + 1e-300) + (1 - labels) * np.log(1 - curve + 1e-300))
        for curve in (fitted, bent)
    )
    return bool(2 * (straight_loss - bent_loss) <= MAX_DEVIANCE_GAIN * np.mean(weights**2))


def fit_logistic_curve(design: Array, labels: Array, weights: Array) -> Array:
    """Return the fitted probabilities of a weighted logistic regression on ``design``."""
    parameters = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        fitted = expit(design @ parameters)
        gradient = design.T @ (weights * (labels - fitted)) - CURVE_PENALTY * parameters
        step = np.linalg.solve(compute_information(design, fitted, weights), gradient)
        parameters += step * min(1, MAX_STEP_LENGTH / (np.abs(step).max() + 1e-300))
        if np.abs(step).max() < NEWTON_TOLERANCE:
            break
    return expit(design @ parameters)


def compute_information(design: Array, fitted: Array, weights: Array) -> Array:
    """Return the penalized Fisher information of a logistic regression."""
    information = design.T @ ((weights * fitted * (1 - fitted))[:, None] * design)
    return information + CURVE_PENALTY * np.eye(design.shape[1])


def estimate_covariances(
    design: Array, fitted: Array, labels: Array, weights: Array, codes: Array
) -> tuple[Array, Array]:
    """Return the parameters' covariance for independent items, and for independent groups.

    The second is a leave-one-group-out jackknife, with one Newton step for each group.
    """
    information = compute_information(design, fitted, weights)
    inverse = np.linalg.inv(information)
    independent = inverse @ compute_information(design, fitted, weights**2) @ inverse
    group_count, size = codes.max() + 1, design.shape[1]
    gradients = sum_by_code(codes, (weights * (labels - fitted))[:, None] * design, group_count)
    products = np.einsum("i,ij,ik->ijk", weights * fitted * (1 - fitted), design, design)
    by_group = sum_by_code(codes, products.reshape(len(codes), -1), group_count)
    steps = np.linalg.solve(information - by_group.reshape(-1, size, size), gradients[..., None])
    return independent, steps[..., 0].T @ steps[..., 0]


def compute_wilson_bound(rates: Array, counts: Array, z_score: Array | float) -> Array:
    """Return the upper Wilson score bound of ``rates`` observed in ``counts`` trials."""
    correction = z_score**2 / counts
    margin = np.sqrt(correction * np.maximum(rates * (1 - rates), 0) + correction**2 / 4)
    return (rates + correction / 2 + margin) / (1 + correction)
