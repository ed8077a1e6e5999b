"""Build a question from its declaration, inferring from the answers whatever that leaves open."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.codebook import QuestionSpec, is_threshold
from subjlab.core.errors import InputError
from subjlab.core.questions import (
    BinaryQuestion,
    ContinuousQuestion,
    MultilabelQuestion,
    NominalQuestion,
    OrderedQuestion,
    OrdinalQuestion,
    Question,
    QuestionType,
    find_name_indices,
    split_label_sets,
)
from subjlab.core.scale_words import (
    AGREEMENT_SCALE,
    BIPOLAR_SCALES,
    UNIPOLAR_SCALES,
    fold_text,
    list_spellings,
    match_word_scale,
    parse_level_numbers,
)
from subjlab.core.scales import (
    MIN_TRIMMED_SCORE_COUNT,
    Scale,
    find_step,
    infer_scale,
    infer_threshold,
    is_discrete,
)
from subjlab.core.text import format_name_list, sort_naturally

LABEL_SEPARATORS = "|;#,"
# Bounds the list of levels of a question that is declared ordinal.
MAX_LEVEL_COUNT = 1001
# A declared range has half points only if this fraction of the scores use them.
MIN_HALF_POINT_FRACTION = 0.02
# The usual binary coding that does not consist of adjacent integers.
SIGN_CODES = (-1, 1)

type Thresholds = float | Mapping[Hashable, float | str] | None


def infer_question(
    name: Hashable, answers: pd.Series, spec: QuestionSpec, reference: pd.Series | None = None
) -> Question:
    """Return the question that ``spec`` declares and ``answers`` complete.

    ``answers`` has a numeric dtype for scores. The scale and the threshold come from
    ``reference``, by default all answers, so that later answers do not change their meaning.
    """
    answers = answers.dropna()
    reference = answers if reference is None or not reference.count() else reference.dropna()
    if not pd.api.types.is_numeric_dtype(answers) and spec.type is None:
        spec = infer_text_spec(name, answers, reference, spec)
    question: Question
    if spec.type == QuestionType.MULTILABEL or spec.separator:
        question = build_multilabel_question(name, answers, spec)
    elif has_named_answers(answers, spec):
        observed = list_spellings(answers)
        if observed.empty and not spec.levels:
            raise InputError(f"{name} is nominal, but has no answer yet. Declare its levels.")
        question = NominalQuestion(
            name=name, answers=spec.levels or tuple(sort_naturally(observed))
        )
        if spec.type == QuestionType.BINARY and len(question.answers) > 2:
            raise InputError(f"{name} is declared binary, but has {question.describe_scale()}.")
    else:
        question = build_graded_question(name, answers, reference, spec)
    return replace(question, missing_values=spec.missing_values)


def has_named_answers(answers: pd.Series, spec: QuestionSpec) -> bool:
    """Return whether a question that is not multilabel has unordered, named answers."""
    if spec.type not in (None, QuestionType.BINARY):
        return spec.type == QuestionType.NOMINAL
    if spec.type == QuestionType.BINARY and spec.levels:
        return True
    is_scale_declared = spec.range is not None or spec.present_above is not None
    return not (pd.api.types.is_numeric_dtype(answers) or is_scale_declared or answers.empty)


def infer_text_spec(
    name: Hashable, answers: pd.Series, reference: pd.Series, spec: QuestionSpec
) -> QuestionSpec:
    """Return ``spec`` with the type that text answers show, or unchanged if they are nominal."""
    distinct = pd.Series(spec.levels or reference.unique(), dtype="str")
    all_distinct = pd.Series(spec.levels or answers.unique(), dtype="str")
    # A column called label holds classes, such as "1 - cat" or "low", unless they are opinions.
    holds_classes = fold_text(name) == "label"
    if not holds_classes and is_numbered_scale(distinct if spec.levels else reference):
        return replace(spec, type=QuestionType.ORDINAL)
    scales = [AGREEMENT_SCALE] if holds_classes else [*BIPOLAR_SCALES, *UNIPOLAR_SCALES]
    if match_word_scale(distinct, scales)[0]:
        return replace(spec, type=QuestionType.ORDINAL)
    separator = find_label_separator(distinct) or find_label_separator(all_distinct)
    return replace(spec, separator=spec.separator or separator)


def is_numbered_scale(answers: pd.Series) -> bool:
    """Return whether each answer has a number, at least two have names, and no number has two."""
    distinct = pd.Series(answers.dropna().astype("str").unique(), dtype="str")
    distinct = distinct[~distinct.map(fold_text).duplicated()]
    numbers = pd.Series(parse_level_numbers(distinct))
    named_count = pd.to_numeric(distinct, errors="coerce").isna().sum()
    return bool(named_count >= 2 and not numbers.hasnans and numbers.is_unique)


def find_label_separator(distinct: pd.Series) -> str | None:
    """Return the character that joins labels in the ``distinct`` answers, or None.

    A label recurs alone or at another position, unlike the ``Yes`` of ``Yes, definitely``. A comma
    also occurs in ordinary answers, so most of the parts that it separates must recur.
    """
    for separator in LABEL_SEPARATORS:
        if not distinct.str.contains(separator, regex=False).any():
            continue
        parts = split_label_sets(distinct, separator)
        is_joined = parts.index.duplicated(keep=False)
        positions = np.where(is_joined, parts.groupby(level=0).cumcount(), -1)
        recurs = pd.Series(positions).groupby(parts.to_numpy()).nunique() > 1
        fraction = recurs[parts[is_joined].unique()].mean()
        if fraction > (0.5 if separator == "," else 0):
            return separator
    return None


def build_multilabel_question(
    name: Hashable, answers: pd.Series, spec: QuestionSpec
) -> MultilabelQuestion:
    """Return a multilabel question. By default its separator is the first one that occurs."""
    distinct = pd.Series(answers.unique(), dtype="str")
    separator = spec.separator or next(
        (mark for mark in LABEL_SEPARATORS if distinct.str.contains(mark, regex=False).any()),
        LABEL_SEPARATORS[0],
    )
    labels = spec.levels or sort_naturally(list_spellings(split_label_sets(distinct, separator)))
    if not len(labels):
        raise InputError(f"{name} is multilabel, but no answer has a label. Declare its levels.")
    return MultilabelQuestion(name=name, labels=tuple(map(str, labels)), separator=separator)


def build_graded_question(
    name: Hashable, answers: pd.Series, reference: pd.Series, spec: QuestionSpec
) -> Question:
    """Return a binary, ordinal or continuous question whose range covers the valid answers."""
    scores = parse_level_numbers(answers)
    has_words = np.isnan(parse_level_numbers(reference)).any()
    if spec.levels or (spec.type == QuestionType.ORDINAL and has_words):
        return build_question_from_levels(name, answers, reference, spec)
    scores, reference_scores = (
        values[np.isfinite(values)] for values in (scores, parse_level_numbers(reference))
    )
    if len(reference_scores) >= MIN_TRIMMED_SCORE_COUNT and is_discrete(reference_scores):
        # A later score between the levels is invalid, and does not change the type.
        is_binary = infer_numeric_type(reference_scores) == QuestionType.BINARY
        scores = scores[scores % (1 if is_binary else 0.5) == 0]
    scale = Scale(*spec.range) if spec.range else infer_scale(reference_scores)
    threshold = infer_threshold(reference_scores, scale)
    low, high = scale
    if spec.range:
        scores = scores[(scores >= low) & (scores <= high)]
    elif spec.type == QuestionType.ORDINAL and not np.isfinite(scale).all():
        low, high = scores.min(), scores.max()
    elif spec.type != QuestionType.BINARY:
        low, high = scores.min(initial=low), scores.max(initial=high)

    question_type = spec.type or infer_numeric_type(np.r_[low, scores, high])
    if question_type == QuestionType.BINARY:
        if not spec.range and (low, high) != SIGN_CODES and high - low != 1:
            low, high = 0, 1
        blank_is_absent = bool(spec.blank_is_absent)
        return BinaryQuestion(
            name=name, low=low, high=high, present_above=low, blank_is_absent=blank_is_absent
        )
    question: OrderedQuestion
    if question_type == QuestionType.CONTINUOUS:
        question = ContinuousQuestion(name=name, low=low, high=high, present_above=threshold)
    else:
        is_half_point = np.r_[scores, high] % 1 == (low + 0.5) % 1
        is_rare = is_half_point.mean() < MIN_HALF_POINT_FRACTION
        is_stray = spec.range and is_rare and not is_half_point[-1]
        step = 0.5 if is_half_point.any() and not is_stray else 1
        if not step <= high - low < MAX_LEVEL_COUNT * step:
            raise InputError(
                f"{name} cannot be ordinal from {low:g} to {high:g}. Declare its levels, "
                'or type = "continuous".'
            )
        levels = tuple(np.arange(low, high + step / 2, step).tolist())
        question = OrdinalQuestion(
            name=name,
            low=low,
            high=high,
            present_above=threshold,
            levels=levels,
            level_names=name_numbered_levels(levels, answers),
        )
    return set_threshold(question, spec.present_above)


def infer_numeric_type(scores: Array) -> QuestionType:
    """Return the type of ``scores``, which include the ends of their scale."""
    if not (np.isfinite(scores).all() and is_discrete(scores)):
        return QuestionType.CONTINUOUS
    is_binary = (np.ptp(scores) == 1 and find_step(scores) == 1) or set(scores) == set(SIGN_CODES)
    return QuestionType.BINARY if is_binary else QuestionType.ORDINAL


def name_numbered_levels(levels: Sequence[float], answers: pd.Series) -> tuple[str, ...]:
    """Return each level's longest spelling among text ``answers``; nothing for numeric ones."""
    if pd.api.types.is_numeric_dtype(answers) or answers.empty:
        return ()
    distinct = pd.Series(sorted(sorted(map(str, answers.unique())), key=len), dtype="str")
    names = dict(zip(parse_level_numbers(distinct), distinct, strict=True))
    return tuple(names.get(level, f"{level:g}") for level in levels)


