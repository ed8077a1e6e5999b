"""Learn a linear map under which rows of the same class are close together."""

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.kernels import compute_squared_distances, compute_unit_distance_scale

# A scatter matrix needs all pairwise distances, so its cost is quadratic in this number.
MAX_METRIC_ROWS = 1000
# Few neighbours keep a scatter matrix local.
SCATTER_NEIGHBOR_COUNT = 3
# Pseudo-labels cover every row, so a row has more neighbours of its class nearby.
PSEUDO_LABEL_NEIGHBOR_COUNT = 5
# Added to the diagonal of a scatter matrix (mean variance 1) to keep it well conditioned.
SCATTER_REGULARIZATION = 0.01
# The same for the within-class scatter of pseudo-labels, which is inverted without a prior.
WITHIN_CLASS_REGULARIZATION = 0.03
# The prior covariance is the square root of the unsupervised scatter, so it whitens only partly.
PRIOR_FACTOR_EXPONENT = 0.25
# The prior weighs as much as this many labels per feature: a wider scatter needs more labels.
PRIOR_LABELS_PER_FEATURE = 2
# The neighbours depend on the metric, so they are searched again after it is updated.
METRIC_ITERATION_COUNT = 2
# Keeps negative powers of a singular matrix finite.
MIN_EIGENVALUE = 1e-6


def compute_neighbor_scatter(
    X: Array, search_points: Array, is_allowed: Array, neighbor_count: int
) -> Array:
    """Return the scatter matrix of the differences in ``X`` between neighbouring rows.

    Neighbours are searched in ``search_points``, among the pairs in the (rows, rows) mask
    ``is_allowed``. The result has a mean variance of 1, or is zero if no pair is allowed.
    """
    distances = compute_squared_distances(search_points, search_points)
    np.copyto(distances, np.inf, where=~is_allowed)
    np.fill_diagonal(distances, np.inf)
    rows, blocks = np.arange(len(X)), []
    # For so few neighbours, repeated minima are faster than a partition.
    for _ in range(neighbor_count):
        nearest = distances.argmin(axis=1)
        blocks.append((X - X[nearest])[np.isfinite(distances[rows, nearest])])
        distances[rows, nearest] = np.inf
    differences = np.vstack(blocks)
    scatter = differences.T @ differences
    return scatter / (np.trace(scatter) / X.shape[1] + 1e-30)


def compute_matrix_power(scatter: Array, exponent: float) -> Array:
    """Return a factor ``F`` such that ``F @ F.T`` is ``scatter`` to the power ``2 * exponent``."""
    eigenvalues, eigenvectors = np.linalg.eigh(scatter)
    return eigenvectors * np.maximum(eigenvalues, MIN_EIGENVALUE) ** exponent


def learn_metric_from_labels(X: Array, y: Array) -> Array:
    """Return a (features, features) map that whitens differences between same-class neighbours.

    ``y`` labels the first rows of ``X``. With few labels, the scatter is shrunk towards a prior
    estimated from all neighbours, which mostly share a class.
    """
    feature_count = X.shape[1]
    sample = X[-MAX_METRIC_ROWS:]
    local_scatter = compute_neighbor_scatter(sample, sample, np.array(True), SCATTER_NEIGHBOR_COUNT)
    local_scatter = local_scatter + SCATTER_REGULARIZATION * np.eye(feature_count)
    prior_factor = compute_matrix_power(local_scatter, PRIOR_FACTOR_EXPONENT)
    prior = prior_factor @ prior_factor.T / np.mean(np.sum(prior_factor**2, axis=1))

    y = y[:MAX_METRIC_ROWS]
    X_labelled = X[: len(y)]
    is_same_class = y[:, None] == y
    # Only a label whose class has a second label contributes to the scatter.
    paired_count = np.sum(np.bincount(y)[y] > 1)
    label_weight = paired_count / (paired_count + PRIOR_LABELS_PER_FEATURE * feature_count)
    mapping = compute_matrix_power(prior, -0.5)
    for _ in range(METRIC_ITERATION_COUNT):
        scatter = compute_neighbor_scatter(
            X_labelled, X_labelled @ mapping, is_same_class, SCATTER_NEIGHBOR_COUNT
        )
        mapping = compute_matrix_power(label_weight * scatter + (1 - label_weight) * prior, -0.5)
    return mapping * compute_unit_distance_scale(X @ mapping)


def learn_metric_from_pseudo_labels(X: Array, mapping: Array, pseudo_labels: Array) -> Array:
    """Refine ``mapping``: contract differences within a class and expand those between classes."""
    sample = X[-MAX_METRIC_ROWS:]
    labels = pseudo_labels[-MAX_METRIC_ROWS:]
    is_same_class = labels[:, None] == labels
    identity = np.eye(X.shape[1])
    within_scatter = compute_neighbor_scatter(
        sample, sample @ mapping, is_same_class, PSEUDO_LABEL_NEIGHBOR_COUNT
    )
    whitening = compute_matrix_power(within_scatter + WITHIN_CLASS_REGULARIZATION * identity, -0.5)
    whitened = sample @ whitening
    between_scatter = compute_neighbor_scatter(
        whitened, whitened, ~is_same_class, SCATTER_NEIGHBOR_COUNT
    )
    expansion = compute_matrix_power(between_scatter + SCATTER_REGULARIZATION * identity, 0.5)
    mapping = whitening @ expansion
    return mapping * compute_unit_distance_scale(X @ mapping)
