"""One question's ratings as votes: one row per (item, rater) pair, with retests averaged."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, number_rating_pairs, sum_by_code
from subjlab.core.panel import Panel
from subjlab.core.questions import GradedQuestion, Variable

# A rater's own mean and the panel's mean have equal weight at this number of votes.
RATER_MEAN_PRIOR_COUNT = 5
# Hard items alone do not correlate two raters' errors this strongly.
COPYING_ERROR_CORRELATION = 0.6


@dataclass(frozen=True)
class RaterDependence:
    """The pairs of the most active raters.

    Attributes
    ----------
    rater_indices : ndarray of shape (compared raters,)
        Ascending indices into the panel's raters.
    error_correlation : ndarray of shape (compared raters, compared raters)
        0 on the diagonal, and for a pair that is not shown to share errors.
    """

    rater_indices: Array
    error_correlation: Array

    def select_copying(self) -> RaterDependence:
        """Return only the pairs whose errors are nearly the same."""
        is_copying = self.error_correlation >= COPYING_ERROR_CORRELATION
        return replace(self, error_correlation=np.where(is_copying, self.error_correlation, 0))


@dataclass(frozen=True)
class QuestionVotes:
    """Each rater's vote on each item. Retests are averaged, so a rater has one vote per item.

    Attributes
    ----------
    item_indices, rater_indices : ndarray of shape (votes,)
        All anonymous readings have rater index 0.
    panel_rater_indices : ndarray of shape (votes,)
        The index in ``Panel.raters``, even for an anonymous reading.
    vote_fractions : ndarray of shape (votes, classes)
        The classes are absent and present if the question is graded, else the named answers.
    values : ndarray of shape (votes, states)
        The score if the question is graded, else equal to ``vote_fractions``.
    item_count, rater_count : int
        The panel's totals. ``rater_count`` is 1 for an anonymous panel.
    variable : Variable
        The question, or the label of a multilabel question.
    gold : ndarray of shape (items,)
        The variable's column of ``Panel.gold``.
    dependence : RaterDependence or None
        The raters who share errors, if there are any.
    """

    item_indices: Array
    rater_indices: Array
    panel_rater_indices: Array
    vote_fractions: Array
    values: Array
    item_count: int
    rater_count: int
    variable: Variable
    gold: Array
    dependence: RaterDependence | None = None

    @classmethod
    def from_panel(cls, panel: Panel, variable_index: int) -> QuestionVotes:
        """Return the votes on ``panel.variables[variable_index]``."""
        item_indices, rater_indices, scores = panel.get_variable_ratings(variable_index)
        variable = panel.variables[variable_index]
        fractions, values = variable.encode_votes(scores)

        pair_numbers = number_rating_pairs(item_indices, rater_indices)
        is_first_of_pair = np.diff(pair_numbers, prepend=-1) != 0
        if not is_first_of_pair.all():
            rating_counts = np.bincount(pair_numbers)[:, None]
            fractions = sum_by_code(pair_numbers, fractions, len(rating_counts)) / rating_counts
            values = sum_by_code(pair_numbers, values, len(rating_counts)) / rating_counts
        rater_indices = rater_indices[is_first_of_pair]
        return cls(
            item_indices=item_indices[is_first_of_pair],
            rater_indices=np.zeros_like(rater_indices) if panel.anonymous else rater_indices,
            panel_rater_indices=rater_indices,
            vote_fractions=fractions,
            values=values,
            item_count=len(panel.items),
            rater_count=1 if panel.anonymous else max(len(panel.raters), 1),
            variable=variable,
            gold=panel.gold[:, variable_index],
        )

    @property
    def is_graded(self) -> bool:
        """Whether the variable has scores rather than named answers."""
        return isinstance(self.variable, GradedQuestion)

    def select_rows(self, rows: Array) -> QuestionVotes:
        """Return the votes selected by ``rows``, a boolean mask or an index array."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            item_indices=self.item_indices[rows],
            rater_indices=self.rater_indices[rows],
            panel_rater_indices=self.panel_rater_indices[rows],
            vote_fractions=self.vote_fractions.take(rows, axis=0),
            values=self.values.take(rows, axis=0),
        )

    @cached_property
    def item_vote_counts(self) -> Array:
        """The number of votes on each item, of shape (items,)."""
        return np.bincount(self.item_indices, minlength=self.item_count)

    @cached_property
    def is_known(self) -> Array:
        """Whether each item has a vote or a true score."""
        return (self.item_vote_counts > 0) | np.isfinite(self.gold)

    @cached_property
    def gold_classes(self) -> Array:
        """Each item's true class, or -1 if it is unknown."""
        classes, is_known = np.full(self.item_count, -1), ~np.isnan(self.gold)
        classes[is_known] = self.variable.encode_votes(self.gold[is_known])[0].argmax(axis=1)
        return classes

    @cached_property
    def has_disagreement(self) -> bool:
        """Whether two votes on some item differ."""
        is_same_item = np.diff(self.item_indices) == 0
        return bool(((self.values[1:] != self.values[:-1]) & is_same_item[:, None]).any())

    def select_state_columns(self, by_class: Array) -> Array:
        """Convert (rows, classes) to (rows, states): the class "absent" is not a state."""
        return by_class[:, 1:] if self.is_graded else by_class

    def expand_to_classes(self, by_state: Array) -> Array:
        """Convert (rows, states) scores to (rows, classes), with "absent" at 0."""
        return np.c_[np.zeros(len(by_state)), by_state] if self.is_graded else by_state

    def sum_other_votes(self, values: Array) -> Array:
        """Return, for each vote, the sum of ``values`` over the item's other votes."""
        return sum_by_code(self.item_indices, values, self.item_count)[self.item_indices] - values

    def sum_partner_votes(self, values: Array, *, is_weighted: bool = False) -> Array:
        """Return the sum of ``values`` over the item's votes by raters who share errors with each.

        With ``is_weighted``, each is multiplied by the correlation of the two raters' errors.
        """
        sums = np.zeros(values.shape)
        if self.dependence is None:
            return sums
        raters, correlation = self.dependence.rater_indices, self.dependence.error_correlation
        is_paired = correlation.any(axis=1)
        raters, correlation = raters[is_paired], correlation[is_paired][:, is_paired]
        rows = np.flatnonzero(np.isin(self.rater_indices, raters))
        items, own_indices = (
            pd.factorize(self.item_indices[rows])[0],
            np.searchsorted(raters, self.rater_indices[rows]),
        )
        item_count, paired_values = items.max(initial=-1) + 1, values[rows]
        for index, row in enumerate(correlation):
            terms = (row if is_weighted else row > 0)[own_indices, None] * paired_values
            is_own = own_indices == index
            sums[rows[is_own]] = sum_by_code(items, terms, item_count)[items[is_own]]
        return sums

    def sum_independent_votes(self, values: Array) -> Array:
        """Return ``sum_other_votes`` without the raters who share errors with each vote's."""
        return self.sum_other_votes(values) - self.sum_partner_votes(values)

    @cached_property
    def weights(self) -> Array:
        """Each vote's weight: 1, divided among the item's raters who share errors."""
        ones = np.ones((len(self.item_indices), 1))
        if self.dependence is None:
            return ones[:, 0]
        return 1 / (1 + self.sum_partner_votes(ones, is_weighted=True)[:, 0])

    def center_by_rater(self, values: Array) -> Array:
        """Return ``values`` minus their rater's mean, which is shrunk towards the panel's mean."""
        centered = values - values.sum(axis=0) / max(len(values), 1)
        vote_counts = np.bincount(self.rater_indices, minlength=self.rater_count)[:, None]
        rater_sums = sum_by_code(self.rater_indices, centered, self.rater_count)
        rater_means = rater_sums / (vote_counts + RATER_MEAN_PRIOR_COUNT)
        return centered - rater_means[self.rater_indices]
