"""Recognize values that stand for "not rated", or are typing errors, among a question's answers."""

from collections.abc import Hashable
from itertools import product

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.question_inference import is_numbered_scale
from subjlab.core.scale_words import BIPOLAR_SCALES, UNIPOLAR_SCALES, fold_text, match_word_scale
from subjlab.core.scales import MIN_TRIMMED_SCORE_COUNT, SLIDER_CEILINGS, find_step, is_discrete

NON_ANSWER_PATTERN = (
    r"[-0-9\s:=.()]*(?:i )?(?:do(?:n.?t| not) know|not sure|unsure|not applicable|n/a"
    r"|can(?:.?t|not) (?:say|tell|judge)|no (?:opinion|answer)"
    r"|prefer not to (?:say|answer)|refused)[0-9\s()]*"
)
# The usual codes of survey software, such as -9, 99 and 997.
MISSING_CODE_PATTERN = r"-9|-?9+[789]|-?7{2,}|-?8{2,}"
# Up to this many distinct values at each end can be codes, as 97, 98 and 99 are.
MAX_CODE_COUNT = 3
# A scale whose every level is used, in this many scores, ends before a gap of this many steps.
MIN_FILLED_SCALE_SCORE_COUNT, MIN_GAP_STEP_COUNT = 10, 4
# Other scores can be skewed, so the gap must be this multiple of their span, and the item's other
# ratings must be below this quantile of their distance from the median.
MIN_SKEWED_GAP_RATIO, CONTRADICTION_QUANTILE = 3, 0.9
# Scores up to this one may be the rarely used top of a usual scale. Only 9 is also a usual code.
USUAL_CEILING, SHORT_CODE = 10, 9


def find_non_answers(answers: pd.Series) -> tuple[Hashable, ...]:
    """Return the answers such as "don't know", if all the other text answers form a scale."""
    distinct = pd.Series(answers.dropna().unique(), dtype="str")
    is_non_answer = distinct.map(fold_text).astype("str").str.fullmatch(NON_ANSWER_PATTERN)
    if not is_non_answer.any():
        return ()
    others = distinct[~is_non_answer]
    levels, _ = match_word_scale(others, [*BIPOLAR_SCALES, *UNIPOLAR_SCALES])
    return tuple(distinct[is_non_answer]) if levels or is_numbered_scale(others) else ()


def find_outliers(scores: Array, item_ids: Array, *, has_longer_scale: bool) -> Array:
    """Return a mask of the few distinct ``scores`` that a wide gap separates from the rest.

    ``has_longer_scale`` says that another question has a scale to 10, which this one may share.
    """
    distinct, counts = np.unique_counts(scores)
    for low_count, high_count in product(range(MAX_CODE_COUNT, -1, -1), repeat=2):
        core = distinct[low_count : max(len(distinct) - high_count, 0)]
        core_counts = counts[low_count : low_count + len(core)]
        core_count = core_counts.sum()
        if not 2 <= len(core) < len(distinct) or 2 * core_count <= len(scores):
            continue
        values = np.setdiff1d(distinct, core, assume_unique=True)
        span, gap = np.ptp(core), np.maximum(core[0] - values, values - core[-1]).min()
        step = find_step(core) if is_discrete(core) else None
        if gap < max(span, MIN_GAP_STEP_COUNT * (step or 0)):
            continue
        is_outlier = np.isin(scores, values)
        is_code = pd.Series(values).map("{:g}".format).str.fullmatch(MISSING_CODE_PATTERN).all()
        is_code &= bool(step) or not np.any((values > 0) & (values <= SLIDER_CEILINGS[-1]))
        is_filled = bool(step) and len(core) > span and core_count >= MIN_FILLED_SCALE_SCORE_COUNT
        is_filled &= core_count - core_counts.max() > len(values)  # Not a slider left at 0.
        if np.any((values >= 0) & (values <= USUAL_CEILING)):
            is_invalid = is_filled and values.tolist() == [SHORT_CODE] and not has_longer_scale
        elif is_code or is_filled:
            is_invalid = True
        else:
            is_invalid = (
                core_count >= MIN_TRIMMED_SCORE_COUNT
                and gap >= MIN_SKEWED_GAP_RATIO * span
                and is_contradicted(scores, item_ids, is_outlier)
            )
        if is_invalid:
            return is_outlier
    return np.zeros(len(scores), bool)


def is_contradicted(scores: Array, item_ids: Array, is_outlier: Array) -> bool:
    """Return whether the outliers' items have other ratings, none of which is extreme itself."""
    distances = np.abs(scores - np.median(scores))
    is_other = ~is_outlier & pd.Series(item_ids).isin(item_ids[is_outlier]).to_numpy()
    limit = np.quantile(distances[~is_outlier], CONTRADICTION_QUANTILE)
    return bool(is_other.any() and limit > 0 and distances[is_other].max() < limit)
