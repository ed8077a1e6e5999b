"""Multi-output learners on a table of features, and their out-of-fold scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import eigh

from subjlab.core.array_cache import call_with_cache
from subjlab.core.arrays import Array, make_row_slices
from subjlab.core.features import FeatureEncoder
from subjlab.core.kernels import (
    compute_exponential_kernel,
    compute_matern_kernel,
    compute_unit_distance_scale,
)
from subjlab.models.block_weights import balance_blocks
from subjlab.models.estimators import EstimatorLearner
from subjlab.models.landmarks import make_landmarks

# Bounds the eigendecomposition, whose cost is cubic in the number of landmarks.
MAX_LANDMARKS = 800
# Mixtures cover the data less well than the rows themselves, so there are more of them.
LANDMARKS_PER_ROW = 1.5
# The kernels of saved models, by name. A smooth one loses less from landmarks that are mixtures.
KERNELS: dict[str, Callable[[Array, Array], Array]] = {
    "exponential": compute_exponential_kernel,
    "matern": partial(compute_matern_kernel, gamma=1),
}
DEFAULT_KERNEL = "matern"
# Bounds the time of one fit.
MAX_TRAINING_ROWS = 20_000
# The candidate ridge penalties, in steps of about half a decade.
PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
# Duplicate landmarks would make their kernel matrix singular.
LANDMARK_JITTER = 1e-6
# The kernel is computed in blocks of this many rows, so memory does not grow with the table.
GRAM_BLOCK_ROW_COUNT = 1000
# A smaller fit takes about as long as reading it from the report's cache.
MIN_CACHED_ROW_COUNT = 1500
# Feature correlations and penalty errors are estimated from this many shuffled rows, for speed.
SAMPLE_ROW_COUNT = 2000
# Embeddings are weighted on this many shuffled rows, since each candidate costs their cube.
BLOCK_SAMPLE_ROW_COUNT = 400
# Bounds the matrix that is inverted to leave out one group.
MAX_HELD_OUT_GROUP_SIZE = 100
# One output's error is noisy, so the mean over all outputs is added with this weight.
POOLED_ERROR_WEIGHT = 0.5
# Errors that agree to this many decimals are tied, and the smaller penalty wins on any processor.
ERROR_TIE_DECIMALS = 6


@dataclass(frozen=True)
class KernelLearner:
    """Kernel ridge regression, the default learner. It holds only arrays, so it needs no pickle.

    Attributes
    ----------
    encoder : FeatureEncoder
    weights : ndarray of shape (encoded columns,)
        The relevance weight of each encoded feature.
    landmarks : ndarray of shape (landmarks, encoded columns)
        The points at which the kernel is evaluated, from ``make_landmarks``.
    coefficients : ndarray of shape (landmarks, outputs)
    kernel : str
        A key of ``KERNELS``.
    """

    encoder: FeatureEncoder
    weights: Array
    landmarks: Array
    coefficients: Array
    kernel: str = DEFAULT_KERNEL

    @classmethod
    def fit(
        cls, table: pd.DataFrame, targets: Array, groups: Array, max_landmarks: int = MAX_LANDMARKS
    ) -> KernelLearner:
        """Fit ``targets`` of shape (items, outputs), on similar scales and NaN where unknown."""
        order = np.random.default_rng(0).permutation(len(table))[:MAX_TRAINING_ROWS]
        table, targets = table.iloc[order], center_columns(targets[order])
        encoder = FeatureEncoder.fit(table)
        X = encoder.transform(table)
        if blocks := list(encoder.embedding_blocks.values()):
            weights = compute_block_weights(X, targets, groups[order], blocks)
        else:
            weights = compute_feature_weights(X, targets)
        arrays = X * weights, targets, groups[order], max_landmarks
        is_slow = len(X) >= MIN_CACHED_ROW_COUNT
        landmarks, coefficients = (
            call_with_cache(fit_ridge, *arrays) if is_slow else fit_ridge(*arrays)
        )
        return cls(encoder=encoder, weights=weights, landmarks=landmarks, coefficients=coefficients)

    def predict(self, table: pd.DataFrame) -> Array:
        """Return scores of shape (items, outputs)."""
        X = self.encoder.transform(table) * self.weights
        scores = np.empty((len(X), self.coefficients.shape[1]))
        for rows in make_row_slices(len(X), len(self.landmarks)):
            scores[rows] = KERNELS[self.kernel](X[rows], self.landmarks) @ self.coefficients
        return scores


def fit_ridge(X: Array, targets: Array, groups: Array, max_landmarks: int) -> tuple[Array, Array]:
    """Return the landmarks and the coefficients for shuffled rows and centered ``targets``."""
    compute_kernel = KERNELS[DEFAULT_KERNEL]
    landmarks = make_landmarks(X, groups, min(max_landmarks, round(LANDMARKS_PER_ROW * len(X))))
    sample_kernel = compute_kernel(X[:SAMPLE_ROW_COUNT], landmarks)
    gram, products = sample_kernel.T @ sample_kernel, sample_kernel.T @ targets[:SAMPLE_ROW_COUNT]
    for start in range(SAMPLE_ROW_COUNT, len(X), GRAM_BLOCK_ROW_COUNT):
        rows = slice(start, start + GRAM_BLOCK_ROW_COUNT)
        kernel = compute_kernel(X[rows], landmarks)
        gram += kernel.T @ kernel
        products += kernel.T @ targets[rows]

    # In an orthogonal basis of the kernel features, each penalty only rescales the solution.
    penalty_matrix = compute_kernel(landmarks, landmarks) + LANDMARK_JITTER * np.eye(len(landmarks))
    eigenvalues, to_basis = eigh(gram, penalty_matrix, check_finite=False)
    eigenvalues, projected = np.maximum(eigenvalues, 0), to_basis.T @ products
    penalties = select_ridge_penalties(
        sample_kernel @ to_basis, eigenvalues, projected, targets, groups
    )
    return landmarks, to_basis @ (projected / (eigenvalues[:, None] + penalties))


def center_columns(values: Array) -> Array:
    """Return each column minus its mean, with NaN replaced by 0."""
    is_known = ~np.isnan(values)
    centered = np.where(is_known, values, 0.0)
    means = centered.sum(axis=0, dtype=float) / np.maximum(is_known.sum(axis=0), 1)
    return np.subtract(centered, means, out=centered, where=is_known)


def compute_feature_weights(X: Array, targets: Array) -> Array:
    """Return weights that rise with correlation to ``targets`` and fall with redundancy."""
    scale = X.std(axis=0) + 1e-12
    normalized = (X - X.mean(axis=0)) / scale / np.sqrt(len(X))
    explained = ((normalized.T @ targets) ** 2).sum(axis=1)
    target_squares = np.einsum("ij,ij->", targets, targets, dtype=float)
    relevance = explained / (target_squares + 1e-12) + 1 / len(X)
    sample = normalized[:SAMPLE_ROW_COUNT]
    # Each feature's sum of squared correlations, through the smaller of the two Gram matrices.
    squares = np.sum(sample * np.linalg.multi_dot([sample, sample.T, sample]), axis=0)
    redundancy = np.maximum(squares * max(len(X) / SAMPLE_ROW_COUNT, 1) ** 2, 1)
    weights = np.sqrt(relevance / redundancy) / scale
    return weights * compute_unit_distance_scale(X * weights)


def compute_block_weights(
    X: Array, targets: Array, groups: Array, blocks: list[list[int]]
) -> Array:
    """Return weights for ``X``, whose ``blocks`` are embeddings, by leave-one-group-out error."""
    is_plain = ~np.isin(np.arange(X.shape[1]), np.concatenate(blocks))
    plain_weights = np.zeros(X.shape[1])
    if is_plain.any():
        plain_weights[is_plain] = compute_feature_weights(X[:, is_plain], targets)
    rows = slice(BLOCK_SAMPLE_ROW_COUNT)

    def compute_error(weights: Array) -> float:
        sample = X[rows] * weights
        eigenvalues, eigenvectors = np.linalg.eigh(KERNELS[DEFAULT_KERNEL](sample, sample))
        eigenvalues = np.maximum(eigenvalues, 0)
        basis = eigenvectors * np.sqrt(eigenvalues)
        projected = basis.T @ targets[rows]
        errors = compute_held_out_errors(basis, eigenvalues, projected, targets[rows], groups[rows])
        return round(float(errors.min(axis=0).sum()), ERROR_TIE_DECIMALS)

    return balance_blocks(X, plain_weights, blocks, compute_error)


def select_ridge_penalties(
    basis: Array, eigenvalues: Array, projected: Array, targets: Array, groups: Array
) -> Array:
    """Return each output's penalty, by its leave-one-group-out error in closed form."""
    errors = compute_held_out_errors(basis, eigenvalues, projected, targets, groups)
    errors += POOLED_ERROR_WEIGHT * errors.sum(axis=1, keepdims=True) / max(targets.shape[1], 1)
    return np.array(PENALTIES)[errors.round(ERROR_TIE_DECIMALS).argmin(axis=0)]