def build_question_from_levels(
    name: Hashable, answers: pd.Series, reference: pd.Series, spec: QuestionSpec
) -> OrderedQuestion:
    """Return an ordinal question with declared levels, or with those of a known word scale."""
    # If a later answer is not in the scale, the reference alone gives the levels.
    for candidates in (answers, reference):
        distinct = pd.Series(spec.levels or candidates.unique(), dtype="str")
        word_levels, is_bipolar = match_word_scale(distinct, [*BIPOLAR_SCALES, *UNIPOLAR_SCALES])
        if word_levels:
            break
    names = pd.Series(spec.levels or word_levels, dtype="str")
    if len(names) < 2:
        raise InputError(
            f"The order of the answers to {name} ({format_name_list(distinct)}) is unknown. "
            "List at least two in the codebook's levels, lowest first."
        )
    levels = parse_level_numbers(names)
    if np.isnan(levels).any():
        levels = np.arange(1.0, len(names) + 1)
    elif (np.diff(levels) <= 0).any():
        raise InputError(f"The levels of {name} must ascend; got {format_name_list(names)}.")
    scale = Scale(float(levels[0]), float(levels[-1]))
    question = OrdinalQuestion(
        name=name,
        low=scale.low,
        high=scale.high,
        present_above=(scale.low + scale.high) / 2,
        levels=tuple(levels.tolist()),
        level_names=() if pd.to_numeric(names, errors="coerce").notna().all() else tuple(names),
    )
    if not is_bipolar:
        scores = question.encode_answers(reference)[:, 0]
        question = replace(question, present_above=infer_threshold(scores, scale))
    return set_threshold(question, spec.present_above)


