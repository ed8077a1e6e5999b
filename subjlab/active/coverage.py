"""Select a batch that jointly covers as much of the pool's uncertainty as possible."""

from math import ceil

import numpy as np
import pandas as pd
from scipy import sparse

from subjlab.active.pool_classifier import MAX_UNLABELLED_ROWS, sample_working_rows
from subjlab.active.pool_model import PoolModel, is_embedding
from subjlab.active.screening import SCREENED_ROW_COUNT, screen_rows
from subjlab.active.tables import hash_rows
from subjlab.active.uncertainty import compute_margin_uncertainty
from subjlab.core.arrays import Array, make_row_slices, select_top_indices
from subjlab.core.features import RangeScaler
from subjlab.core.kernels import (
    compute_gaussian_kernel,
    compute_squared_distances,
    compute_unit_distance_scale,
)
from subjlab.core.parallel import limit_blas_threads, map_in_threads

# Bounds the (candidates, nodes) similarity matrix, whose height grows with the batch size.
MAX_COVERAGE_BATCH_SIZE = 1000
# Gains recomputed per matrix product in the lazy greedy search, to amortize the call overhead.
LAZY_UPDATE_COUNT = 16
# Random walks are truncated at this length. Each step costs one sparse matrix product.
WALK_STEP_COUNT = 16
# The walks to this many candidates are one task, whose array stays in the CPU cache.
WALK_BLOCK_SIZE = 40
# Coverage is computed only for base count + multiple * batch_size candidates. The graph needs
# fewer than the kernel, because its candidates are local maxima and so already diverse.
GRAPH_CANDIDATE_BASE_COUNT = 120
GRAPH_CANDIDATE_MULTIPLE = 3
KERNEL_CANDIDATE_BASE_COUNT = 800
KERNEL_CANDIDATE_MULTIPLE = 2
# The kernel is exp(-MEDIAN_KERNEL_DECAY), about 0.5, at the median distance to the nearest label.
MEDIAN_KERNEL_DECAY = 0.75
# Small, so that existing coverage only breaks ties between candidates of equal uncertainty.
COVERAGE_TIE_WEIGHT = 1e-3
# Uncertainty is raised to 1 plus this multiple of the experts' share. Where they predict, classes
# are not clusters, so the rows at the boundary matter more than those that cover many others.
EXPERT_FOCUS_EXPONENT = 4
# A node is in an unlabelled cluster if its squared distance to every label exceeds this fraction of
# the mean between rows, and this multiple of that to its third neighbour. Within one continuous
# class of more than a few dimensions, the multiple stays far lower.
MIN_CLUSTER_SQUARED_DISTANCE = 0.3
MIN_CLUSTER_SEPARATION = 50
CLUSTER_NEIGHBOR_RANK = 3
# Those neighbours are searched among this many nodes, for speed.
MAX_CLUSTER_ANCHORS = 300
# Such a node's minimum uncertainty. One label per cluster then outweighs most boundary rows.
UNLABELLED_CLUSTER_UNCERTAINTY = 0.5
# Rows are near-copies within this fraction of the mean squared distance between rows: about a
# fourteenth of the typical distance, where a second label adds little.
NEAR_COPY_SQUARED_DISTANCE = 5e-3
# A larger batch shrinks that fraction in proportion, since it has to sample a boundary densely.
NEAR_COPY_BATCH_SIZE = 30


def split_duplicate_rows(
    X: Array, labelled_indices: Array, unlabelled_indices: Array
) -> tuple[Array, Array]:
    """Split ``unlabelled_indices`` into distinct rows and duplicates.

    A duplicate equals a labelled row or an earlier unlabelled row.
    """
    return split_duplicate_hashes(hash_rows(X), labelled_indices, unlabelled_indices)


