"""Estimate raters' skills for ``plan``, from evidence that is independent of their own votes.

EM counts an item's only vote as evidence for that vote's rater. Raters with many unshared items
then appear accurate, and would be assigned more. Belief propagation (Liu, Peng and Ihler 2012)
scores each vote against the item's other votes and features only.
"""

from dataclasses import dataclass

import numpy as np

from subjlab.core.arrays import Array, compute_softmax, sum_by_code
from subjlab.core.votes import QuestionVotes
from subjlab.models.calibration import MIN_PRIOR_PROBABILITY, apply_calibration, fit_calibration
from subjlab.models.class_consensus import saturate_log_odds
from subjlab.models.consensus_model import ClassModel

# The support of a skill's posterior. A step of 0.05 is below the standard error after 100 votes.
SKILL_GRID = np.linspace(0.025, 0.975, 20)
# The weight, in raters, of the uniform distribution in the panel's distribution of skills.
SKILL_PRIOR_RATER_COUNT = 10
# Bounds the cost, which is one pass over the votes per iteration and point of SKILL_GRID.
ITERATION_COUNT = 8
# The feature prior is recalibrated once per this many iterations, because it is the slowest step.
CALIBRATION_INTERVAL = 3


@dataclass(frozen=True)
class SkillModel:
    """A rater reports the true class with a probability, the *skill*, and otherwise guesses.

    Attributes
    ----------
    skills : ndarray of shape (raters + 1,)
        The posterior means. The last rater is a newcomer.
    frequencies : ndarray of shape (classes,)
        The frequency of each answer, which a guess follows.
    posterior : ndarray of shape (items, classes)
    """

    skills: Array
    frequencies: Array
    posterior: Array

    def compute_expected_gains(self, item_indices: Array, rater_indices: Array) -> Array:
        """Return the expected decrease in Brier score from one more rating, as (items, raters)."""
        posterior = self.posterior[item_indices]
        squared_norms = np.sum(posterior**2, axis=1, keepdims=True)
        gains = np.zeros((len(item_indices), len(rater_indices)))
        for column, skill in enumerate(self.skills[rater_indices]):
            guesses = (1 - skill) * self.frequencies
            squares = guesses**2 * squared_norms + skill * (skill + 2 * guesses) * posterior**2
            gains[:, column] = np.sum(squares / (skill * posterior + guesses), axis=1)
        return np.maximum(gains - squared_norms, 0)


def fit_skill_model(votes: QuestionVotes, consensus: ClassModel) -> SkillModel:
    """Fit the skills to ``votes``, with the class prior of ``consensus``."""
    fractions, item_indices = votes.vote_fractions, votes.item_indices
    answer_counts = fractions.sum(axis=0) + 1
    frequencies = answer_counts / answer_counts.sum()
    guess_probabilities = fractions @ frequencies
    is_rated = votes.item_vote_counts > 0
    log_prior = feature_scores = np.broadcast_to(np.log(consensus.prior), consensus.posterior.shape)
    skill_prior = np.full(len(SKILL_GRID), 1 / len(SKILL_GRID))
    skills = np.full(votes.rater_count + 1, SKILL_GRID.mean())
    is_active = np.bincount(votes.rater_indices, minlength=len(skills)) > 0

    def compute_vote_evidence() -> Array:
        vote_skills = skills[votes.rater_indices, None]
        likelihoods = vote_skills * fractions + (1 - vote_skills) * guess_probabilities[:, None]
        return votes.weights[:, None] * np.log(likelihoods)

    vote_evidence = compute_vote_evidence()
    for iteration in range(ITERATION_COUNT):
        held_out = compute_softmax(
            log_prior[item_indices] + votes.sum_independent_votes(vote_evidence)
        )
        excess = np.sum(held_out * fractions, axis=1) - guess_probabilities
        log_likelihoods = np.column_stack(
            [
                np.bincount(
                    votes.rater_indices, np.log(guess_probabilities + skill * excess), len(skills)
                )
                for skill in SKILL_GRID
            ]
        )
        skill_posterior = compute_softmax(np.log(skill_prior) + log_likelihoods)
        skill_prior = skill_posterior[is_active].sum(axis=0)
        skill_prior += SKILL_PRIOR_RATER_COUNT / len(SKILL_GRID)
        skills = skill_posterior @ SKILL_GRID
        vote_evidence = compute_vote_evidence()
        evidence = sum_by_code(item_indices, vote_evidence, votes.item_count)
        if consensus.prior.ndim == 2 and iteration % CALIBRATION_INTERVAL == 1:
            targets = compute_softmax(log_prior + evidence)[is_rated]
            parameters = fit_calibration(feature_scores[is_rated], targets, evidence[is_rated])
            log_prior = np.log(
                apply_calibration(feature_scores, parameters) + MIN_PRIOR_PROBABILITY
            )
    posterior = compute_softmax(saturate_log_odds(compute_softmax(log_prior + evidence)))
    return SkillModel(skills, frequencies, posterior)