def set_threshold(question: OrderedQuestion, threshold: float | str | None) -> OrderedQuestion:
    """Return ``question`` with ``threshold``, a number or a level's name, unless that is None."""
    if threshold is None:
        return question
    if isinstance(threshold, str):
        names = question.level_names if isinstance(question, OrdinalQuestion) else ()
        if np.isnan(find_name_indices(pd.Series([threshold]), names)[0]):
            raise InputError(
                f"present_above for {question.name} must be a number or one of its levels; "
                f"got {threshold!r}."
            )
        threshold = question.encode_answers(pd.Series([threshold])).item()
    return replace(question, present_above=float(threshold))


def apply_thresholds(
    questions: Sequence[Question], present_above: Thresholds
) -> tuple[Question, ...]:
    """Set the threshold of every ordered question, or of those that a dictionary names."""
    if present_above is None:
        return tuple(questions)
    ordered = [question for question in questions if isinstance(question, OrderedQuestion)]
    if not isinstance(present_above, Mapping | str) and is_threshold(present_above):
        present_above = {question.name: present_above for question in ordered}
    if not isinstance(present_above, Mapping) or not all(map(is_threshold, present_above.values())):
        raise InputError(
            "present_above must be a finite number, or a dictionary of one for each question; "
            f"got present_above={present_above!r}."
        )
    updated = {}
    for name, threshold in present_above.items():
        matches = [question for question in ordered if fold_text(question.name) == fold_text(name)]
        matches.sort(key=lambda question: question.name != name)
        if not matches:
            names = format_name_list(question.name for question in ordered) or "none"
            raise InputError(
                f"present_above names {name!r}, which is not an ordinal or continuous question. "
                f"Those are: {names}."
            )
        updated[matches[0].name] = set_threshold(matches[0], threshold)
    return tuple(updated.get(question.name, question) for question in questions)
