"""Votes as a sparse matrix, whose size follows the ratings rather than raters times classes."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from subjlab.core.arrays import Array
from subjlab.core.votes import QuestionVotes

# Keeps logarithms and ratios finite.
MIN_PROBABILITY = 1e-300


class CellVotes(NamedTuple):
    """A (rows, cells) matrix of votes. A *cell* is a pair of rater and answer that occurs.

    ``gold_classes`` holds each row's true class, or -1.
    """

    matrix: sparse.csr_array
    keys: Array
    class_count: int
    gold_classes: Array

    @classmethod
    def from_votes(cls, votes: QuestionVotes, row_indices: Array, row_count: int) -> CellVotes:
        """Add vote i, with its weight, to the row ``row_indices[i]``."""
        class_count = votes.vote_fractions.shape[1]
        vote_indices, answers = np.nonzero(votes.vote_fractions)
        keys = votes.rater_indices[vote_indices] * class_count + answers
        columns, keys = pd.factorize(keys, sort=True)
        keys = keys if len(keys) else np.zeros(1, int)  # A cell without a count leaves the priors.
        weights = votes.vote_fractions[vote_indices, answers] * votes.weights[vote_indices]
        coordinates = row_indices[vote_indices], columns
        gold_classes = np.full(row_count, -1)
        gold_classes[row_indices] = votes.gold_classes[votes.item_indices]
        return cls(
            sparse.csr_array((weights, coordinates), (row_count, len(keys))),
            keys,
            class_count,
            gold_classes,
        )

    @property
    def cells(self) -> tuple[Array, Array]:
        """Each cell's rater and answer."""
        return np.divmod(self.keys, self.class_count)

    def select_rows(self, rows: Array) -> CellVotes:
        """Return the ``rows``, with the same cells."""
        return self._replace(matrix=self.matrix[rows], gold_classes=self.gold_classes[rows])


def impose_gold(probabilities: Array, gold_classes: Array) -> Array:
    """Return (rows, classes) ``probabilities`` with each known class certain. It works in place."""
    rows = np.flatnonzero(gold_classes >= 0)
    probabilities[rows] = MIN_PROBABILITY
    probabilities[rows, gold_classes[rows]] = 1
    return probabilities
