"""The consensus of a binary or nominal question: a calibrated probability of each class.

It extends Dawid and Skene's model with clear and hard items, and pools it with a weighted vote.
The first learns each rater's biases. The second cannot invent a class out of shared errors.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from subjlab.core.arrays import Array, compute_softmax, round_for_ties, sum_by_code
from subjlab.core.votes import QuestionVotes
from subjlab.models.calibration import compute_feature_prior
from subjlab.models.cell_votes import MIN_PROBABILITY, CellVotes, impose_gold
from subjlab.models.class_estimation import (
    ClassParameters,
    estimate_classes,
    needs_subtypes,
)
from subjlab.models.confusion import Confusions
from subjlab.models.weighted_vote import compute_weighted_shares

# The weighted vote's share of the final probabilities, without and with hard items.
POOLED_VOTE_SHARE, SUBTYPE_POOLED_VOTE_SHARE = 0.05, 0.3
# Vote shares are less extreme than probabilities, so they are raised to this power.
VOTE_EXPONENT = 2
# Log-odds grow only logarithmically beyond this. An item that misleads one rater misleads others,
# so many votes are less certain than independence implies.
SATURATION_LOG_ODDS = 1.5
# Such an item can mislead the features too, so the combined log-odds are compressed beyond this.
UNCOMPRESSED_COMBINED_LOG_ODDS = 1.25
# The votes are then compressed twice, which this factor makes up for at moderate log-odds.
COMBINED_GAIN = 1.15
# One vote can come from a reversed rater, but this many that agree are never overruled.
MIN_UNOPPOSED_VOTES = 2
# Good features can outweigh two poor raters, but are never trusted against this many.
MIN_UNOPPOSED_VOTES_AGAINST_FEATURES = 3
# EM usually converges in a twentieth of this.
MAX_ITERATION_COUNT = 500
# With two raters, or anonymous readings, the raters' relative weights are not identifiable.
MIN_RATERS_FOR_WEIGHTING = 3
# The minimum log-odds of an equally weighted vote, so that it always supports its own answer.
MIN_VOTE_WEIGHT = 0.1


@dataclass(frozen=True, kw_only=True)
class ClassConsensus:
    """The fitted model of one question. It implements ``ClassModel``.

    Attributes
    ----------
    prior : ndarray of shape (classes,), or (items, classes) if it comes from the features
        The class probabilities before the votes.
    evidence : ndarray of shape (items, classes)
        The calibrated log-likelihood of each item's votes.
    has_converged : bool
        Whether EM met its tolerance.
    """

    parameters: ClassParameters
    prior: Array
    evidence: Array
    posterior: Array
    has_converged: bool

    @property
    def has_subtypes(self) -> bool:
        """Whether the model tells clear from hard items."""
        return self.parameters.frequencies.shape[1] > 1

    def refit(
        self, votes: QuestionVotes, prior: Array | None = None, *, max_iter: int | None = None
    ) -> ClassConsensus:
        """Return a new model with the same subtypes, fitted to ``votes``."""
        return fit_class_consensus(votes, prior, has_subtypes=self.has_subtypes, max_iter=max_iter)

    def add_features(self, votes: QuestionVotes, scores: Array) -> ClassConsensus:
        """Return the model refitted with a prior from ``scores``, if there are any."""
        prior = compute_feature_prior(votes, self, scores)
        return self if prior is None else self.refit(votes, prior)

    def compute_uncertainty(self) -> Array:
        """Return the expected Brier score of each item's posterior."""
        return 1 - np.sum(self.posterior**2, axis=1)

    def compute_expected_gains(self, item_indices: Array, rater_indices: Array) -> Array:
        """Return the expected decrease in Brier score from one more rating, as (items, raters).

        A rater's errors are spread evenly over the other classes, so the cost is linear in them.
        """
        posterior = self.posterior[item_indices]
        gains = np.zeros((len(item_indices), len(rater_indices)))
        for column, recalls in enumerate(
            self.parameters.confusions.compute_recalls()[rater_indices]
        ):
            right = posterior * recalls
            wrong = (posterior - right) / max(len(recalls) - 1, 1)
            answers = right + wrong.sum(axis=1, keepdims=True) - wrong
            squares = right**2 + np.sum(wrong**2, axis=1, keepdims=True) - wrong**2
            gains[:, column] = np.sum(squares / (answers + MIN_PROBABILITY), axis=1)
        # The Brier score is 1 minus the posterior's squared norm, so the gain is the norm's rise.
        return np.maximum(gains - np.sum(posterior**2, axis=1, keepdims=True), 0)

    def compute_rater_skills(self, rater_indices: Array) -> Array:
        """Return each rater's balanced accuracy."""
        return self.parameters.confusions.compute_recalls()[rater_indices].mean(axis=1)

    def predict_leave_one_out(self, votes: QuestionVotes) -> Array:
        """Return each vote's item posterior without that vote, of shape (votes, classes)."""
        vote_count = len(votes.item_indices)
        cell_votes = CellVotes.from_votes(votes, np.arange(vote_count), vote_count)
        evidence = votes.sum_independent_votes(self.parameters.compute_log_likelihoods(cell_votes))
        prior = self.prior[votes.item_indices] if self.prior.ndim == 2 else None
        joint, _ = self.parameters.compute_joint(evidence, prior)
        return compute_softmax(saturate_log_odds(joint.sum(axis=2)))


