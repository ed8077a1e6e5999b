"""Adjusted likelihoods, their slope, and Con (Dai 2017, Eq. 5-9), as published."""

import numpy as np
from scipy.special import expit, logit

from subjlab.core.arrays import Array

# A correlation over fewer assigned items is too noisy to compare between rounds.
MIN_ASSIGNED_COUNT = 10
# An SVM puts many items exactly on its margin. A threshold just inside the quantile assigns them
# all, so that the solver's last digits do not decide among them.
THRESHOLD_SHRINK_FACTOR = 0.99
# Keeps the slope finite when the quantile of the absolute scores is 0.
MIN_SCORE_THRESHOLD = 1e-9
# Likelihoods with a smaller range differ only by floating-point noise.
MIN_LIKELIHOOD_RANGE = 1e-9


def select_slope(scores: Array, assigned_fraction: float = 0.85, t_max: float = 0.99) -> float:
    """Return the slope ``a`` that assigns ``assigned_fraction`` of ``scores`` at a weight of 1."""
    quantile = np.quantile(np.abs(scores), 1 - assigned_fraction, method="lower")
    return float(logit(t_max) / max(THRESHOLD_SHRINK_FACTOR * quantile, MIN_SCORE_THRESHOLD))


def compute_likelihood(scores: Array, slope: float, weight: float = 1.0) -> Array:
    """Convert signed classifier scores to likelihoods (Eq. 5-6).

    Parameters
    ----------
    scores : ndarray of shape (items,)
        Signed scores, above 0 for present.
    slope : float
        The slope ``a`` of the sigmoid.
    weight : float, default=1.0
        A factor on the scores. With QoSTD as the weight, the result is the adjusted likelihood.

    Returns
    -------
    ndarray of shape (items,)
        The likelihood that the state is present.

    Examples
    --------
    >>> compute_likelihood(np.array([-1.0, 0.0, 1.0]), slope=4, weight=0.5).round(2).tolist()
    [0.12, 0.5, 0.88]
    """
    return expit(slope * weight * scores)


def compute_consistency(degrees: Array, likelihoods: Array) -> float:
    """Compute Con, Pearson's r between degrees and likelihoods (Eq. 7 and 9).

    Parameters
    ----------
    degrees : ndarray of shape (items,)
        The rater's scores on the assigned items; 0 is absent.
    likelihoods : ndarray of shape (items,)
        The likelihoods of the same items.

    Returns
    -------
    float
        The correlation. NaN if there are fewer than 10 items, or if either input is constant.

    Examples
    --------
    >>> degrees = np.repeat([0, 1, 3], 4)
    >>> round(compute_consistency(degrees, np.repeat([0.0, 1.0, 1.0], 4)), 3)
    0.756
    """
    if len(degrees) < MIN_ASSIGNED_COUNT:
        return np.nan
    if np.ptp(degrees) == 0 or np.ptp(likelihoods) < MIN_LIKELIHOOD_RANGE:
        return np.nan
    degree_deviations = degrees - degrees.mean()
    likelihood_deviations = likelihoods - likelihoods.mean()
    degree_squares = degree_deviations @ degree_deviations
    likelihood_squares = likelihood_deviations @ likelihood_deviations
    products = degree_deviations @ likelihood_deviations
    return float(products / np.sqrt(degree_squares * likelihood_squares))
