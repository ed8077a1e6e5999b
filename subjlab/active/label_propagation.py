"""The pool's nearest-neighbour graph, and label propagation over it."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn.neighbors import NearestNeighbors

from subjlab.core.arrays import Array

# Few edges per node keep the graph local, and each propagation step cheap.
NEIGHBOR_COUNT = 7
# A node's farthest neighbour has the weight exp(-EDGE_WEIGHT_DECAY), whatever the local density.
EDGE_WEIGHT_DECAY = 3
# The weight of an edge that only one endpoint selects. It is small, so mutual edges dominate, and
# positive, so no node is isolated.
ONE_WAY_EDGE_WEIGHT = 0.1
# Bounds the cost, and the number of edges across which a label propagates.
PROPAGATION_STEP_COUNT = 40
# The fraction of a node's scores that comes from its neighbours at each step.
PROPAGATION_ALPHA = 0.95
# Steps between two calls of sharpen_scores. It divides PROPAGATION_STEP_COUNT, so the final scores
# are normalized.
SHARPENING_INTERVAL = 5
# Scores are divided by their class's mean to this power, so large classes do not absorb small ones.
CLASS_BALANCE_EXPONENT = 0.2
# The same correction for the harmonic solution.
HARMONIC_BALANCE_EXPONENT = 0.5
# Keeps the harmonic system non-singular when a connected component has no label.
HARMONIC_DAMPING = 1e-6
# The weight of the initial scores in that system. They decide only components without a label.
HARMONIC_PRIOR_WEIGHT = 1e-7
# The harmonic restart is used only if it reduces the cut below this ratio: a clear improvement.
MAX_RESTART_CUT_RATIO = 0.5


def build_neighbor_weights(points: Array, queries: Array | None = None) -> sparse.csr_array:
    """Return (queries, points) weights that decay with distance, on each query's nearest points.

    Without ``queries``, each point is a query and is excluded from its own neighbours.
    """
    available_count = len(points) - 1 if queries is None else len(points)
    neighbor_count = min(NEIGHBOR_COUNT, available_count)
    search = NearestNeighbors(n_neighbors=neighbor_count, algorithm="brute").fit(points)
    distances, indices = search.kneighbors(queries)
    relative_distances = distances / (distances[:, -1:] + 1e-6)
    weights = np.exp(-EDGE_WEIGHT_DECAY * relative_distances**2).astype(np.float32)
    row_offsets = np.arange(len(indices) + 1) * neighbor_count
    shape = (len(indices), len(points))
    return sparse.csr_array((weights.ravel(), indices.ravel(), row_offsets), shape)


def normalize_rows(weights: sparse.csr_array) -> sparse.csr_array:
    """Scale each row to sum to 1."""
    return sparse.csr_array(weights / weights.sum(axis=1)[:, None])


def build_transition_matrix(points: Array) -> sparse.csr_array:
    """Return the transition matrix of a random walk that prefers mutual nearest neighbours."""
    weights = build_neighbor_weights(points)
    mutual_weights = weights.minimum(weights.T)
    return normalize_rows(mutual_weights + ONE_WAY_EDGE_WEIGHT * (weights + weights.T))


def sharpen_scores(scores: Array) -> Array:
    """Raise (nodes, classes) scores to a power above 1, balance the classes, and normalize.

    Sharper scores move the class boundaries to the low-density regions between clusters.
    """
    # The exponent is 1 + 1/8 + 1/32. Square roots are fast, and identical on every processor.
    eighth_root = np.sqrt(np.sqrt(np.sqrt(scores)))
    sharpened = scores * eighth_root * np.sqrt(np.sqrt(eighth_root))
    class_means = scores.mean(axis=0, dtype=float) + 1e-9
    sharpened /= (class_means**CLASS_BALANCE_EXPONENT).astype(np.float32)
    return sharpened / sharpened.sum(axis=1, keepdims=True)


def propagate_labels(
    transitions: sparse.csr_array, initial_scores: Array, labelled_indices: Array, one_hot: Array
) -> Array:
    """Propagate (nodes, classes) scores, clamping the rows ``labelled_indices`` to ``one_hot``."""
    scores = initial_scores.astype(np.float32)
    damped_transitions = transitions * np.float32(PROPAGATION_ALPHA)
    source_term = scores * np.float32(1 - PROPAGATION_ALPHA)
    for step in range(1, PROPAGATION_STEP_COUNT + 1):
        scores[labelled_indices] = one_hot
        scores = damped_transitions @ scores
        scores += source_term
        if step % SHARPENING_INTERVAL == 0:
            scores = sharpen_scores(scores)
    scores[labelled_indices] = one_hot
    return scores.astype(float)


def compute_normalized_cut(transitions: sparse.csr_array, scores: Array) -> float:
    """Return the fraction of each predicted class's edge weight that leaves it, summed."""
    membership = np.eye(scores.shape[1])[scores.argmax(axis=1)]
    internal_weights = np.sum(membership * (transitions @ membership), axis=0)
    return float(np.sum(1 - internal_weights / (membership.sum(axis=0) + 1e-9)))


def propagate_with_harmonic_restart(
    transitions: sparse.csr_array, initial_scores: Array, labelled_indices: Array, one_hot: Array
) -> Array:
    """Run ``propagate_labels``, restarting from the harmonic solution if its cut is much smaller.

    In few dimensions a cluster can be longer than ``PROPAGATION_STEP_COUNT`` edges. The harmonic
    solution has no such limit, and its sparse factorization is cheap only in few dimensions.
    """
    continuation = np.full(len(initial_scores), 1 - HARMONIC_DAMPING)
    continuation[labelled_indices] = 0
    source_term = HARMONIC_PRIOR_WEIGHT * initial_scores
    source_term[labelled_indices] = one_hot
    absorbing_transitions = sparse.diags_array(continuation) @ transitions.astype(float)
    system = sparse.csc_array(sparse.eye_array(len(initial_scores)) - absorbing_transitions)
    harmonic_scores = np.maximum(splu(system).solve(source_term), 1e-30)
    harmonic_scores /= harmonic_scores.mean(axis=0) ** HARMONIC_BALANCE_EXPONENT
    default_scores, restarted_scores = (
        propagate_labels(transitions, start / start.sum(axis=1)[:, None], labelled_indices, one_hot)
        for start in (initial_scores, harmonic_scores)
    )
    max_cut = MAX_RESTART_CUT_RATIO * compute_normalized_cut(transitions, default_scores)
    if compute_normalized_cut(transitions, restarted_scores) < max_cut:
        return restarted_scores
    return default_scores