def saturate_log_odds(probabilities: Array, threshold: float = 0) -> Array:
    """Return each class's log-odds against the most probable one, compressed past ``threshold``."""
    logits = np.log(probabilities + MIN_PROBABILITY)
    logits -= logits.max(axis=1, keepdims=True)
    excess = np.minimum(logits + threshold, 0)
    return logits - excess + SATURATION_LOG_ODDS * np.arcsinh(excess / SATURATION_LOG_ODDS)


def fit_class_consensus(
    votes: QuestionVotes,
    prior: Array | None = None,
    *,
    has_subtypes: bool | None = None,
    max_iter: int | None = None,
) -> ClassConsensus:
    """Estimate the true classes and the raters' confusions by expectation-maximization.

    Parameters
    ----------
    votes : QuestionVotes
        The votes on one question.
    prior : ndarray of shape (items, classes), optional
        Class probabilities from the features. Without it, the class frequencies are estimated,
        and the posterior defines the *panel's label*.
    has_subtypes : bool, optional
        Whether to tell clear from hard items. By default the held-out likelihood decides.
    max_iter : int, optional
        Stop silently after this many iterations. By default, failing to converge is a warning.

    Returns
    -------
    ClassConsensus
        The fitted model.
    """
    class_count, rater_count = votes.vote_fractions.shape[1], votes.rater_count
    rated_indices, rows = np.unique(votes.item_indices, return_inverse=True)
    cell_votes = CellVotes.from_votes(votes, rows, len(rated_indices))
    iteration_count = max_iter or MAX_ITERATION_COUNT
    is_weighted = rater_count >= MIN_RATERS_FOR_WEIGHTING
    if has_subtypes is None:
        # Discounted votes would hide the shared errors that the subtypes model better.
        copying_only = votes.dependence and votes.dependence.select_copying()
        tested = cell_votes
        if copying_only:
            tested = CellVotes.from_votes(
                replace(votes, dependence=copying_only), rows, len(rated_indices)
            )
        has_subtypes = (
            is_weighted
            and votes.has_disagreement
            and needs_subtypes(tested, rater_count=rater_count, max_iter=iteration_count)
        )
    shares = compute_weighted_shares(cell_votes, has_subtypes=has_subtypes)
    parameters, _, has_converged = estimate_classes(
        cell_votes,
        shares,
        None if prior is None else prior[rated_indices],
        rater_count=rater_count,
        has_subtypes=has_subtypes,
        max_iter=iteration_count,
    )
    if not has_converged and max_iter is None:
        message = f"The consensus of {votes.variable.name} did not converge."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    frequencies = parameters.frequencies.sum(axis=1)
    tallies = sum_by_code(rows, votes.vote_fractions, len(rated_indices))
    if is_weighted:
        joint, _ = parameters.compute_joint(parameters.compute_log_likelihoods(cell_votes), None)
        log_likelihoods = np.log(joint.sum(axis=2) / frequencies)
        vote = compute_softmax(VOTE_EXPONENT * np.log(shares))
        vote_share = SUBTYPE_POOLED_VOTE_SHARE if has_subtypes else POOLED_VOTE_SHARE
        pooled = (1 - vote_share) * compute_softmax(saturate_log_odds(joint.sum(axis=2)))
        # Raters who only ever give one answer look uninformative, but nothing opposes them here.
        pooled = restore_unopposed(pooled + vote_share * vote, tallies, MIN_UNOPPOSED_VOTES)
    else:
        # With one weight for all votes, only the features can break a tie.
        log_likelihoods = estimate_vote_weight(parameters.confusions) * tallies
        pooled = compute_softmax(saturate_log_odds(compute_softmax(log_likelihoods)))

    evidence = np.zeros((votes.item_count, class_count))
    evidence[rated_indices] = compute_evidence(pooled, frequencies, log_likelihoods)
    has_gold = votes.gold_classes >= 0
    evidence[has_gold] = np.log(impose_gold(evidence[has_gold], votes.gold_classes[has_gold]))
    posterior = compute_softmax(np.log(frequencies if prior is None else prior) + evidence)
    if prior is not None:
        minimum = MIN_UNOPPOSED_VOTES_AGAINST_FEATURES
        combined = COMBINED_GAIN * saturate_log_odds(
            posterior[rated_indices], UNCOMPRESSED_COMBINED_LOG_ODDS
        )
        pooled = restore_unopposed(compute_softmax(combined), tallies, minimum)
    posterior[rated_indices] = pooled
    return ClassConsensus(
        parameters=parameters,
        prior=frequencies if prior is None else prior,
        evidence=evidence,
        posterior=round_for_ties(impose_gold(posterior, votes.gold_classes)),
        has_converged=has_converged,
    )