def split_duplicate_hashes(
    hashes: Array, labelled_indices: Array, unlabelled_indices: Array
) -> tuple[Array, Array]:
    """Run ``split_duplicate_rows`` on the hash of each row."""
    hashes = hashes[np.r_[labelled_indices, unlabelled_indices]]
    is_duplicate = pd.Index(hashes).duplicated()[len(labelled_indices) :]
    return unlabelled_indices[~is_duplicate], unlabelled_indices[is_duplicate]


@limit_blas_threads()
def select_coverage_batch(
    X: Array,
    codes: Array,
    unlabelled_indices: Array,
    batch_size: int,
    uncertainty: Array | None,
    random_state: int | None,
) -> Array:
    """Select ``batch_size`` of the sorted ``unlabelled_indices`` by the coverage strategy.

    ``codes`` holds each row's class, or -1. ``uncertainty`` follows ``unlabelled_indices``. If it
    is None, ``PoolModel`` supplies it, or it is uniform when there are fewer than two classes.
    """
    labelled_indices, sample_indices = sample_working_rows(
        np.flatnonzero(codes >= 0), unlabelled_indices, random_state
    )
    scaler = RangeScaler.fit(X[np.r_[labelled_indices, sample_indices]])
    y = codes[labelled_indices]
    class_count = codes.max() + 1
    uses_pool_model = uncertainty is None and class_count > 1

    if len(unlabelled_indices) > len(sample_indices):
        screened = unlabelled_indices[:0]
        if uses_pool_model:
            screened = screen_rows(X, scaler, labelled_indices, y, unlabelled_indices)
        elif uncertainty is not None:
            screened = unlabelled_indices[select_top_indices(uncertainty, SCREENED_ROW_COUNT)]
        sample_indices = pd.unique(np.r_[screened, sample_indices])[:MAX_UNLABELLED_ROWS]

    row_indices = np.r_[labelled_indices, sample_indices]
    if uses_pool_model:
        nodes = scaler.transform(X[row_indices])
        model = PoolModel.fit(nodes, y, class_count, is_embedding(X[row_indices]))
        node_uncertainty = compute_node_uncertainty(model, nodes, len(y))
        transitions = model.propagator.transitions
        batch = select_by_graph_coverage(nodes, transitions, node_uncertainty, len(y), batch_size)
    else:
        nodes = scaler.transform_with_jitter(X[row_indices])
        node_uncertainty = np.ones(len(row_indices))
        if uncertainty is not None:
            pool_indices = np.searchsorted(unlabelled_indices, sample_indices)
            node_uncertainty[len(y) :] = uncertainty[pool_indices]
        batch = select_by_kernel_coverage(nodes, node_uncertainty, len(y), batch_size)
    return row_indices[batch]


def compute_node_uncertainty(model: PoolModel, nodes: Array, labelled_count: int) -> Array:
    """Return the weight with which a batch should cover each node of ``model``."""
    expert_share = 1 - model.weights["graph"] - model.weights["kernel"]
    uncertainty = compute_margin_uncertainty(model.node_probabilities).clip(0)
    uncertainty **= 1 + EXPERT_FOCUS_EXPONENT * expert_share
    # Every model can extrapolate confidently into a cluster that has no label.
    indices = find_unlabelled_cluster_nodes(nodes, labelled_count)
    uncertainty[indices] = np.maximum(uncertainty[indices], UNLABELLED_CLUSTER_UNCERTAINTY)
    return uncertainty


def compute_nearest_distances(points: Array, anchors: Array, rank: int = 0) -> Array:
    """Return each point's squared distance to the anchor of 0-based ``rank`` in nearness."""
    nearest = []
    for rows in make_row_slices(len(points), len(anchors)):
        distances = compute_squared_distances(points[rows], anchors)
        nearest.append(np.partition(distances, rank)[:, rank] if rank else distances.min(axis=1))
    return np.concatenate(nearest)


