"""Estimate true classes and raters' confusions together, by expectation-maximization."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subjlab.core.arrays import (
    Array,
    compute_softmax,
    compute_softmax_and_logsumexp,
    round_for_ties,
)
from subjlab.models.cell_votes import MIN_PROBABILITY, CellVotes, impose_gold
from subjlab.models.confusion import Confusions, sum_subtypes
from subjlab.models.weighted_vote import compute_weighted_shares

# The weighted vote's share of the labels in the M-step. It keeps each class tied to its name.
VOTE_SHARE, SUBTYPE_VOTE_SHARE = 0.1, 0.25
# Few items say little about the confusions, so the vote also has the weight of this many items.
VOTE_PRIOR_ITEM_COUNT = 15
# EM has converged when an iteration changes an item's probabilities by less than this on average.
TOLERANCE = 1e-3
# An anchored class is limited to its share raised to this power, so stray votes give it little.
ANCHOR_EXPONENT = 3
# Keeps the log frequency finite for an answer that nobody gave.
ANSWER_PSEUDOCOUNT = 0.01
# The held-out likelihood of two models is compared on at most this many items, in this many folds.
MAX_COMPARED_ITEM_COUNT, COMPARISON_FOLD_COUNT = 10_000, 5
# Subtypes must raise it by this many standard errors. EM saw every fold, which is worth up to 3.
MIN_SUBTYPE_Z_SCORE = 4


@dataclass(frozen=True)
class ClassParameters:
    """The raters' confusions, and the (classes, subtypes) frequencies of the items."""

    confusions: Confusions
    frequencies: Array

    @classmethod
    def fit(
        cls, votes: CellVotes, joint: Array, answer_frequencies: Array, rater_count: int
    ) -> ClassParameters:
        """Run the M-step on the (rows, classes, subtypes) probabilities ``joint``."""
        counts = (votes.matrix.T @ flatten(joint)).reshape(-1, *joint.shape[1:])
        frequencies = (
            np.tensordot(np.ones(len(joint)), joint, 1)
            + answer_frequencies[:, None] / joint.shape[2]
        )
        confusions = Confusions(votes.keys, counts, answer_frequencies, rater_count)
        return cls(confusions, frequencies / frequencies.sum())

    def compute_log_likelihoods(self, votes: CellVotes) -> Array:
        """Return each row's log-likelihood, with a column for each class and subtype."""
        probabilities = self.confusions.compute_probabilities(*votes.cells)
        return np.asarray(votes.matrix @ flatten(np.log(probabilities)))

    def compute_joint(self, log_likelihoods: Array, prior: Array | None) -> tuple[Array, Array]:
        """Return the (rows, classes, subtypes) posterior, and each row's marginal log-likelihood.

        A (rows, classes) ``prior`` replaces the class frequencies.
        """
        logits = log_likelihoods + np.log(self.frequencies).ravel()
        if prior is not None:
            ratios = prior / self.frequencies.sum(axis=1)
            logits += np.log(ratios).repeat(self.frequencies.shape[1], axis=1)
        joint, totals = compute_softmax_and_logsumexp(logits)
        return joint.reshape(len(logits), *self.frequencies.shape) + MIN_PROBABILITY, totals


class ClassEstimate(NamedTuple):
    """The parameters, the probabilities that they were fitted to, and whether EM converged."""

    parameters: ClassParameters
    joint: Array
    has_converged: bool


def flatten(values: Array) -> Array:
    """Return (rows, classes, subtypes) ``values`` with one column per class and subtype."""
    return values.reshape(len(values), values.shape[1] * values.shape[2])


def estimate_classes(
    votes: CellVotes,
    shares: Array,
    prior: Array | None,
    *,
    rater_count: int,
    has_subtypes: bool,
    max_iter: int,
) -> ClassEstimate:
    """Run EM from the (rows, classes) ``shares`` of the weighted vote."""
    answer_counts = np.bincount(votes.cells[1], votes.matrix.sum(axis=0), votes.class_count)
    answer_frequencies = (answer_counts + ANSWER_PSEUDOCOUNT) / np.sum(
        answer_counts + ANSWER_PSEUDOCOUNT
    )
    # An item starts as clear to the extent that the vote supports its class.
    subtype_shares = np.stack([shares, 1 - shares], axis=2) if has_subtypes else 1
    joint, posterior = shares[:, :, None] * subtype_shares, shares
    vote_share = SUBTYPE_VOTE_SHARE if has_subtypes else VOTE_SHARE
    vote_share += (1 - vote_share) * VOTE_PRIOR_ITEM_COUNT / (VOTE_PRIOR_ITEM_COUNT + len(shares))
    caps = compute_softmax(ANCHOR_EXPONENT * np.log(shares)) + MIN_PROBABILITY
    is_anchored = np.zeros(votes.class_count, bool)
    for _ in range(max_iter):
        labels = vote_share * shares + (1 - vote_share) * posterior
        labels[:, is_anchored] = np.minimum(labels[:, is_anchored], caps[:, is_anchored])
        blended = joint * (impose_gold(labels, votes.gold_classes) / posterior)[:, :, None]
        parameters = ClassParameters.fit(votes, blended, answer_frequencies, rater_count)
        overall = parameters.confusions.panel[0]
        # A class whose items mostly get another answer is absorbing that answer's items, so from
        # then on it is anchored: it has no more of an item than the vote gives it.
        is_anchored |= round_for_ties(overall.max(axis=0) - overall.diagonal()) > 0
        joint, _ = parameters.compute_joint(parameters.compute_log_likelihoods(votes), prior)
        previous, posterior = posterior, sum_subtypes(joint)
        if np.abs(posterior - previous).sum() <= TOLERANCE * len(posterior):
            return ClassEstimate(parameters, blended, True)
    return ClassEstimate(parameters, blended, False)


def compute_held_out_log_likelihoods(votes: CellVotes, estimate: ClassEstimate) -> Array:
    """Return each row's log-likelihood under an M-step that leaves out its fold."""
    confusions = estimate.parameters.confusions
    folds = np.arange(len(estimate.joint)) % COMPARISON_FOLD_COUNT
    results = []
    for fold in range(COMPARISON_FOLD_COUNT):
        training, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        parameters = ClassParameters.fit(
            votes.select_rows(training),
            estimate.joint[training],
            confusions.frequencies,
            confusions.rater_count,
        )
        log_likelihoods = parameters.compute_log_likelihoods(votes.select_rows(test))
        results.append(parameters.compute_joint(log_likelihoods, None)[1])
    return np.concatenate(results)


def needs_subtypes(votes: CellVotes, *, rater_count: int, max_iter: int) -> bool:
    """Return whether clear and hard items predict held-out votes better than one kind does."""
    row_count = votes.matrix.shape[0]
    votes = votes.select_rows(np.arange(0, row_count, row_count // MAX_COMPARED_ITEM_COUNT + 1))
    log_likelihoods = []
    for has_subtypes in (False, True):
        shares = compute_weighted_shares(votes, has_subtypes=has_subtypes)
        estimate = estimate_classes(
            votes,
            shares,
            None,
            rater_count=rater_count,
            has_subtypes=has_subtypes,
            max_iter=max_iter,
        )
        log_likelihoods.append(compute_held_out_log_likelihoods(votes, estimate))
    gains = log_likelihoods[1] - log_likelihoods[0]
    return bool(gains.sum() > MIN_SUBTYPE_Z_SCORE * gains.std() * np.sqrt(len(gains)))