def restore_unopposed(posterior: Array, tallies: Array, min_count: int) -> Array:
    """Return ``posterior``, changed where it overrules at least ``min_count`` unanimous votes.

    It is averaged with the votes there, so their answer stands, with a confidence that shows doubt.
    """
    totals = tallies.sum(axis=1)
    is_unopposed = tallies.max(axis=1) >= np.maximum(totals, min_count)
    is_overruled = is_unopposed & (posterior.argmax(axis=1) != tallies.argmax(axis=1))
    return np.where(is_overruled[:, None], (posterior + tallies / totals[:, None]) / 2, posterior)


def compute_evidence(pooled: Array, frequencies: Array, log_likelihoods: Array) -> Array:
    """Return the log-likelihoods with which the votes meet a prior from the features.

    Compression keeps a rare class near its frequency however many votes reject it, so the ratio of
    ``pooled`` to ``frequencies`` understates them. Their own compressed likelihood is the floor.
    """
    ratios = np.log(pooled / frequencies + MIN_PROBABILITY)
    leading = np.arange(len(pooled)), round_for_ties(pooled).argmax(axis=1)
    deficits = (log_likelihoods - log_likelihoods[leading][:, None]) / SATURATION_LOG_ODDS
    floors = ratios[leading][:, None] + SATURATION_LOG_ODDS * np.arcsinh(deficits)
    return np.where(round_for_ties(deficits) < 0, np.minimum(ratios, floors), ratios)


def estimate_vote_weight(confusions: Confusions) -> float:
    """Return the log-odds of one vote by a typical rater."""
    overall = np.log(confusions.panel[0])
    if len(overall) == 1:
        return 0
    is_diagonal = np.eye(len(overall), dtype=bool)
    return max(overall[is_diagonal].mean() - overall[~is_diagonal].mean(), MIN_VOTE_WEIGHT)