def find_unlabelled_cluster_nodes(nodes: Array, labelled_count: int) -> Array:
    """Return the nodes that are far from every label, and far nearer to other such nodes."""
    label_distances = compute_nearest_distances(nodes, nodes[:labelled_count])
    min_distance = MIN_CLUSTER_SQUARED_DISTANCE / compute_unit_distance_scale(nodes) ** 2
    indices = np.flatnonzero(label_distances > min_distance)
    if len(indices) <= CLUSTER_NEIGHBOR_RANK:
        return indices[:0]
    anchors = nodes[indices[:MAX_CLUSTER_ANCHORS]]
    neighbor_distances = compute_nearest_distances(nodes[indices], anchors, CLUSTER_NEIGHBOR_RANK)
    return indices[label_distances[indices] > MIN_CLUSTER_SEPARATION * neighbor_distances]


def compute_near_copy_radius(nodes: Array, batch_size: int) -> float:
    """Return the squared distance within which two of ``nodes`` are near-copies."""
    shrinkage = min(NEAR_COPY_BATCH_SIZE / batch_size, 1)
    return NEAR_COPY_SQUARED_DISTANCE * shrinkage / compute_unit_distance_scale(nodes) ** 2


def center_among_near_copies(nodes: Array, batch: Array) -> Array:
    """Replace each node of ``batch`` with the most central of the near-copies nearest to it."""
    distances = compute_squared_distances(nodes, nodes[batch])
    owners = distances.argmin(axis=1)
    owners[distances.min(axis=1) > compute_near_copy_radius(nodes, len(batch))] = -1
    owners[batch] = np.arange(len(batch))
    centers = []
    for owner in range(len(batch)):
        members = np.flatnonzero(owners == owner)
        offsets = nodes[members] - nodes[members].mean(axis=0)
        centers.append(members[select_top_indices(-np.sum(offsets**2, axis=1), 1)[0]])
    return np.array(centers)


def select_distinct_candidates(
    nodes: Array, scores: Array, candidate_count: int, batch_size: int
) -> Array:
    """Return up to ``candidate_count`` nodes by descending score, without near-copies.

    Near-copies of a candidate are appended only if the batch could not be filled without them.
    """
    radius = compute_near_copy_radius(nodes, batch_size)
    ranking = select_top_indices(scores, len(scores))
    candidates = ranking[:0]
    for start in range(0, len(ranking), candidate_count):
        block = ranking[start : start + candidate_count]
        block = block[(compute_squared_distances(nodes[block], nodes[candidates]) > radius).all(1)]
        is_near = np.triu(compute_squared_distances(nodes[block], nodes[block]) <= radius, 1)
        is_kept = np.ones(len(block), bool)
        for index in np.flatnonzero(is_near.any(axis=1)):
            if is_kept[index]:
                is_kept &= ~is_near[index]
        candidates = np.r_[candidates, block[is_kept]]
        if len(candidates) >= candidate_count:
            return candidates[:candidate_count]
    return pd.unique(np.r_[candidates, ranking])[: max(len(candidates), batch_size)]


def maximize_coverage_greedily(
    similarity: Array, coverage: Array, uncertainty: Array, batch_size: int
) -> Array:
    """Select rows of ``similarity`` (candidates, nodes) by their gain in covered uncertainty.

    ``coverage`` is each node's similarity to the rows already labelled. Gains only decrease as the
    batch grows, so each step recomputes only the highest (lazy greedy selection).
    """
    gains = np.maximum(similarity - coverage, 0) @ uncertainty
    selected = np.empty(min(batch_size, len(similarity)), int)
    for step in range(len(selected)):
        is_current = np.zeros(len(similarity), bool)
        top_indices = select_top_indices(gains, LAZY_UPDATE_COUNT)
        while not is_current[top_indices[0]]:
            updated = top_indices[gains[top_indices] >= 0]
            gains[updated] = np.maximum(similarity[updated] - coverage, 0) @ uncertainty
            is_current[updated] = True
            top_indices = select_top_indices(gains, LAZY_UPDATE_COUNT)
        best_index = top_indices[0]
        selected[step] = best_index
        gains[best_index] = -1  # A negative gain marks a selected row.
        coverage = np.maximum(coverage, similarity[best_index])
    return selected


