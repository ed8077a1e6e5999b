"""Convert probabilities to "present", "absent" or "unsure", with a bounded error rate."""

from typing import Any

import numpy as np

from subjlab.core.arrays import Array, round_for_ties
from subjlab.models.error_bounds import compute_error_bounds

PRESENT, UNSURE, ABSENT = "present", "unsure", "absent"
# Items whose probability equals a threshold, but for rounding errors, stay below it.
TIE_MARGIN = 1e-9


def find_unsure_zone(
    probabilities: Array,
    labels: Array,
    max_error: float,
    weights: Array | None = None,
    groups: Array | None = None,
) -> tuple[float, float]:
    """Return the probabilities below which the answer is "absent", and above which "present".

    Each is the stricter of ``find_confidence_threshold`` and ``find_class_threshold``.
    """
    absent, present = (
        max(
            find_confidence_threshold(*side, max_error, weights, groups),
            find_class_threshold(*side, max_error, weights, groups),
        )
        for side in ((1 - probabilities, 1 - labels), (probabilities, labels))
    )
    return 1 - absent, present


def find_class_threshold(
    probabilities: Array,
    labels: Array,
    max_error: float,
    weights: Array | None = None,
    groups: Array | None = None,
) -> float:
    """Return a threshold that, on average, at most ``max_error`` of the negative items exceed.

    This is class-conditional conformal prediction, with groups as the samples. The threshold is 1
    if under ``1 / max_error - 1`` groups have a negative item.
    """
    masses = (1 - labels) * (1 if weights is None else weights)
    rows = np.flatnonzero(masses > 0)
    if not len(rows):
        return 1.0
    group_count = len(rows if groups is None else np.unique(groups[rows]))
    rows = rows[np.argsort(-probabilities[rows], kind="stable")]
    shares_above = (np.cumsum(masses[rows]) - masses[rows]) / masses.sum()
    # A new group counts as one more sample, which may lie wholly above the threshold.
    risks = round_for_ties((group_count * shares_above + 1) / (group_count + 1))
    valid_rows = rows[risks <= max_error]
    if not len(valid_rows):
        return 1.0
    return min(float(probabilities[valid_rows[-1]]) + TIE_MARGIN, 1.0)


def find_confidence_threshold(
    probabilities: Array,
    labels: Array,
    max_error: float,
    weights: Array | None = None,
    groups: Array | None = None,
) -> float:
    """Return the lowest threshold above which positive answers meet ``max_error``.

    Both a 90% upper confidence bound on the error rate and the error rate that the
    probabilities predict must be at most ``max_error``.

    Parameters
    ----------
    probabilities : ndarray of shape (items,)
        Held-out probabilities of the positive class.
    labels : ndarray of shape (items,)
        1, 0, or 0.5 for a tie.
    max_error : float
        The maximum error rate among the items above the threshold.
    weights : ndarray of shape (items,), optional
        Positive weights that make the items represent the population. Equal by default.
    groups : ndarray of shape (items,), optional
        Equal for items whose errors may be correlated. By default all are independent.

    Returns
    -------
    float
        A threshold of at least 0.5, or 1 if no threshold meets ``max_error``.

    Examples
    --------
    Five correct answers are too few to bound the error rate at 10%; fifty suffice.

    >>> import numpy as np
    >>> find_confidence_threshold(np.full(5, 0.99), np.ones(5), max_error=0.1)
    1.0
    >>> find_confidence_threshold(np.full(50, 0.99), np.ones(50), max_error=0.1)
    0.745
    """
    if not len(probabilities):
        return 1.0
    order = np.argsort(-round_for_ties(probabilities), kind="stable")
    probabilities = round_for_ties(probabilities[order])
    weights = np.ones(len(order)) if weights is None else weights[order] / weights.mean()
    groups = order if groups is None else groups[order]
    error_bounds = compute_error_bounds(probabilities, labels[order], weights, groups)
    predicted_error = np.cumsum(weights * (1 - probabilities)) / np.cumsum(weights)

    # A threshold lies midway between two distinct probabilities, and never below 0.5.
    next_probabilities = np.maximum(np.r_[probabilities[1:], 0], 0.5)
    meets_bound = np.maximum(error_bounds, predicted_error) <= max_error
    valid_indices = np.flatnonzero(meets_bound & (probabilities > next_probabilities))
    if not len(valid_indices):
        return 1.0
    last_index = valid_indices[-1]
    return float(probabilities[last_index] + next_probabilities[last_index]) / 2


def assign_answers(likelihoods: Array, t_min: Any = 0.01, t_max: Any = 0.99) -> Array:
    """Return "present" above ``t_max``, "absent" below ``t_min``, and "unsure" between them.

    Parameters
    ----------
    likelihoods : ndarray
        Probabilities that a state is present.
    t_min, t_max : float or ndarray
        The thresholds, broadcast against ``likelihoods``.

    Returns
    -------
    ndarray of str
        The answers, with the shape of ``likelihoods``.

    Examples
    --------
    >>> import numpy as np
    >>> assign_answers(np.array([0.05, 0.5, 0.95]), t_min=0.1, t_max=0.9).tolist()
    ['absent', 'unsure', 'present']
    """
    return np.where(likelihoods > t_max, PRESENT, np.where(likelihoods < t_min, ABSENT, UNSURE))
