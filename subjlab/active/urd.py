"""Uncertainty, representativeness and diversity (He et al. 2014), and the density baseline.

The paper's formulas are reconstructed from its prose; ``docs/methods.md`` gives each choice.
"""

import numpy as np
from scipy import linalg
from sklearn.neighbors import NearestNeighbors

from subjlab.core.arrays import Array, make_row_slices, round_for_ties, select_top_indices
from subjlab.core.kernels import compute_gaussian_kernel
from subjlab.core.validation import validate_number

# The noise variance of the Gaussian process. The paper gives no value.
DEFAULT_NOISE = 0.1
# Exact representativeness needs an (n, n) matrix, so larger pools use the local approximation.
MAX_EXACT_ROWS = 2500
# The approximation solves one linear system per row, so only the most uncertain rows get it.
MAX_LOCAL_ROWS = 5000
# The cost of each such system is cubic in the number of neighbours.
LOCAL_NEIGHBOR_COUNT = 32
# Guarantees termination; kernel k-means stops earlier once the clusters are stable.
MAX_KMEANS_ITERATIONS = 100
# Exceeds every squared distance under a Gaussian kernel (at most 2), so members rank first.
NON_MEMBER_PENALTY = 10


class GaussianProcessInformation:
    """Exact representativeness from one Cholesky factorization, downdated as rows are removed.

    A row's representativeness is its Gaussian-process mutual information with the other rows,
    ``log(K_ii * inv(K)_ii) / 2``.

    Parameters
    ----------
    X : ndarray of shape (rows, features)
        The pool.
    gamma : float
        The coefficient of the kernel ``exp(-gamma * squared_distance)``.
    noise : float, default=0.1
        The noise variance, added to the kernel's diagonal.

    Examples
    --------
    >>> X = np.array([[0.0], [0.1], [5.0]])
    >>> GaussianProcessInformation(X, gamma=1).compute_information().round(2).tolist()
    [0.83, 0.83, 0.0]
    """

    def __init__(self, X: Array, gamma: float, noise: float = DEFAULT_NOISE) -> None:
        kernel = compute_gaussian_kernel(X, X, gamma) + noise * np.eye(len(X))
        factor = linalg.cholesky(kernel, lower=True, overwrite_a=True)
        self.inverse_factor = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        self.precision_diagonal = np.einsum("ij,ij->j", self.inverse_factor, self.inverse_factor)
        self.prior_variance = 1 + noise

    def compute_information(self, removed_indices: Array | None = None) -> Array:
        """Return the representativeness of each row that remains in the pool.

        Parameters
        ----------
        removed_indices : ndarray of int, optional
            The rows of ``X`` to exclude from the pool.

        Returns
        -------
        ndarray of shape (remaining rows,)
            The mutual information in nats, in the order of ``X``.
        """
        diagonal = self.precision_diagonal
        if removed_indices is not None and len(removed_indices):
            # The remaining rows' precision matrix is the Schur complement of the removed block.
            precision_rows = self.inverse_factor[:, removed_indices].T @ self.inverse_factor
            solution = np.linalg.solve(precision_rows[:, removed_indices], precision_rows)
            downdate = np.einsum("ij,ij->j", precision_rows, solution)
            diagonal = np.delete(diagonal - downdate, removed_indices)
        return 0.5 * np.log(np.maximum(self.prior_variance * diagonal, 1))


def compute_local_representativeness(
    X: Array,
    gamma: float,
    noise: float = DEFAULT_NOISE,
    neighbor_count: int = LOCAL_NEIGHBOR_COUNT,
    row_indices: Array | None = None,
) -> Array:
    """Approximate representativeness by conditioning each row on its nearest neighbours only.

    Returns one value per element of ``row_indices``, or per row of ``X`` by default.
    """
    # Each row is its own nearest neighbour, at index 0 of its neighbourhood.
    neighborhood_size = min(neighbor_count + 1, len(X))
    search = NearestNeighbors(n_neighbors=neighborhood_size, algorithm="brute").fit(X)
    queries = X if row_indices is None else X[row_indices]
    neighbor_indices = search.kneighbors(queries, return_distance=False)
    identity = np.eye(neighborhood_size)
    precisions = np.empty(len(queries))
    for rows in make_row_slices(len(queries), neighborhood_size**2):
        points = X[neighbor_indices[rows]]
        gram = points @ points.transpose(0, 2, 1)
        squared_norms = np.einsum("ijj->ij", gram)
        kernel = np.exp(-gamma * (squared_norms[:, :, None] + squared_norms[:, None] - 2 * gram))
        precisions[rows] = np.linalg.solve(kernel + noise * identity, identity[:, :1])[:, 0, 0]
    return 0.5 * np.log(np.maximum((1 + noise) * precisions, 1))


