"""Coefficients of categorical ratings: percent agreement, kappas, Gwet's AC and nominal alpha.

Each is a function of sums over items, so the jackknife needs only each block's sums. Quadratic
weights enter through the moments of the scores, and never as a (classes, classes) matrix.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subjlab.core.arrays import Array, divide_or_nan
from subjlab.core.splits import BLOCK_COUNT
from subjlab.quality.agreement import compute_alpha
from subjlab.quality.coefficient_intervals import Estimate, compute_jackknife_bounds, make_estimate

# Up to this many (item, class) cells per rating, counting in a dense table is faster than sorting.
MAX_DENSE_CELLS_PER_RATING = 4


@dataclass(frozen=True)
class CategoricalRatings:
    """One variable's ratings, sorted by item and then by rater. A rater's retests are one vote.

    Attributes
    ----------
    item_indices, rater_indices, class_indices : ndarray of shape (ratings,)
    is_first_of_vote : ndarray of shape (ratings,)
        False for a retest.
    vote_counts : ndarray of shape (items,)
        Each item's number of votes.
    item_blocks : ndarray of shape (items,)
        Each item's jackknife block.
    class_count : int
        The number of classes on the scale, including those that nobody chose.
    levels : ndarray of shape (classes,) or None
        The classes' scores, scaled from 0 to 1. None if the classes are unordered.
    """

    item_indices: Array
    rater_indices: Array
    class_indices: Array
    is_first_of_vote: Array
    vote_counts: Array
    item_blocks: Array
    class_count: int
    levels: Array | None = None

    @cached_property
    def has_retests(self) -> bool:
        """Whether some vote consists of several ratings."""
        return not self.is_first_of_vote.all()

    @cached_property
    def vote_indices(self) -> Array:
        """Each rating's (item, rater) pair number."""
        return np.cumsum(self.is_first_of_vote) - 1

    @cached_property
    def weights(self) -> Array | None:
        """Each rating's fraction of its rater's vote, or None if every fraction is 1."""
        return 1 / np.bincount(self.vote_indices)[self.vote_indices] if self.has_retests else None

    @cached_property
    def vote_items(self) -> Array:
        """Each vote's item index."""
        return self.item_indices[self.is_first_of_vote] if self.has_retests else self.item_indices

    @cached_property
    def block_class_keys(self) -> Array:
        """Each rating's flat index in a (blocks, classes) table."""
        return (self.item_blocks * self.class_count)[self.item_indices] + self.class_indices

    @cached_property
    def is_shared(self) -> Array:
        """Whether each item has at least two votes."""
        return self.vote_counts > 1

    @cached_property
    def squared_votes(self) -> Array:
        """Each item's sum of squared vote fractions: ``vote_counts`` unless retests differ."""
        if not self.has_retests:
            return self.vote_counts
        squares = self._sum_squared_class_totals(self.vote_indices, len(self.vote_items))
        return self.sum_by_item(squares)

    @cached_property
    def squared_totals(self) -> Array:
        """Each item's sum over classes of the squared number of votes."""
        return self._sum_squared_class_totals(self.item_indices, len(self.item_blocks))

    def _sum_squared_class_totals(self, codes: Array, code_count: int) -> Array:
        keys = codes * np.int64(self.class_count) + self.class_indices
        cell_count = code_count * self.class_count
        if cell_count <= MAX_DENSE_CELLS_PER_RATING * len(keys):
            table = np.bincount(keys, self.weights, cell_count).reshape(code_count, -1)
            return np.einsum("ij,ij->i", table, table)
        cells, cell_indices = np.unique(keys, return_inverse=True)
        totals = np.bincount(cell_indices, self.weights)
        return np.bincount(cells // self.class_count, totals**2, code_count)

    def sum_by_item(self, vote_values: Array) -> Array:
        """Return each item's sum of ``vote_values``."""
        return np.bincount(self.vote_items, vote_values, len(self.item_blocks))

    def sum_shared_items(self, item_values: Array) -> Array:
        """Return each block's sum of ``item_values`` over the items with at least two votes."""
        return np.bincount(self.item_blocks, item_values * self.is_shared, BLOCK_COUNT)

    def sum_classes(self, factors: Array) -> Array:
        """Return the (blocks, classes) votes, with each rating multiplied by its factor."""
        weights = factors if self.weights is None else self.weights * factors
        sums = np.bincount(self.block_class_keys, weights, BLOCK_COUNT * self.class_count)
        return sums.reshape(BLOCK_COUNT, self.class_count)

    def compute_chance_disagreement(self, first: Array, second: Array) -> Array:
        """Return the expected disagreement of independent draws from two class distributions."""
        if self.levels is None:
            return 1 - np.sum(first * second, axis=-1)
        cross_moment = (first @ self.levels) * (second @ self.levels)
        return (first + second) @ self.levels**2 - 2 * cross_moment


def estimate_kappas(ratings: CategoricalRatings, *, has_two_raters: bool) -> dict[str, Estimate]:
    """Return percent agreement, Fleiss' kappa, Gwet's AC and, with two raters, Cohen's kappa.

    As in Gwet's formulas for missing ratings, observed agreement is a mean over the items with at
    least two votes, and the class distribution is a mean over all rated items. Cohen's kappa takes
    each rater's distribution from the shared items only.
    """
    counts, levels, class_count = ratings.vote_counts, ratings.levels, ratings.class_count
    pair_counts = np.maximum(counts * (counts - 1), 1)
    exact_agreement = (ratings.squared_totals - ratings.squared_votes) / pair_counts
    if levels is None:
        disagreement, weight_total = 1 - exact_agreement, float(class_count)
    else:
        scores = levels[ratings.class_indices]
        if ratings.weights is not None:
            scores = np.bincount(ratings.vote_indices, ratings.weights * scores)
        spread = counts * ratings.sum_by_item(scores**2) - ratings.sum_by_item(scores) ** 2
        disagreement = 2 * np.maximum(spread, 0) / pair_counts
        weight_total = class_count**2 * (1 - 2 * levels.var())

    names = ["percent_agreement", "fleiss_kappa", "gwet_ac"]
    class_sums = [ratings.sum_classes((1 / np.maximum(counts, 1))[ratings.item_indices])]
    if has_two_raters:
        names.append("cohen_kappa")
        is_shared = ratings.is_shared[ratings.item_indices]
        is_first = ratings.rater_indices == ratings.rater_indices[is_shared][0]
        class_sums += [ratings.sum_classes(is_shared & mask) for mask in (is_first, ~is_first)]

    def compute_coefficients(count: Array, exact: Array, observed: Array, *totals: Array) -> Array:
        pooled, *by_rater = (divide_or_nan(sums, sums.sum(axis=1)[:, None]) for sums in totals)
        diversity = 1 - np.sum(pooled**2, axis=1)
        expected = [
            ratings.compute_chance_disagreement(pooled, pooled),
            1 - divide_or_nan(weight_total * diversity, class_count * (class_count - 1)),
        ]
        if by_rater:
            expected.append(ratings.compute_chance_disagreement(*by_rater))
        corrected = 1 - divide_or_nan(divide_or_nan(observed, count), np.array(expected))
        return np.vstack([divide_or_nan(exact, count), corrected])

    item_sums = map(ratings.sum_shared_items, (ratings.is_shared, exact_agreement, disagreement))
    bounds = compute_jackknife_bounds(compute_coefficients, *item_sums, *class_sums)
    item_count = int(ratings.is_shared.sum())
    return {
        name: make_estimate(value, low, high, item_count, 0 if name == "percent_agreement" else -1)
        for name, (value, low, high) in zip(names, bounds, strict=True)
    }


def estimate_nominal_alpha(ratings: CategoricalRatings) -> Estimate:
    """Return Krippendorff's alpha over all classes, without a dense (votes, classes) array."""
    counts, squares = ratings.vote_counts, ratings.squared_votes
    within_item = (counts * squares - ratings.squared_totals) / np.maximum(counts - 1, 1)

    def compute_pooled_alpha(count: Array, squares: Array, within: Array, totals: Array) -> Array:
        # Both disagreements add over classes, and use the totals only through their squares.
        return compute_alpha(count, np.linalg.norm(totals, axis=1), squares, within)[None]

    value, low, high = compute_jackknife_bounds(
        compute_pooled_alpha,
        *map(ratings.sum_shared_items, (counts, squares, within_item)),
        ratings.sum_classes(ratings.is_shared[ratings.item_indices]),
    )[0]
    return make_estimate(value, low, high, int(ratings.is_shared.sum()))
