"""Kernel landmarks that lie among the training rows without being any of them."""

import numpy as np

from subjlab.core.arrays import Array, round_for_ties
from subjlab.core.kernels import compute_squared_distances

# Each landmark mixes one row from each of this many groups.
MIXTURE_SIZE = 4
# The weights vary by up to this factor, so that landmarks with the same rows differ. No row of a
# full mixture then has over two thirds of the weight.
MAX_WEIGHT_RATIO = 6
# Bounds the search for neighbors.
MAX_CANDIDATE_ROWS = 4000


def make_landmarks(X: Array, groups: Array, landmark_count: int) -> Array:
    """Return weighted means of neighboring rows from different groups. ``X`` must be shuffled.

    A saved model contains its landmarks, so they must not disclose an item's features. The rows
    of one group can be near copies, so no two rows of a mixture share a group.
    """
    X, groups = X[:MAX_CANDIDATE_ROWS], groups[:MAX_CANDIDATE_ROWS]
    distances = round_for_ties(compute_squared_distances(X[:landmark_count], X))
    members = []
    for _ in range(min(MIXTURE_SIZE, len(np.unique(groups)))):
        nearest = distances.argmin(axis=1)
        members.append(np.resize(nearest, landmark_count))
        distances[groups[nearest, None] == groups] = np.inf
    rng = np.random.default_rng(0)
    weights = rng.uniform(1, MAX_WEIGHT_RATIO, (len(members), landmark_count, 1))
    return np.sum(weights / weights.sum(axis=0) * X[np.array(members)], axis=0)
