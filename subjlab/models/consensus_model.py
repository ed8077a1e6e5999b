"""The interfaces of consensus models. Code outside a model depends only on these."""

from typing import Protocol, Self, runtime_checkable

from subjlab.core.arrays import Array
from subjlab.core.votes import QuestionVotes


class ConsensusModel(Protocol):
    """A model of one variable's true values, fitted to its votes. Rater index -1 is a newcomer."""

    @property
    def posterior(self) -> Array:
        """Class probabilities given the votes, of shape (items, classes)."""

    def add_features(self, votes: QuestionVotes, scores: Array) -> Self:
        """Return the model with a prior from held-out (items, states) ``scores``, NaN if none."""

    def compute_uncertainty(self) -> Array:
        """Return each item's expected squared error, on the scale of a Brier score."""

    def compute_expected_gains(self, item_indices: Array, rater_indices: Array) -> Array:
        """Return the expected decrease in uncertainty from one more rating: (items, raters)."""

    def compute_rater_skills(self, rater_indices: Array) -> Array:
        """Return a measure of each rater's skill, from 0 to 1."""


@runtime_checkable
class ClassModel(ConsensusModel, Protocol):
    """A consensus model of unordered classes."""

    @property
    def prior(self) -> Array:
        """Class probabilities before the votes: (classes,), or (items, classes) with features."""

    @property
    def evidence(self) -> Array:
        """The log-likelihood of each item's votes, of shape (items, classes)."""

    def refit(
        self, votes: QuestionVotes, prior: Array | None = None, *, max_iter: int | None = None
    ) -> Self:
        """Return the same kind of model fitted to ``votes``, with an optional per-item prior."""

    def predict_leave_one_out(self, votes: QuestionVotes) -> Array:
        """Return each vote's item posterior without that vote, of shape (votes, classes)."""
