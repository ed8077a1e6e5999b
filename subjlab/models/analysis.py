"""One fitted analysis per panel, shared by ``assess``, ``PanelClassifier.fit`` and ``plan``."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from subjlab.core.arrays import Array, compute_softmax
from subjlab.core.panel import Panel
from subjlab.models.consensus import PanelConsensus
from subjlab.models.consensus_model import ClassModel, ConsensusModel
from subjlab.models.cross_validation import compute_out_of_fold_scores
from subjlab.models.learners import KernelLearner
from subjlab.models.training import TrainingSet, standardize_columns

# Rounds of refitting the learner to the consensus that it improved. Later rounds change little.
REFINEMENT_COUNT = 2
# This many unrated items measure the share of a range of scores to half a percentage point.
MAX_POOL_SAMPLE_SIZE = 4000


@dataclass(frozen=True)
class PanelAnalysis:
    """A panel's consensus, training set and default learner, each computed on first use."""

    panel: Panel
    _scores_by_seed: dict[int, Array] = field(default_factory=dict, repr=False)

    @cached_property
    def consensus(self) -> PanelConsensus:
        """The consensus of the ratings alone."""
        return PanelConsensus.fit(self.panel)

    @cached_property
    def training(self) -> TrainingSet:
        """The items that have both ratings and features."""
        return TrainingSet(self.consensus)

    @cached_property
    def learner(self) -> KernelLearner:
        """The default learner, fitted to the whole training set."""
        training = self.training
        return KernelLearner.fit(training.features, training.targets, training.groups)

    def predict_out_of_fold(self, estimator: Any = None, random_state: int = 0) -> Array:
        """Return a new (items, states) array of out-of-fold scores, NaN for non-training items.

        The default learner's scores (``estimator=None``) are computed once per ``random_state``.
        """
        if estimator is not None:
            return self._compute_out_of_fold(estimator, random_state, self.training.indices)
        scores = self.predict_with_pool(random_state)
        scores[self.pool_sample] = np.nan
        return scores

    @cached_property
    def pool_sample(self) -> Array:
        """The sorted indices of a random sample of the unrated items that have features."""
        panel = self.panel
        pool = np.setdiff1d(np.flatnonzero(panel.has_features), self.training.indices)
        return np.sort(np.random.default_rng(0).permutation(pool)[:MAX_POOL_SAMPLE_SIZE])

    def predict_with_pool(self, random_state: int = 0) -> Array:
        """Return the default learner's scores out of fold, and the same fits' for the pool."""
        if random_state not in self._scores_by_seed:
            rows = np.r_[self.training.indices, self.pool_sample]
            self._scores_by_seed[random_state] = self._compute_out_of_fold(None, random_state, rows)
        return self._scores_by_seed[random_state].copy()

    def _compute_out_of_fold(self, estimator: Any, random_state: int, rows: Array) -> Array:
        training, scores = self.training, np.full(self.consensus.probability.shape, np.nan)
        if self.panel.is_learnable:
            features, targets = self.panel.features.iloc[rows], training.get_targets(estimator)
            scores[rows] = compute_out_of_fold_scores(
                estimator, features, targets, training.groups, random_state
            )
        return scores

    def fit_final_models(self, random_state: int = 0) -> list[ConsensusModel]:
        """Return each variable's consensus of the ratings and the features together."""
        scores = self.refine_scores(self.predict_out_of_fold(None, random_state), random_state)
        return self.consensus.add_features(scores)

    def refine_scores(self, scores: Array, random_state: int = 0) -> Array:
        """Return ``scores`` with those of named answers refitted to the consensus they improve.

        The result sharpens the consensus, but is no longer an unbiased test of the features.
        """
        nominal = [
            (votes, model, state_slice)
            for _, votes, model, state_slice in self.consensus.iterate_variables()
            if not votes.is_graded and votes.item_vote_counts.max() > 1
        ]
        if not (nominal and self.panel.is_learnable):
            return scores
        training, scores = self.training, scores.copy()
        all_states = np.arange(scores.shape[1])
        state_indices = np.concatenate([all_states[state_slice] for _, _, state_slice in nominal])
        for iteration in range(1, REFINEMENT_COUNT + 1):
            posteriors = [
                compute_sharp_posterior(model.add_features(votes, scores[:, state_slice]))
                for votes, model, state_slice in nominal
            ]
            targets = [standardize_columns(posterior[training.indices]) for posterior in posteriors]
            scores[np.ix_(training.indices, state_indices)] = compute_out_of_fold_scores(
                None,
                training.features,
                np.hstack(targets),
                training.groups,
                random_state + iteration,
            )
        return scores


def compute_sharp_posterior(model: ConsensusModel) -> Array:
    """Return the posterior before its log-odds are compressed, which is the better target."""
    if isinstance(model, ClassModel):
        return compute_softmax(np.log(model.prior) + model.evidence)
    return model.posterior


def get_analysis(panel: Panel) -> PanelAnalysis:
    """Return the analysis of ``panel``, which is reused until the panel's content changes."""
    panel.refresh_cache()
    return panel.cache.setdefault("analysis", PanelAnalysis(panel))
