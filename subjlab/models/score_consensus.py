"""The consensus of an ordinal or continuous question: a score with an interval for each item."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import ndtr
from scipy.stats import linregress

from subjlab.core.arrays import Array, average_by_code, round_for_ties
from subjlab.core.intervals import NORMAL_QUANTILE
from subjlab.core.questions import OrderedQuestion, OrdinalQuestion
from subjlab.core.scales import MAX_ORDINAL_STEP_COUNT, has_modal_floor
from subjlab.core.votes import QuestionVotes
from subjlab.models.class_consensus import fit_class_consensus
from subjlab.models.consensus_model import ConsensusModel
from subjlab.models.rater_effects import RaterEffects
from subjlab.models.score_estimation import (
    ScoreEstimate,
    estimate_continuous_scores,
    estimate_ordinal_scores,
)

# Noise is measured from the ratings beyond each item's first. With fewer, it is assumed.
MIN_REPEATED_RATINGS = 5
# The fraction of the ratings' variance that is then taken to be noise.
ASSUMED_NOISE_VARIANCE = 0.1
# With more than this fraction of the scores at the top, the scale cannot tell the best items apart.
CEILING_EFFECT_FRACTION = 0.5
# A line fits any two points exactly, so a regression needs more.
MIN_REGRESSION_ITEMS = 3
# The features never explain all of the variance, so that ratings can always overrule them.
MIN_UNEXPLAINED_FRACTION = 0.05
# With fewer true scores, the panel's common bias is not estimated.
MIN_GOLD_ITEMS = 8
# Keeps the scale from collapsing or reversing if the panel's scores say nothing about the truth.
MIN_GOLD_SLOPE = 0.1
# A true score is exact, but a variance of 0 cannot be inverted.
GOLD_VARIANCE = 1e-16
# In standard deviations. It makes a score that equals the threshold count as absent.
BOUNDARY_MARGIN = 1e-6


@dataclass(frozen=True, kw_only=True)
class ScoreConsensus:
    """A normal posterior of each item's score on the average rater's scale.

    It implements ``ConsensusModel``. Means, variances and rater effects are in standard units,
    ``(score - center) / scale``.

    Attributes
    ----------
    mean, variance : ndarray of shape (items,)
        The posterior. An unrated item has the prior.
    prior_mean, prior_variance : ndarray of shape (items,)
        The distribution before the ratings, which depends on the features if they were added.
    guess_rate : ndarray of shape (raters,)
        The fraction of each rater's answers that ignore the item.
    floor : float
        The lowest possible score. It is 0 for a measurement that is never negative.
    gold : ndarray of shape (items,)
        The true scores, as in ``Panel.gold``.
    is_noise_measured : bool
        Whether enough items have two ratings. If not, each score is the mean of the ratings.
    presence_model : ConsensusModel or None
        Decides presence where any continuous score above the floor counts, because a mean is
        above the floor as soon as one rating is.
    """

    question: OrderedQuestion
    center: float
    scale: float
    floor: float
    mean: Array
    variance: Array
    prior_mean: Array
    prior_variance: Array
    effects: RaterEffects
    guess_rate: Array
    is_noise_measured: bool
    presence_model: ConsensusModel | None
    gold: Array

    @property
    def score(self) -> Array:
        """Each item's score, on the question's scale."""
        return np.where(np.isfinite(self.gold), self.gold, self.convert_to_scale(self.mean))

    @property
    def interval(self) -> tuple[Array, Array]:
        """The bounds of each score's 95% interval; NaN unless the noise was measured."""
        half_width = NORMAL_QUANTILE * np.sqrt(self.variance) if self.is_noise_measured else np.nan
        return (
            self.convert_to_scale(self.mean - half_width),
            self.convert_to_scale(self.mean + half_width),
        )

    @property
    def posterior(self) -> Array:
        """The probabilities of absent and present, of shape (items, 2)."""
        if self.presence_model is not None:
            return self.presence_model.posterior
        absent = self.compute_cdf(self.question.boundary + BOUNDARY_MARGIN * self.scale)
        absent = np.where(np.isinf(self.gold), self.gold < 0, absent)
        return round_for_ties(np.c_[absent, 1 - absent])

    @property
    def rater_precisions(self) -> Array:
        """The information in one rating of each rater. The last element is a newcomer's."""
        effects = self.effects
        precisions = (1 - self.guess_rate) * effects.slope**2 / effects.error_variance
        return np.r_[precisions, precisions.mean()]

    def convert_to_scale(self, values: Array) -> Array:
        """Convert standard units to scores within the question's range."""
        return np.clip(self.center + self.scale * values, self.floor, self.question.high)

    def compute_cdf(self, scores: Array | float) -> Array:
        """Return the probability that each item's score is below ``scores``."""
        return ndtr(((scores - self.center) / self.scale - self.mean) / np.sqrt(self.variance))

    def add_features(self, votes: QuestionVotes, scores: Array) -> ScoreConsensus:
        """Replace the shared prior with a regression on the held-out (items, 1) ``scores``."""
        has_score, is_rated = np.isfinite(scores[:, 0]), votes.is_known
        predictor, response = scores[has_score & is_rated, 0], self.mean[has_score & is_rated]
        if len(predictor) < MIN_REGRESSION_ITEMS or not (np.ptp(predictor) and np.ptp(response)):
            return self
        line = linregress(predictor, response)
        if line.slope <= 0:
            return self
        unexplained = np.maximum(
            self.prior_variance - line.rvalue**2 * response.var(),
            MIN_UNEXPLAINED_FRACTION * self.prior_variance,
        )
        is_updated = has_score if self.is_noise_measured else has_score & ~is_rated
        predicted = line.intercept + line.slope * scores[:, 0]
        prior_mean = np.where(is_updated, predicted, self.prior_mean)
        prior_variance = np.where(is_updated, unexplained, self.prior_variance)
        variance = 1 / (1 / self.variance + 1 / prior_variance - 1 / self.prior_variance)
        evidence = self.mean / self.variance - self.prior_mean / self.prior_variance
        return replace(
            self,
            mean=variance * (evidence + prior_mean / prior_variance),
            variance=variance,
            prior_mean=prior_mean,
            prior_variance=prior_variance,
            presence_model=self.presence_model and self.presence_model.add_features(votes, scores),
        )

    def compute_uncertainty(self) -> Array:
        """Return half the posterior variance. Like a binary Brier score, it is at most 0.5."""
        return self.variance / 2

    def compute_expected_gains(self, item_indices: Array, rater_indices: Array) -> Array:
        """Return the decrease in ``compute_uncertainty`` from one more rating: (items, raters)."""
        variance = self.variance[item_indices, None]
        return (variance - 1 / (1 / variance + self.rater_precisions[rater_indices])) / 2

    def compute_rater_skills(self, rater_indices: Array) -> Array:
        """Return the fraction of each rater's variance that is signal."""
        signal_to_noise = self.rater_precisions[rater_indices] * self.prior_variance.mean()
        return signal_to_noise / (1 + signal_to_noise)


