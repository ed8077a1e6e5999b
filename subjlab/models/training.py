"""The training items of a panel, with the targets that learners fit."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from subjlab.core.arrays import Array, select_top_indices
from subjlab.core.panel import Panel
from subjlab.core.votes import QuestionVotes
from subjlab.models.consensus import PanelConsensus
from subjlab.models.estimators import make_estimator
from subjlab.models.learners import center_columns
from subjlab.models.rater_weights import compute_weighted_means
from subjlab.models.score_consensus import ScoreConsensus

# With fewer ratings, a rater is treated as typical instead of getting a model.
MIN_RATINGS_PER_RATER_MODEL = 20
# Bounds the training time for a large crowd.
MAX_RATER_MODELS = 200
# Bounds the (items, raters, states) target array to 160 MB.
MAX_RATER_TARGET_CELLS = 2 * 10**7
# The weight of the mean degree relative to the label's probability, which discards the degree.
MEAN_DEGREE_WEIGHT = 2
# Standardization does not magnify the rounding errors of constant targets.
MIN_TARGET_SCALE = 1e-3


@dataclass(frozen=True)
class RaterTargets:
    """A value for each state on the rated pairs of training item and rater, sorted by rater.

    Attributes
    ----------
    rows, columns : ndarray of shape (pairs,)
        The index among the training items, and among the selected raters.
    values : ndarray of shape (pairs, states)
        NaN where the state is unrated.
    shape : tuple of int
        The numbers of training items and of selected raters.
    """

    rows: Array
    columns: Array
    values: Array
    shape: tuple[int, int]

    def list_rater_slices(self) -> list[slice]:
        """Return each rater's pairs."""
        offsets = np.searchsorted(self.columns, np.arange(self.shape[1] + 1))
        return [slice(*bounds) for bounds in pairwise(offsets)]

    def build_dense_table(self, values: Array, dtype: type = float) -> Array:
        """Return (pairs, states) ``values`` as (items, raters * states), with NaN elsewhere."""
        table: Array = np.full((*self.shape, values.shape[1]), np.nan, dtype)
        table[self.rows, self.columns] = values
        return table.reshape(len(table), -1)

    def select_pairs(self, table: Array) -> Array:
        """Invert ``build_dense_table``."""
        return table.reshape(*self.shape, self.values.shape[1])[self.rows, self.columns]


@dataclass(frozen=True)
class TrainingSet:
    """The items that have both ratings and features, in the order of ``Panel.training_indices``."""

    consensus: PanelConsensus

    @property
    def indices(self) -> Array:
        """The items' indices in the panel."""
        return self.consensus.panel.training_indices

    @property
    def features(self) -> pd.DataFrame:
        """The items' features."""
        return self.consensus.panel.features.iloc[self.indices]

    @property
    def groups(self) -> Array:
        """The items' codes in ``Panel.split_groups``."""
        return self.consensus.panel.split_groups[self.indices]

    @cached_property
    def targets(self) -> Array:
        """The default learner's targets, of shape (training items, states).

        An ordered question's target is its consensus score. Where presence is decided apart from
        the score, it mixes that probability with the mean root of the degrees.
        """
        targets = self.consensus.probability[self.indices]
        for variable, votes, model, state_slice in self.consensus.iterate_variables():
            target = standardize_columns(targets[:, state_slice])
            if isinstance(model, ScoreConsensus) and model.presence_model is None:
                target = standardize_columns(self.consensus.score[self.indices, state_slice])
            elif votes.is_graded:
                degrees = np.sqrt(variable.compute_degrees(votes.values, variable.name))
                true_degrees = np.sqrt(variable.compute_degrees(votes.gold[:, None], variable.name))
                mean_degree = compute_weighted_means(votes, degrees)
                mean_degree = np.where(np.isfinite(votes.gold[:, None]), true_degrees, mean_degree)[
                    self.indices
                ]
                degree_target = standardize_columns(mean_degree)
                target = standardize_columns(target + MEAN_DEGREE_WEIGHT * degree_target)
            targets[:, state_slice] = target
        return targets

    def get_targets(self, estimator: Any) -> Array:
        """Return ``targets`` for the default learner (None), else the panel's label.

        A regressor learns an ordered question's consensus score in place of its label.
        """
        if estimator is None:
            return self.targets
        labels, scores = self.consensus.label[self.indices], self.consensus.score[self.indices]
        if is_classifier(make_estimator(estimator)):
            return labels
        return np.where(np.isnan(scores), labels, scores)

    def collect_rater_targets(self, rater_indices: Array, *, binary: bool) -> RaterTargets:
        """Return the scores, or the 0/1 votes, that the sorted ``rater_indices`` gave."""
        panel, rater_count = self.consensus.panel, len(rater_indices)

        def select_training_rows(ratings: Panel | QuestionVotes) -> Array:
            is_selected = np.isin(ratings.rater_indices, rater_indices)
            return is_selected & panel.has_features[ratings.item_indices]

        def compute_keys(ratings: Panel | QuestionVotes) -> Array:
            rows, columns = self.locate_votes(ratings, rater_indices)
            return columns * len(self.indices) + rows

        keys = np.unique(compute_keys(panel)[select_training_rows(panel)])
        values = np.full((len(keys), len(panel.states)), np.nan)
        for _, votes, _, state_slice in self.consensus.iterate_variables():
            rows = select_training_rows(votes)
            source = votes.select_state_columns(votes.vote_fractions) if binary else votes.values
            values[np.searchsorted(keys, compute_keys(votes)[rows]), state_slice] = source[rows]
        columns, rows = np.divmod(keys, max(len(self.indices), 1))
        return RaterTargets(rows, columns, values, (len(self.indices), rater_count))

    def locate_votes(
        self, votes: Panel | QuestionVotes, rater_indices: Array
    ) -> tuple[Array, Array]:
        """Return each vote's index among the training items and in the sorted ``rater_indices``."""
        rows = np.searchsorted(self.indices, votes.item_indices)
        return rows, np.searchsorted(rater_indices, votes.rater_indices)

    def select_most_active_raters(self, is_eligible: Array) -> Array:
        """Return the sorted indices of the eligible raters who get a model of their own."""
        panel = self.consensus.panel
        counts = np.bincount(
            panel.rater_indices[panel.has_features[panel.item_indices]], minlength=len(is_eligible)
        )
        cells_per_rater = max(len(self.indices) * len(panel.states), 1)
        max_count = min(MAX_RATER_MODELS, MAX_RATER_TARGET_CELLS // cells_per_rater)
        selected = select_top_indices(np.where(is_eligible, counts, 0), max_count)
        has_enough = counts[selected] >= MIN_RATINGS_PER_RATER_MODEL
        return np.sort(selected[is_eligible[selected] & has_enough])


def standardize_columns(values: Array) -> Array:
    """Center each column, and scale them together to unit variance. NaN stays NaN."""
    centered = center_columns(values)
    scale = np.sqrt(np.sum(centered**2) / max(np.isfinite(values).sum(), 1))
    return np.where(np.isnan(values), np.nan, centered / max(scale, MIN_TARGET_SCALE))
