"""What each vote is compared with: the truth, or a consensus that excludes the vote."""

from dataclasses import replace

import numpy as np

from subjlab.core.arrays import (
    Array,
)
from subjlab.core.intervals import NORMAL_QUANTILE
from subjlab.core.splits import FOLD_COUNT
from subjlab.core.votes import QuestionVotes
from subjlab.models.calibration import compute_feature_prior
from subjlab.models.class_consensus import MIN_RATERS_FOR_WEIGHTING
from subjlab.models.consensus_model import ClassModel, ConsensusModel
from subjlab.models.rater_weights import compute_rater_weights
from subjlab.models.score_consensus import ScoreConsensus

# If one rater gave a larger fraction of the votes, the feature scores would leak their own votes.
MAX_CROWD_RATER_FRACTION = 0.15
# Each fold's refit starts from the model of all the votes, so it needs few EM iterations.
FOLD_REFIT_ITERATIONS = 5


def encode_gold_references(votes: QuestionVotes, rows: Array, model: ConsensusModel) -> Array:
    """Return the truth for the votes in ``rows``, in the units of ``compute_reference_scores``."""
    items = votes.item_indices[rows]
    if isinstance(model, ClassModel):
        return votes.select_state_columns(
            np.eye(model.posterior.shape[1])[votes.gold_classes[items]]
        )
    scores, truths = votes.values[:, 0], votes.gold[items]
    boundary = model.question.boundary if isinstance(model, ScoreConsensus) else 0
    # A truth that is only present or absent lies one standard deviation from the cut.
    sides = np.sign(truths) * scores.std() + boundary
    return np.where(np.isinf(truths), sides, truths)[:, None] - scores.mean()


def compute_reference_scores(
    votes: QuestionVotes, ratings_model: ConsensusModel, scores: Array, item_folds: Array
) -> Array:
    """Return the (votes, states) consensus of each item's other raters.

    The raters' weights are learnt on the other folds. For an unordered question and a crowd, the
    out-of-fold feature ``scores`` act as a prior, so that unreliable co-raters do not lower a
    rater's reliability.
    """
    vote_folds = item_folds[votes.item_indices]
    if votes.rater_count < MIN_RATERS_FOR_WEIGHTING:
        if isinstance(ratings_model, ClassModel):
            return votes.sum_other_votes(votes.select_state_columns(votes.vote_fractions))
        return votes.sum_other_votes(votes.values - votes.values.sum() / max(len(votes.values), 1))
    if not isinstance(ratings_model, ClassModel):
        votes = mirror_reversed_raters(votes, ratings_model)
        training_masks = vote_folds != np.arange(FOLD_COUNT)[:, None]
        fold_weights = compute_rater_weights(votes, training_masks)
        weights = (fold_weights[vote_folds, votes.rater_indices] * votes.weights)[:, None]
        sums = votes.sum_independent_votes(
            np.c_[weights, weights * votes.center_by_rater(votes.values)]
        )
        weight_sums, weighted_score_sums = sums[:, :1], sums[:, 1:]
        # The extra unit of weight shrinks the centred mean towards 0.
        return weighted_score_sums / (weight_sums + 1)

    max_vote_count = np.bincount(votes.rater_indices, minlength=1).max()
    is_crowd = max_vote_count <= MAX_CROWD_RATER_FRACTION * len(votes.rater_indices)
    prior = compute_feature_prior(votes, ratings_model, scores) if is_crowd else None
    reference_scores = np.empty_like(votes.values)
    for fold in range(FOLD_COUNT):
        is_test = vote_folds == fold
        training_votes = votes.select_rows(~is_test)
        fold_model = ratings_model.refit(training_votes, prior, max_iter=FOLD_REFIT_ITERATIONS)
        posterior = fold_model.predict_leave_one_out(votes.select_rows(is_test))
        reference_scores[is_test] = votes.select_state_columns(posterior)
    return reference_scores


def mirror_reversed_raters(votes: QuestionVotes, model: ConsensusModel) -> QuestionVotes:
    """Return ``votes`` with the scores of raters whose slope is clearly negative mirrored."""
    if not isinstance(model, ScoreConsensus):
        return votes
    effects = model.effects
    is_reversed = effects.slope < -NORMAL_QUANTILE * np.sqrt(effects.slope_variance)
    mirrored = 2 * model.center - votes.values
    return replace(
        votes, values=np.where(is_reversed[votes.rater_indices, None], mirrored, votes.values)
    )
