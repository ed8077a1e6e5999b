"""Kernel ridge regression on class labels, tuned by marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from subjlab.core.arrays import Array, compute_softmax, make_row_slices
from subjlab.core.kernels import compute_matern_kernel

# Bounds the ridge system, whose factorization is cubic in the number of landmarks.
MAX_LANDMARKS = 1500
# Keeps the normal equations positive definite when landmarks nearly coincide.
LANDMARK_JITTER = 1e-6
# The grid search factorizes one kernel per grid point, so it uses only this many labels.
MAX_TUNING_LABELS = 300
# One grid suits all data, because the mean squared distance between rows is scaled to 1.
GAMMA_GRID = (1.0, 2.0, 4.0, 8.0)
PENALTY_GRID = (0.003, 0.03, 0.1, 0.3, 1.0)
# Ridge scores span about 1, so without a low temperature their softmax would be nearly uniform.
SOFTMAX_TEMPERATURE = 0.15
# Scores are rounded before comparison so that ties do not depend on the processor. Propagation
# runs in float32, so they keep fewer decimals than round_for_ties does.
SCORE_DECIMALS = 6


@dataclass(frozen=True)
class KernelRidge:
    """Kernel ridge regression on one-hot labels, with the first rows as landmarks."""

    gamma: float
    penalty: float
    landmarks: Array
    coefficients: Array

    @classmethod
    def fit(
        cls,
        X: Array,
        one_hot: Array,
        hyperparameters: tuple[float, float],
        max_landmark_count: int | None = None,
    ) -> KernelRidge:
        """Fit the model. ``hyperparameters`` is (gamma, penalty)."""
        targets = one_hot - 1 / one_hot.shape[1]
        gamma, penalty = hyperparameters
        landmarks = X[: max_landmark_count or MAX_LANDMARKS]
        kernel = compute_matern_kernel(X, landmarks, gamma)
        return cls(gamma, penalty, landmarks, solve_ridge_system(kernel, targets, penalty))

    def predict_scores(self, X: Array) -> Array:
        """Return (rows, classes) scores, computed in the dtype of ``X``."""
        landmarks = self.landmarks.astype(X.dtype)
        coefficients = self.coefficients.astype(X.dtype)
        scores = [
            compute_matern_kernel(X[rows], landmarks, self.gamma) @ coefficients
            for rows in make_row_slices(len(X), len(landmarks))
        ]
        return np.vstack(scores)

    def predict_proba(self, X: Array) -> Array:
        """Return (rows, classes) probabilities."""
        return compute_softmax(self.predict_scores(X) / SOFTMAX_TEMPERATURE)


def solve_ridge_system(kernel: Array, targets: Array, penalty: float) -> Array:
    """Return the coefficients for a (rows, landmarks) ``kernel`` whose first rows are landmarks."""
    row_count, landmark_count = kernel.shape
    if row_count > landmark_count:
        system = kernel.T @ kernel + penalty * kernel[:landmark_count]
        system += LANDMARK_JITTER * np.eye(landmark_count)
        targets = kernel.T @ targets
    else:
        system = kernel + penalty * np.eye(row_count)
    return linalg.cho_solve(linalg.cho_factor(system), targets)


def compute_evidence_losses(
    kernel: Array, targets: Array, penalties: tuple[float, ...]
) -> dict[float, float]:
    """Return, by penalty, -2 log marginal likelihood per output, up to a shared constant."""
    losses = {}
    for penalty in penalties:
        system = kernel.copy()
        system.flat[:: len(kernel) + 1] += penalty
        # The transpose of a symmetric matrix has the memory order that LAPACK needs.
        factor = linalg.cholesky(system.T, lower=True, overwrite_a=True, check_finite=False)
        whitened = linalg.solve_triangular(factor, targets, lower=True, check_finite=False)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        loss = len(kernel) * np.log(np.sum(whitened**2) + 1e-12) + log_determinant
        losses[penalty] = round(loss, SCORE_DECIMALS)
    return losses


def select_kernel_hyperparameters(
    X: Array,
    one_hot: Array,
    gammas: tuple[float, ...] = GAMMA_GRID,
    penalties: tuple[float, ...] = PENALTY_GRID,
) -> tuple[tuple[float, float], float]:
    """Return the (gamma, penalty) with the highest marginal likelihood, and its loss.

    Unlike cross-validation, this is not misled by labels that were selected for being hard.
    """
    X, targets = X[:MAX_TUNING_LABELS], one_hot[:MAX_TUNING_LABELS] - 1 / one_hot.shape[1]
    losses = {}
    for gamma in gammas:
        kernel = compute_matern_kernel(X, X, gamma)
        for penalty, loss in compute_evidence_losses(kernel, targets, penalties).items():
            losses[gamma, penalty] = loss
    best = min(losses, key=losses.__getitem__)
    return best, losses[best]