def find_censored_end(scores: Array, question: OrderedQuestion) -> Literal["low", "high"] | None:
    """Return the end of the scale at which scores pile up, as in a floor or a ceiling effect."""
    if has_modal_floor(scores, question.low):
        return "low"
    return "high" if np.mean(scores == question.high) > CEILING_EFFECT_FRACTION else None


def fit_score_consensus(votes: QuestionVotes, question: OrderedQuestion) -> ScoreConsensus:
    """Fit the model that suits the scale of ``question`` to its ``votes``."""
    scores = votes.values[:, 0]
    rated_indices, items = np.unique(votes.item_indices, return_inverse=True)
    center = float(scores.mean()) if len(scores) else question.present_above
    varies = len(scores) > 0 and np.ptp(scores) > 0
    scale = float(scores.std()) if varies else 1.0
    standardized = (scores - center) / scale
    is_noise_measured = varies and len(scores) - len(rated_indices) >= MIN_REPEATED_RATINGS
    data = items, votes.rater_indices, standardized, votes.rater_count, votes.weights
    is_coarse = isinstance(question, OrdinalQuestion) and (
        question.high - question.low <= MAX_ORDINAL_STEP_COUNT * question.step
    )
    if not is_noise_measured:
        estimate = ScoreEstimate(
            mean=average_by_code(items, standardized, len(rated_indices)),
            variance=ASSUMED_NOISE_VARIANCE / np.bincount(items),
            effects=RaterEffects.make_identical(votes.rater_count, ASSUMED_NOISE_VARIANCE),
            guess_rate=np.zeros(votes.rater_count),
        )
    elif is_coarse and isinstance(question, OrdinalQuestion):
        estimate = estimate_ordinal_scores(
            *data,
            low=(question.low - center) / scale,
            high=(question.high - center) / scale,
            step=question.step / scale,
            censored_end=find_censored_end(scores, question),
        )
    else:
        estimate = estimate_continuous_scores(*data)

    prior_mean, prior_variance = np.zeros(votes.item_count), np.ones(votes.item_count)
    if is_noise_measured:
        prior_mean[:] = estimate.mean.mean()
        prior_variance[:] = estimate.mean.var() + estimate.variance.mean()
    mean, variance = prior_mean.copy(), prior_variance.copy()
    mean[rated_indices], variance[rated_indices] = estimate.mean, estimate.variance
    needs_presence_model = not is_coarse and np.any(scores == question.present_above)
    needs_presence_model = needs_presence_model and question.present_above == scores.min()
    model = ScoreConsensus(
        question=question,
        center=center,
        scale=scale,
        floor=0 if np.isinf(question.low) and np.all(scores >= 0) else question.low,
        mean=mean,
        variance=variance,
        prior_mean=prior_mean,
        prior_variance=prior_variance,
        effects=estimate.effects,
        guess_rate=estimate.guess_rate,
        is_noise_measured=bool(is_noise_measured),
        presence_model=fit_class_consensus(votes) if needs_presence_model else None,
        gold=votes.gold,
    )
    return calibrate_to_gold(model, votes)