def compute_held_out_errors(
    basis: Array, eigenvalues: Array, projected: Array, targets: Array, groups: Array
) -> Array:
    """Return the leave-one-group-out squared errors, of shape (``PENALTIES``, outputs)."""
    sample_groups = groups[:SAMPLE_ROW_COUNT]
    # Groups of equal size are stacked, so that their matrices are inverted in one call.
    groups_by_size: dict[int, list[Array]] = {}
    for group_rows in pd.Series(sample_groups).groupby(sample_groups).indices.values():
        rows = group_rows[:MAX_HELD_OUT_GROUP_SIZE]
        groups_by_size.setdefault(len(rows), []).append(rows)
    shrinkage_by_penalty = 1 / (eigenvalues + np.array(PENALTIES)[:, None])
    errors = np.zeros((len(PENALTIES), targets.shape[1]))
    for size, row_lists in groups_by_size.items():
        row_indices = np.array(row_lists)
        group_basis, group_targets = basis[row_indices], targets[row_indices]
        for penalty_index, shrinkage in enumerate(shrinkage_by_penalty):
            fitted = group_basis.reshape(-1, len(shrinkage)) @ (shrinkage[:, None] * projected)
            residuals = group_targets - fitted.reshape(group_targets.shape)
            leverage = (group_basis * shrinkage) @ group_basis.transpose(0, 2, 1)
            held_out_residuals = np.linalg.inv(np.eye(size) - leverage) @ residuals
            errors[penalty_index] += np.sum(held_out_residuals**2, axis=(0, 1))
    return errors


type Learner = KernelLearner | EstimatorLearner
