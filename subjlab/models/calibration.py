"""Calibrate held-out scores to probabilities, with one slope and a bias per class."""

import numpy as np
from scipy.optimize import minimize

from subjlab.core.arrays import Array, compute_softmax, compute_softmax_and_logsumexp
from subjlab.core.votes import QuestionVotes
from subjlab.models.consensus_model import ClassModel

# Uniform label smoothing, in items. It keeps the bias finite for a class that never occurs.
SMOOTHING_COUNT = 0.5
# The L2 penalty on the slope of standardized scores. It limits the slope if classes are separable.
SLOPE_PENALTY = 0.05
# Noisy votes constrain the slope less, so that a few items could otherwise overrule the raters.
MARGINAL_SLOPE_PENALTY = 0.5
# The share of the loss that stays on the targets. It bounds how far features overrule the votes.
TARGET_SHARE = 0.1
# Constant scores are divided by this, not by a standard deviation of 0.
MIN_SCORE_SCALE = 1e-6
# The features leave this much probability to be shared by all classes, so votes can overrule them.
MIN_PRIOR_PROBABILITY = 0.005


def fit_calibration(
    scores: Array, targets: Array, evidence: Array | None = None, weights: Array | None = None
) -> Array:
    """Return ``[slope, *biases]`` such that ``softmax(slope * scores + biases)`` fits ``targets``.

    Both arrays have shape (items, classes), and the scores must be held out. The slope is
    non-negative, so uninformative scores give each class its frequency.

    With ``evidence``, the log-likelihood of noisy votes, it maximizes the votes' marginal
    likelihood, so that the raters' noise does not flatten the slope. ``weights``, of shape
    (items,) and with a mean near 1, scale each item's loss.
    """
    item_count, class_count = scores.shape
    row_weights = np.ones(item_count) if weights is None else weights
    smoothed_count = item_count + SMOOTHING_COUNT
    targets = (item_count * targets + SMOOTHING_COUNT / class_count) / smoothed_count
    frequencies = (targets.sum(axis=0) + 1e-9) / (item_count + 1e-9 * class_count)
    initial_parameters = np.r_[0, np.log(frequencies)]
    center = scores.mean(axis=0) if item_count else 0
    scale = max(scores.std(axis=0).max(), MIN_SCORE_SCALE) if item_count else 1
    # Column-major arrays are several times faster with few classes.
    standardized = np.asfortranarray((scores - center) / scale)
    penalty = SLOPE_PENALTY if evidence is None else MARGINAL_SLOPE_PENALTY
    target_share = 1 if evidence is None else TARGET_SHARE

    def compute_moments(probabilities: Array) -> Array:
        """Return the weighted sums of the logits' derivatives by each parameter."""
        score_sum = np.sum(row_weights @ (probabilities * standardized))
        return np.concatenate([[score_sum], row_weights @ probabilities])

    target_moments = target_share * compute_moments(targets)

    def compute_loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        slope = parameters[0]
        logits = slope * standardized + parameters[1:]
        probabilities, normalizers = compute_softmax_and_logsumexp(logits)
        loss = row_weights @ normalizers - target_moments @ parameters + penalty * slope**2
        gradient = compute_moments(probabilities) - target_moments
        gradient[0] += 2 * penalty * slope
        if evidence is not None:
            posterior, log_likelihoods = compute_softmax_and_logsumexp(logits + evidence)
            loss -= (1 - target_share) * row_weights @ log_likelihoods
            gradient -= (1 - target_share) * compute_moments(posterior)
        return loss, gradient

    bounds = [(0, None)] + [(None, None)] * class_count
    result = minimize(
        compute_loss_and_gradient, initial_parameters, jac=True, method="L-BFGS-B", bounds=bounds
    )
    slope, biases = result.x[0], result.x[1:]
    return np.r_[slope / scale, biases - center * slope / scale]


def apply_calibration(scores: Array, parameters: Array) -> Array:
    """Return (items, classes) probabilities, given the ``parameters`` from ``fit_calibration``."""
    return compute_softmax(parameters[0] * scores + parameters[1:])


def fit_state_calibration(
    votes: QuestionVotes, scores: Array, targets: Array, weights: Array | None = None
) -> Array:
    """Return the slopes and biases, of shape (2, states), that map ``scores`` to logits.

    ``scores`` has shape (items, states), and ``targets`` has shape (items, classes).
    """
    slope, *class_biases = fit_calibration(votes.expand_to_classes(scores), targets, None, weights)
    state_biases = votes.select_state_columns(np.array([class_biases]) - class_biases[0])[0]
    return np.array([np.full(len(state_biases), slope), state_biases])


def compute_feature_prior(
    votes: QuestionVotes, ratings_model: ClassModel, scores: Array
) -> Array | None:
    """Return (items, classes) probabilities from held-out ``scores`` of shape (items, states).

    The scores are calibrated against the posterior of ``ratings_model``, and items with NaN scores
    get its prior. Return None if no rated item has a score.
    """
    has_score = ~np.isnan(scores[:, 0])
    is_training = has_score & votes.is_known
    if not is_training.any():
        return None
    class_scores = votes.expand_to_classes(np.nan_to_num(scores))
    parameters = fit_calibration(
        class_scores[is_training],
        ratings_model.posterior[is_training],
        ratings_model.evidence[is_training],
    )
    probabilities = apply_calibration(class_scores, parameters)
    prior = np.where(has_score[:, None], probabilities, ratings_model.prior)
    return (1 - MIN_PRIOR_PROBABILITY) * prior + MIN_PRIOR_PROBABILITY / prior.shape[1]