def calibrate_to_gold(model: ScoreConsensus, votes: QuestionVotes) -> ScoreConsensus:
    """Return ``model`` on the scale of the true scores, and certain of the items that have one.

    The panel's common offset and slope are shrunk by the evidence for them, as by James and Stein.
    """
    has_gold = np.isfinite(votes.gold)
    if not has_gold.any():
        return model
    truths = (votes.gold - model.center) / model.scale
    rows = has_gold & (votes.item_vote_counts > 0)
    offset, slope = 0.0, 1.0
    if rows.sum() >= MIN_GOLD_ITEMS and np.ptp(model.mean[rows]) and np.ptp(truths[rows]):
        origin, errors = model.mean[rows].mean(), truths[rows] - model.mean[rows]
        line = linregress(model.mean[rows] - origin, errors)
        shift, tilt = (
            estimate * max(1 - (error / estimate) ** 2, 0) if estimate else 0
            for estimate, error in (
                (line.intercept, line.intercept_stderr),
                (line.slope, line.stderr),
            )
        )
        slope = max(1 + tilt, MIN_GOLD_SLOPE)
        offset = shift + (1 - slope) * origin
    effects = model.effects
    return replace(
        model,
        mean=np.where(has_gold, truths, offset + slope * model.mean),
        variance=np.where(has_gold, GOLD_VARIANCE, slope**2 * model.variance),
        prior_mean=offset + slope * model.prior_mean,
        prior_variance=slope**2 * model.prior_variance,
        effects=replace(
            effects,
            offset=effects.offset - effects.slope * offset / slope,
            slope=effects.slope / slope,
        ),
    )
