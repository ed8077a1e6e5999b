"""Distances and kernels between the rows of two arrays. Results have shape (len(A), len(B))."""

import numpy as np

from subjlab.core.arrays import Array

# Rounding leaves a row at a squared distance of about 1e-15 from itself, which the square root
# would magnify. Saved models depend on this value.
MIN_SQUARED_DISTANCE = 1e-10


def compute_squared_distances(A: Array, B: Array) -> Array:
    """Return the squared Euclidean distances."""
    # Two extra columns let one product add the squared norms, which saves two passes.
    left = np.column_stack([A, np.vecdot(A, A), np.ones(len(A), A.dtype)])
    right = np.column_stack([-2 * B, np.ones(len(B), B.dtype), np.vecdot(B, B)])
    distances = left @ right.T
    return np.maximum(distances, 0, out=distances)


def compute_gaussian_kernel(A: Array, B: Array, gamma: float) -> Array:
    """Return ``exp(-gamma * distance**2)``."""
    kernel = compute_squared_distances(A, B)
    kernel *= -gamma
    return np.exp(kernel, out=kernel)


def compute_matern_kernel(A: Array, B: Array, gamma: float) -> Array:
    """Return the Matern 3/2 kernel, between the Gaussian and the exponential in smoothness."""
    distances = compute_squared_distances(A, B)
    distances *= 3 * gamma
    np.sqrt(distances, out=distances)
    kernel = np.negative(distances)
    np.exp(kernel, out=kernel)
    distances += 1
    return np.multiply(kernel, distances, out=kernel)


def compute_exponential_kernel(A: Array, B: Array) -> Array:
    """Return ``exp(-distance)``, which is rough at short range, so one width suits most data."""
    kernel = compute_squared_distances(A, B)
    np.maximum(kernel, MIN_SQUARED_DISTANCE, out=kernel)
    np.sqrt(kernel, out=kernel)
    np.negative(kernel, out=kernel)
    return np.exp(kernel, out=kernel)


def compute_unit_distance_scale(X: Array) -> float:
    """Return the factor that makes the mean squared distance between two rows of ``X`` 1."""
    return float(1 / np.sqrt(2 * X.var(axis=0).sum() + 1e-12))