def fit_kernel_kmeans(kernel: Array, seed_indices: Array) -> tuple[Array, Array]:
    """Run kernel k-means with the rows ``seed_indices`` as initial centroids.

    Returns each row's cluster (rows,) and its squared distance to each centroid (rows, clusters).
    """
    weights = np.eye(len(kernel))[:, seed_indices]
    clusters = np.full(len(kernel), -1)
    for _ in range(MAX_KMEANS_ITERATIONS):
        inner_products = kernel @ weights
        centroid_norms = np.sum(weights * inner_products, axis=0)
        distances = round_for_ties(np.diag(kernel)[:, None] - 2 * inner_products + centroid_norms)
        previous_clusters, clusters = clusters, distances.argmin(axis=1)
        if (clusters == previous_clusters).all():
            break
        is_member = clusters[:, None] == np.arange(len(seed_indices))
        cluster_sizes = is_member.sum(axis=0)
        # An empty cluster keeps its centroid.
        weights = np.where(cluster_sizes > 0, is_member / np.maximum(cluster_sizes, 1), weights)
    return clusters, distances


def select_diverse_rows(X: Array, gamma: float, batch_size: int) -> Array:
    """Return the member nearest each of ``batch_size`` kernel k-means centroids.

    The centroids are seeded farthest-first from row 0, so the result is deterministic.
    """
    kernel = compute_gaussian_kernel(X, X, gamma)
    seed_indices = [0]
    max_similarity = kernel[0].copy()
    while len(seed_indices) < min(batch_size, len(X)):
        max_similarity[seed_indices] = np.inf
        seed_indices.append(int(select_top_indices(-max_similarity, 1)[0]))
        max_similarity = np.maximum(max_similarity, kernel[seed_indices[-1]])
    clusters, distances = fit_kernel_kmeans(kernel, np.array(seed_indices))
    selected: list[int] = []
    for cluster, centroid_distances in enumerate(distances.T):
        costs = centroid_distances + np.where(clusters == cluster, 0, NON_MEMBER_PENALTY)
        costs[selected] = np.inf
        selected.append(int(costs.argmin()))
    return np.array(selected)


def select_urd_batch(
    X: Array,
    uncertainty: Array,
    representativeness: Array,
    gamma: float,
    batch_size: int,
    beta: float,
    shortlist: int,
) -> Array:
    """Select a batch by the URD rule of He et al. (2014).

    Rows are shortlisted by ``uncertainty**beta * representativeness**(1 - beta)``. The shortlist is
    clustered by kernel k-means, and one row is taken from each cluster.

    Parameters
    ----------
    X : ndarray of shape (rows, features)
        The unlabelled pool.
    uncertainty, representativeness : ndarray of shape (rows,)
        Non-negative scores. Rows with higher scores are preferred.
    gamma : float
        The coefficient of the Gaussian kernel used for clustering.
    batch_size : int
        The number of rows to select.
    beta : float
        The exponent of ``uncertainty``, in [0, 1].
    shortlist : int
        The length of the shortlist, as a multiple of ``batch_size``.

    Returns
    -------
    ndarray of shape (min(batch_size, rows),)
        Row indices into ``X``.

    Examples
    --------
    >>> X = np.array([[0.0], [0.1], [5.0]])
    >>> uncertainty = np.array([0.9, 0.8, 0.5])
    >>> select_urd_batch(X, uncertainty, np.ones(3), 1, batch_size=2, beta=0.9, shortlist=2)
    array([0, 2])
    """
    validate_number(batch_size, "batch_size", minimum=1, integer=True)
    validate_number(beta, "beta", minimum=0, maximum=1)
    validate_number(shortlist, "shortlist", minimum=1, integer=True)
    scores = uncertainty**beta * representativeness ** (1 - beta)
    shortlisted = select_top_indices(scores, shortlist * batch_size)
    return shortlisted[select_diverse_rows(X[shortlisted], gamma, batch_size)]


def select_large_urd_batch(
    X: Array,
    uncertainty: Array,
    gamma: float,
    batch_size: int,
    beta: float,
    shortlist: int,
    noise: float,
) -> Array:
    """Compute representativeness and select a URD batch from a pool of any size.

    Above ``MAX_EXACT_ROWS`` rows, only the most uncertain are considered, with the local
    approximation.
    """
    validate_number(shortlist, "shortlist", minimum=1, integer=True)
    validate_number(noise, "noise", minimum=0, inclusive="neither")
    if len(X) <= MAX_EXACT_ROWS:
        indices = np.arange(len(X))
        representativeness = GaussianProcessInformation(X, gamma, noise).compute_information()
    else:
        indices = select_top_indices(uncertainty, max(MAX_LOCAL_ROWS, shortlist * batch_size))
        representativeness = compute_local_representativeness(X, gamma, noise, row_indices=indices)
    batch = select_urd_batch(
        X[indices], uncertainty[indices], representativeness, gamma, batch_size, beta, shortlist
    )
    return indices[batch]


def compute_density(X: Array) -> Array:
    """Return each row's mean cosine similarity to all rows, mapped from [-1, 1] to [0, 1]."""
    directions = X / (np.linalg.norm(X, axis=1, keepdims=True) + 1e-12)
    return (1 + directions @ directions.mean(axis=0)) / 2
