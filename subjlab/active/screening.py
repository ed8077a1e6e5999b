"""Find the most uncertain rows of a pool that is too large for the graph."""

import numpy as np
import pandas as pd

from subjlab.active.kernel_ridge import MAX_LANDMARKS, KernelRidge
from subjlab.active.uncertainty import compute_margin_uncertainty
from subjlab.core.arrays import Array, select_top_indices
from subjlab.core.features import RangeScaler
from subjlab.core.kernels import compute_unit_distance_scale
from subjlab.core.parallel import map_in_threads

# In a large pool, this many of the most uncertain rows join the random sample, which could
# otherwise miss a rare class.
SCREENED_ROW_COUNT = 400
# Rows per screening task, which bounds each thread's memory.
SCREENING_BLOCK_SIZE = 5000
# The (gamma, penalty) of the screening model, fixed to avoid a grid search.
SCREENING_HYPERPARAMETERS = (4.0, 0.1)
# Above this many rows, a coarse model first selects this many for the screening model.
SHORTLIST_ROW_COUNT = 20_000
# The coarse model's cost per row is proportional to its landmarks. Every class gets one.
MIN_COARSE_LANDMARK_COUNT = 32
# So few landmarks need a wider kernel to span the pool.
COARSE_HYPERPARAMETERS = (1.0, 0.1)


def screen_rows(
    X: Array, scaler: RangeScaler, labelled_indices: Array, y: Array, unlabelled_indices: Array
) -> Array:
    """Return ``SCREENED_ROW_COUNT`` of ``unlabelled_indices``, uncertain under a kernel ridge."""
    # Classes alternate, so that the first landmarks include the rare ones.
    order = np.argsort(pd.Series(y).groupby(y).cumcount().to_numpy(), kind="stable")[:MAX_LANDMARKS]
    points = scaler.transform(X[labelled_indices[order]])
    distance_scale = compute_unit_distance_scale(points)
    points *= distance_scale
    one_hot = np.eye(y.max() + 1)[y[order]]

    def select_uncertain_rows(ridge: KernelRidge, row_indices: Array, count: int) -> Array:
        def compute_block_uncertainty(block: Array) -> Array:
            rows = scaler.transform(X.take(block, axis=0), np.float32)
            rows *= distance_scale
            return compute_margin_uncertainty(ridge.predict_scores(rows))

        offsets = range(SCREENING_BLOCK_SIZE, len(row_indices), SCREENING_BLOCK_SIZE)
        blocks = map_in_threads(compute_block_uncertainty, np.split(row_indices, offsets))
        return row_indices[select_top_indices(np.concatenate(blocks), count)]

    if len(unlabelled_indices) > SHORTLIST_ROW_COUNT:
        landmark_count = max(MIN_COARSE_LANDMARK_COUNT, one_hot.shape[1])
        coarse = KernelRidge.fit(points, one_hot, COARSE_HYPERPARAMETERS, landmark_count)
        unlabelled_indices = select_uncertain_rows(coarse, unlabelled_indices, SHORTLIST_ROW_COUNT)
    ridge = KernelRidge.fit(points, one_hot, SCREENING_HYPERPARAMETERS)
    return select_uncertain_rows(ridge, unlabelled_indices, SCREENED_ROW_COUNT)
