"""Recognize ordinal answers that are written in words, with or without their numbers."""

import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array

NUMBER = r"[-+]?[0-9]+(?:\.[0-9]+)?"
# "4", "4 - Good", "4: Good", "4 (Good)" and "4 stars"; or "Good (4)".
NUMBERED_LEVEL_PATTERN = (
    rf"^(?:({NUMBER})(?:(?:\s*[-–—:=.)]\s*|\s+)[^0-9\s][^0-9]*)?|[^0-9]+\(({NUMBER})\))$"
)

# Each scale lists its levels in ascending order. "/" separates the synonyms of one level.
AGREEMENT_SCALE = (
    "strongly disagree/completely disagree/totally disagree, disagree, "
    "somewhat disagree/slightly disagree/tend to disagree, "
    "neutral/neither agree nor disagree/neither disagree nor agree/neither agree or disagree"
    "/neither/undecided, somewhat agree/slightly agree/tend to agree, agree, "
    "strongly agree/completely agree/totally agree"
)
# These are symmetric about their middle level, which is the default threshold.
BIPOLAR_SCALES = (
    AGREEMENT_SCALE,
    "very dissatisfied/extremely dissatisfied/very unsatisfied, dissatisfied/unsatisfied, "
    "somewhat dissatisfied/slightly dissatisfied, neutral/neither satisfied nor dissatisfied, "
    "somewhat satisfied/slightly satisfied, satisfied, very satisfied/extremely satisfied",
    "very unlikely/extremely unlikely, unlikely, somewhat unlikely, "
    "neutral/neither likely nor unlikely, somewhat likely, likely, very likely/extremely likely",
    "dislike extremely, dislike very much, dislike moderately, dislike slightly, "
    "neither like nor dislike, like slightly, like moderately, like very much, like extremely",
)
UNIPOLAR_SCALES = (
    "never, rarely/seldom, occasionally, sometimes, often/frequently, usually/very often, always",
    "terrible/very poor/very bad, poor/bad, fair/average/ok/okay, good, very good, excellent",
    "none/absent/normal, minimal, mild, moderate, severe, very severe",
    "none, very low, low, medium/moderate, high, very high",
    "not at all, slightly/a little, somewhat, moderately, very/very much/a lot, extremely",
)
NEGATIVE_ANSWER_PATTERN = re.compile(
    r"0|n|no|none|false|neg|negative|absent|normal|benign|healthy|ham|no[tn]?[-_ ].+"
)
# Two words, such as good and bad, are a binary question.
MIN_SCALE_WORD_COUNT = 3


def fold_text(text: Hashable) -> str:
    """Return ``text`` without differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def is_negative_answer(answer: Hashable) -> bool:
    """Return whether ``answer`` is a usual word for the absence of a finding."""
    return bool(NEGATIVE_ANSWER_PATTERN.fullmatch(fold_text(answer)))


def fold_answer(answer: object) -> str:
    """Return ``fold_text``, with ``TRUE`` and ``01`` as ``1``, as a spreadsheet may save them."""
    text = fold_text(str(answer))
    return {"true": "1", "false": "0"}.get(text) or re.sub(r"^0+(?=[0-9]+$)", "", text)


def list_spellings(answers: pd.Series) -> pd.Index:
    """Return the distinct answers, with only the most frequent of those that fold to one text."""
    counts = answers.value_counts(sort=False).sort_index(key=lambda names: names.astype("str"))
    names = counts[counts > 0].sort_values(ascending=False, kind="stable").index.astype(object)
    return pd.Index(names[~names.map(fold_answer).duplicated()].tolist())


def parse_level_numbers(answers: pd.Series) -> Array:
    """Return the number in each answer, such as 4 for ``4 - Good``, or NaN if it has none."""
    if pd.api.types.is_numeric_dtype(answers):
        return answers.to_numpy(float, na_value=np.nan) + 0.0  # Converts -0.0 to 0.0.
    codes, distinct = pd.factorize(answers)
    text = pd.Series(distinct, dtype="str").str.replace("−", "-")
    leading, trailing = (column for _, column in text.str.extract(NUMBERED_LEVEL_PATTERN).items())
    return np.r_[leading.fillna(trailing).to_numpy(float, na_value=np.nan), np.nan][codes]


def match_word_scale(answers: Iterable[str], scales: Iterable[str]) -> tuple[list[str], bool]:
    """Return the ordered levels of the first of ``scales`` that has all ``answers``.

    The second result is whether that scale is bipolar. A bipolar scale includes the opposite of
    each answer, so that its midpoint is neutral. The list is empty if no scale matches.
    """
    spellings = {fold_text(answer).replace("_", " "): answer for answer in answers}
    for scale in scales:
        synonyms = [level.split("/") for level in scale.split(", ")]
        ranks = {word: rank for rank, words in enumerate(synonyms) for word in words}
        if not spellings.keys() <= ranks.keys():
            continue
        names = {ranks[word]: answer for word, answer in spellings.items()}
        if len(names) < max(len(spellings), MIN_SCALE_WORD_COUNT):
            continue
        is_bipolar = scale in BIPOLAR_SCALES
        if is_bipolar:
            for opposite in [len(synonyms) - 1 - rank for rank in names]:
                names.setdefault(opposite, synonyms[opposite][0])
        return [names[rank] for rank in sorted(names)], is_bipolar
    return [], False
