"""The E-step of the ordinal consensus, on all items or on a rotating batch of them."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from subjlab.core.arrays import Array, compute_softmax

# A batch has at least this many items, and on average this many ratings in each cell. Smaller ones
# would add noise to the raters' effects and save little time.
MIN_BATCH_ITEM_COUNT, MIN_BATCH_RATINGS_PER_CELL = 2000, 15
# The last iterations use all items, which removes the batches' noise.
FULL_ITERATION_COUNT = 3


class ItemBatch(NamedTuple):
    """Some items' ratings, by *cell*: a distinct pair of rater and score.

    Attributes
    ----------
    weights : sparse array of shape (items, cells)
        The weight of each vote.
    averaging : sparse array of shape (cells, items)
        Takes the mean over each cell's ratings.
    is_observed : ndarray of shape (cells, 1)
        Whether the batch has a rating in the cell.
    """

    weights: sparse.csr_array
    averaging: sparse.csc_array
    is_observed: Array

    @classmethod
    def from_ratings(cls, counts: sparse.csr_array, weights: sparse.csr_array) -> ItemBatch:
        """Return the batch with these (items, cells) numbers and total weights of ratings."""
        totals = np.bincount(counts.indices, counts.data, counts.shape[1])
        entries = counts.data / totals[counts.indices], counts.indices, counts.indptr
        return cls(weights, sparse.csc_array(entries, counts.shape[::-1]), totals[:, None] > 0)

    def compute_posterior(self, log_likelihood: Array, log_prior: Array) -> Array:
        """Return the (items, grid points) posterior, given the (cells, grid points) likelihood."""
        logits = self.weights @ log_likelihood
        logits += log_prior
        return compute_softmax(logits)


def schedule_batches(
    items: Array, cells: Array, vote_weights: Array, iteration_count: int
) -> list[ItemBatch]:
    """Return each iteration's items, as in stochastic EM. The first and last have all of them."""
    counts = sparse.csr_array((np.ones(len(cells)), (items, cells)))
    weights = sparse.csr_array((vote_weights, (items, cells)))
    item_count, cell_count = counts.shape
    whole = ItemBatch.from_ratings(counts, weights)
    batched_count = iteration_count - 1 - FULL_ITERATION_COUNT
    batch_count = min(
        item_count // MIN_BATCH_ITEM_COUNT,
        len(cells) // (MIN_BATCH_RATINGS_PER_CELL * cell_count),
        batched_count,
    )
    if batch_count < 2:
        return [whole] * iteration_count
    # The items' order may follow their raters or their scores.
    order = np.random.default_rng(0).permutation(item_count)
    batches = [
        ItemBatch.from_ratings(counts[rows], weights[rows])
        for rows in np.array_split(order, batch_count)
    ]
    rotation = [batches[index % batch_count] for index in range(batched_count)]
    return [whole, *rotation, *[whole] * FULL_ITERATION_COUNT]