def select_by_graph_coverage(
    nodes: Array,
    transitions: sparse.csr_array,
    uncertainty: Array,
    labelled_count: int,
    batch_size: int,
) -> Array:
    """Select the nodes that greedily maximize the uncertainty-weighted hitting probability.

    The first ``labelled_count`` nodes are labelled, and absorb the random walks.
    """
    node_count = len(uncertainty)
    uncertainty = np.where(np.arange(node_count) < labelled_count, 0, uncertainty)
    reverse_transitions = transitions.T.tocsr()
    visits = uncertainty
    for _ in range(WALK_STEP_COUNT):
        visits = uncertainty + reverse_transitions @ visits
        visits[:labelled_count] = 0
    # Expected visits are cheap to compute for all nodes, and their local maxima are diverse.
    adjacency = transitions > 0
    max_neighbor_visits = adjacency.multiply(visits).max(axis=1).toarray()
    peak_scores = visits * (visits / (np.maximum(max_neighbor_visits, visits) + 1e-12)) ** 2
    candidate_count = GRAPH_CANDIDATE_BASE_COUNT + GRAPH_CANDIDATE_MULTIPLE * batch_size
    candidates = labelled_count + select_distinct_candidates(
        nodes[labelled_count:], peak_scores[labelled_count:], candidate_count, batch_size
    )

    def compute_hitting_probabilities(targets: Array) -> Array:
        columns = np.arange(len(targets))
        probabilities = np.zeros((node_count, len(targets)), np.float32)
        probabilities[targets, columns] = 1
        for _ in range(WALK_STEP_COUNT):
            probabilities = transitions @ probabilities
            probabilities[:labelled_count] = 0
            probabilities[targets, columns] = 1
        return np.ascontiguousarray(probabilities.T)

    blocks = np.array_split(candidates, ceil(len(candidates) / WALK_BLOCK_SIZE))
    similarity = np.vstack(map_in_threads(compute_hitting_probabilities, blocks))
    batch = maximize_coverage_greedily(similarity, np.zeros(node_count), uncertainty, batch_size)
    return candidates[batch]


def select_by_kernel_coverage(
    nodes: Array, uncertainty: Array, labelled_count: int, batch_size: int
) -> Array:
    """Select nodes by uncertainty herding (Bae et al. 2024).

    The first ``labelled_count`` nodes are labelled. The kernel narrows as they become denser.
    """
    pool, uncertainty = nodes[labelled_count:], uncertainty[labelled_count:]
    # Without labels, the first batch_size nodes (a random sample) set the kernel width.
    anchors = nodes[: labelled_count or batch_size]
    anchor_distances = compute_nearest_distances(pool, anchors)
    gamma = MEDIAN_KERNEL_DECAY / (np.median(anchor_distances) + 1e-12)
    coverage = np.exp(-gamma * anchor_distances) if labelled_count else np.zeros(len(pool))
    candidate_count = KERNEL_CANDIDATE_BASE_COUNT + KERNEL_CANDIDATE_MULTIPLE * batch_size
    candidates = select_distinct_candidates(
        pool, uncertainty - COVERAGE_TIE_WEIGHT * coverage, candidate_count, batch_size
    )
    similarity = compute_gaussian_kernel(pool[candidates], pool, gamma)
    batch = maximize_coverage_greedily(similarity, coverage, uncertainty, batch_size)
    if not labelled_count and not np.ptp(uncertainty):
        # Nothing ranked the candidates, so each is an arbitrary one of its near-copies.
        return center_among_near_copies(pool, candidates[batch])
    return labelled_count + candidates[batch]
