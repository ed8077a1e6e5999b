"""The consensus of a panel, from the ratings and any gold, without features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.panel import Panel
from subjlab.core.parallel import map_in_threads
from subjlab.core.questions import OrderedQuestion, Variable
from subjlab.core.votes import QuestionVotes, RaterDependence
from subjlab.models.class_consensus import fit_class_consensus
from subjlab.models.consensus_model import ConsensusModel
from subjlab.models.score_consensus import ScoreConsensus, fit_score_consensus
from subjlab.models.shared_errors import find_shared_errors

# Smaller fits spend most of their time in the interpreter, so threads would slow them down.
MIN_THREADED_RATING_COUNT = 20_000


def fit_consensus(votes: QuestionVotes) -> ConsensusModel:
    """Fit the default model for the type of the question: of scores if ordered, else of classes."""
    if isinstance(votes.variable, OrderedQuestion):
        return fit_score_consensus(votes, votes.variable)
    return fit_class_consensus(votes)


@dataclass(frozen=True)
class PanelConsensus:
    """Each variable's votes and consensus model, fitted without features."""

    panel: Panel
    votes: list[QuestionVotes]
    models: list[ConsensusModel]
    dependence: RaterDependence

    @classmethod
    def fit(
        cls, panel: Panel, fit_model: Callable[[QuestionVotes], ConsensusModel] = fit_consensus
    ) -> PanelConsensus:
        """Fit one model to each variable of ``panel`` with ``fit_model``."""
        votes = [QuestionVotes.from_panel(panel, index) for index in range(len(panel.variables))]
        dependence = find_shared_errors(votes, panel.groups)
        if dependence.error_correlation.any():
            votes = [replace(question_votes, dependence=dependence) for question_votes in votes]
        is_large = len(votes) > 1 and len(panel.item_indices) >= MIN_THREADED_RATING_COUNT
        return cls(
            panel,
            votes,
            map_in_threads(fit_model, votes) if is_large else list(map(fit_model, votes)),
            dependence,
        )

    def iterate_variables(self) -> Iterator[tuple[Variable, QuestionVotes, ConsensusModel, slice]]:
        """Yield each variable with its votes, its model and its slice of the panel's states."""
        panel = self.panel
        return zip(panel.variables, self.votes, self.models, panel.state_slices, strict=True)

    def add_features(self, scores: Array) -> list[ConsensusModel]:
        """Return each variable's model with a prior from held-out (items, states) ``scores``."""
        return [
            model.add_features(votes, scores[:, state_slice])
            for _, votes, model, state_slice in self.iterate_variables()
        ]

    @cached_property
    def score(self) -> Array:
        """The consensus score of shape (items, states), NaN unless rated and ordered."""
        scores = np.full(self.probability.shape, np.nan)
        for _, votes, model, state_slice in self.iterate_variables():
            if isinstance(model, ScoreConsensus):
                scores[votes.is_known, state_slice.start] = model.score[votes.is_known]
        return scores

    @cached_property
    def probability(self) -> Array:
        """The posterior of shape (items, states), NaN where the question is unrated."""
        return np.hstack(
            [
                np.where(
                    votes.is_known[:, None],
                    votes.select_state_columns(model.posterior),
                    np.nan,
                )
                for votes, model in zip(self.votes, self.models, strict=True)
            ]
        )

    @cached_property
    def label(self) -> Array:
        """The panel's label of shape (items, states). Tied named answers share it equally."""
        label = convert_to_label(self.probability)
        for _, votes, _, state_slice in self.iterate_variables():
            if not votes.is_graded:
                probability = self.probability[:, state_slice]
                is_mode = probability == probability.max(axis=1, keepdims=True)
                fractions = is_mode / np.maximum(is_mode.sum(axis=1, keepdims=True), 1)
                label[:, state_slice] = np.where(np.isnan(probability), np.nan, fractions)
        return label


def convert_to_label(probability: Array) -> Array:
    """Return 1 where ``probability`` is above 0.5, 0 below it, 0.5 on a tie, and NaN for NaN."""
    return np.heaviside(probability - 0.5, 0.5)
