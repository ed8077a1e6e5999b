"""Infer a numeric question's range and presence threshold from its scores."""

from math import ceil, floor, inf, log10
from typing import NamedTuple

import numpy as np

from subjlab.core.arrays import Array

# A scale with more steps than this is continuous. It admits 0 to 10 in half points.
MAX_ORDINAL_STEP_COUNT = 20
# With fewer scores, it is unremarkable for an end of the scale to be used only once.
MIN_TRIMMED_SCORE_COUNT = 20
# One extreme score at each end, or one per this many, does not count towards the scale.
SCORES_PER_TRIMMED_SCORE = 1000
# The usual scales that start at 1. A single top score completes one, and a single 0 is stray.
ONE_BASED_CEILINGS = (5, 7, 9)
# The usual upper ends of sliders. Scores must span most of one for it to be assumed.
SLIDER_CEILINGS = (1, 5, 7, 10, 100)
SLIDER_LOW_FRACTION, SLIDER_HIGH_FRACTION = 0.35, 0.7
# A scale is symmetric about 0 if its shorter side reaches this fraction of the longer one.
MIN_BIPOLAR_FRACTION = 0.25
# On a slider every value is rare, so the floor must also hold this fraction of the scores.
MIN_FLOOR_FRACTION = 0.1


class Scale(NamedTuple):
    """The ends of a scale, which are infinite for a measurement with no conventional range."""

    low: float
    high: float


def find_step(scores: Array) -> float | None:
    """Return 1 for whole numbers, 0.5 for half points, and None for anything finer."""
    return next((step for step in (1, 0.5) if not (scores % step).any()), None)


def is_discrete(scores: Array) -> bool:
    """Return whether ``scores`` lie on at most ``MAX_ORDINAL_STEP_COUNT`` steps."""
    step = find_step(scores)
    return step is not None and np.ptp(scores) <= MAX_ORDINAL_STEP_COUNT * step


def trim_extremes(scores: Array) -> Array:
    """Return the sorted scores without the few extreme ones, which could be typing errors."""
    scores = np.sort(scores)
    if len(scores) < MIN_TRIMMED_SCORE_COUNT:
        has_stray_zero = scores[0] == 0 < scores[1:2].sum() and scores[-1] in ONE_BASED_CEILINGS
        return scores[1:] if has_stray_zero else scores
    count = max(len(scores) // SCORES_PER_TRIMMED_SCORE, 1)
    trimmed = scores[count:-count]
    if trimmed[0] == trimmed[-1]:
        return scores
    if scores[0] == 0 and scores[-1] == trimmed[-1] == 10:  # A single 0 completes 0 to 10.
        return scores
    completes_scale = trimmed[0] >= 1 and scores[-1] == trimmed[-1] + 1 in ONE_BASED_CEILINGS
    return scores[count:] if completes_scale else trimmed


def infer_scale(scores: Array) -> Scale:
    """Return the conventional scale that holds all but the most extreme of the finite ``scores``.

    Examples
    --------
    >>> infer_scale(np.array([2, 3, 4, 4, 5]))
    Scale(low=1, high=5)
    >>> infer_scale(np.array([-60.0, 12.5, 95.0]))
    Scale(low=-100, high=100)
    """
    if not len(scores):
        return Scale(0, 1)
    scores = trim_extremes(scores)
    low, high = scores[0], scores[-1]
    extent = max(-low, high)
    is_bipolar = low < 0 and min(-low, high) >= MIN_BIPOLAR_FRACTION * extent
    if is_discrete(scores):
        if is_bipolar:
            return Scale(-ceil(extent), ceil(extent))
        if low < 0 or high > MAX_ORDINAL_STEP_COUNT:
            return Scale(floor(low), max(ceil(high), floor(low) + 1))
        if low < 1 or high == 1:
            return Scale(0, 10 if 7 < high < 10 else max(ceil(high), 1))
        return Scale(1, 9 if 7 < high < 9 else ceil(high))
    for ceiling in SLIDER_CEILINGS:
        if SLIDER_HIGH_FRACTION * ceiling < extent <= ceiling:
            if is_bipolar:
                return Scale(-ceiling, ceiling)
            if 0 <= low < SLIDER_LOW_FRACTION * ceiling:
                return Scale(1 if low >= 1 and ceiling in ONE_BASED_CEILINGS else 0, ceiling)
    return Scale(-inf, inf)


def has_modal_floor(scores: Array, floor_score: float) -> bool:
    """Return whether ``floor_score`` is the most common score, as where most states are absent."""
    floor_count = np.count_nonzero(scores == floor_score)
    if floor_count < max(MIN_FLOOR_FRACTION * len(scores), 1):
        return False
    return bool(floor_count == np.unique_counts(scores).counts.max())


def infer_threshold(scores: Array, scale: Scale) -> float:
    """Return the floor if it is 0 or 1 and the most common score, or else the scale's midpoint."""
    if np.isfinite(scale).all():
        is_floor_absent = scale.low in (0, 1) and has_modal_floor(scores, scale.low)
        return scale.low if is_floor_absent else (scale.low + scale.high) / 2
    if not len(scores):
        return 0
    trimmed = trim_extremes(scores)
    low, high = trimmed[0], trimmed[-1]
    if low == high or (low in (0, 1) and has_modal_floor(scores, low)):
        return float(low)
    # Rounding to the span's leading digit keeps the threshold from moving with each new extreme.
    return float(round((low + high) / 2, -floor(log10((high - low) / 2))))
