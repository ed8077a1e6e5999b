"""Suspect scores: outliers from the rest of an item's evidence, after correcting for severity."""

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from scipy.stats import norm

from subjlab.core.arrays import Array, round_for_ties
from subjlab.core.panel import Panel
from subjlab.core.questions import OrdinalQuestion
from subjlab.models.score_consensus import ScoreConsensus
from subjlab.quality.recheck import (
    ERROR_PROBABILITY_DECIMALS,
    FEATURES_REASON,
    GOLD_REASON,
    MAJORITY_REASON,
    MIN_DOUBT,
    RETEST_REASON,
    SINGLE_RATER_REASON,
)

# The prior probability that a score is a slip, which is equally likely anywhere on the scale.
PRIOR_SLIP_PROBABILITY = 0.05
# A rater's many slips would inflate their noise and hide one another, so their variance is capped
# at this multiple of the median rater's.
MAX_NOISE_RATIO = 2
# One outlier per item is removed in each round, so that it does not make the other scores suspect.
MAX_OUTLIERS_PER_ITEM = 3
# Of two certain outliers, the one closer to the expected score is less urgent. Its ``doubt`` is
# reduced by up to this fraction.
SCORE_DISTANCE_WEIGHT = 0.25
# A slip is further than this many steps from the expected score, so it is not just rounding.
MIN_SLIP_STEPS = 0.75
EXPECTED_SCORE_DECIMALS = 2


def find_suspect_scores(panel: Panel, variable_index: int, model: ScoreConsensus) -> pd.DataFrame:
    """Return one ordered question's rows of ``Audit.recheck``, unsorted.

    Each rating is tested by itself, so a retest counts as further evidence about the item.
    """
    question, effects = model.question, model.effects
    items, panel_raters, scores = panel.get_variable_ratings(variable_index)
    raters = np.zeros_like(panel_raters) if panel.anonymous else panel_raters
    step = question.step if isinstance(question, OrdinalQuestion) else 0
    span = max(np.ptp(scores), step, model.scale) if len(scores) else 1
    offset, slope = effects.offset[raters], effects.slope[raters]
    typical_noise = np.median(effects.error_variance[np.unique(raters)]) if len(raters) else 1
    noise = np.minimum(effects.error_variance[raters], MAX_NOISE_RATIO * typical_noise)
    weights = (1 - model.guess_rate[raters]) * slope / effects.error_variance[raters]
    corrected = (scores - model.center) / model.scale - offset
    other_counts = np.bincount(items)[items] - 1
    # A lone rating can only be contradicted by a prior that the features made specific to its item.
    is_testable = (
        (other_counts > 0)
        | np.isfinite(model.gold[items])
        | (panel.has_features[items] & (np.ptp(model.prior_mean) > 0))
    )

    doubt, expected_scores = np.zeros((2, len(scores)))
    for _ in range(MAX_OUTLIERS_PER_ITEM):
        kept_weights = np.where(doubt > 0, 0, weights)
        precision = 1 / model.prior_variance[items] + sum_other_ratings(items, kept_weights * slope)
        evidence = (model.prior_mean / model.prior_variance)[items]
        mean = (evidence + sum_other_ratings(items, kept_weights * corrected)) / precision
        has_gold = np.isfinite(model.gold[items])
        mean[has_gold], precision[has_gold] = model.mean[items[has_gold]], np.inf
        expected = model.convert_to_scale(offset + slope * mean)
        deviation = np.sqrt(model.scale**2 * (noise + slope**2 / precision) + step**2 / 12)
        distance = np.abs(scores - expected)
        log_odds = (
            logit(PRIOR_SLIP_PROBABILITY)
            - np.log(span + step)
            - norm.logpdf(distance, 0, deviation)
        )
        is_suspect = is_testable & (doubt == 0) & (expit(log_odds) > MIN_DOUBT)
        candidates = np.flatnonzero(is_suspect & (distance > MIN_SLIP_STEPS * step))
        candidates = candidates[np.argsort(-round_for_ties(log_odds[candidates]), kind="stable")]
        rows = candidates[np.unique(items[candidates], return_index=True)[1]]
        closeness = 1 - np.minimum(distance[rows] / span, 1)
        doubt[rows] = expit(log_odds[rows]) * (1 - SCORE_DISTANCE_WEIGHT * closeness)
        expected_scores[rows] = expected[rows]

    rows = np.flatnonzero(doubt)
    is_retest = pd.MultiIndex.from_arrays([items, panel_raters]).duplicated(keep=False)
    # The first condition that holds decides the reason.
    conditions = {
        GOLD_REASON: np.isfinite(model.gold[items[rows]]),
        FEATURES_REASON: other_counts[rows] == 0,
        RETEST_REASON: is_retest[rows] & (other_counts[rows] == 1),
        SINGLE_RATER_REASON: other_counts[rows] == 1,
    }
    reasons = np.select(list(conditions.values()), list(conditions), default=MAJORITY_REASON)
    return pd.DataFrame(
        {
            "item": panel.items[items[rows]],
            "rater": panel.raters[panel_raters[rows]],
            "state": pd.Index(question.states).repeat(len(rows)),
            "given": question.format_scores(scores[rows]),
            "expected": question.format_scores(
                expected_scores[rows].round(EXPECTED_SCORE_DECIMALS)
            ),
            "doubt": doubt[rows].round(ERROR_PROBABILITY_DECIMALS),
            "reason": pd.Index(reasons, dtype="str"),
        }
    )


def sum_other_ratings(items: Array, values: Array) -> Array:
    """Return, for each rating, the sum of ``values`` over the item's other ratings."""
    return np.bincount(items, values)[items] - values
