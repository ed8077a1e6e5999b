"""Check parsed answers against their scale, and log what may surprise the user."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subjlab.core.question_inference import SIGN_CODES
from subjlab.core.questions import (
    GradedQuestion,
    NominalQuestion,
    OrdinalQuestion,
    QuestionType,
    simplify_number,
)
from subjlab.core.scale_words import parse_level_numbers
from subjlab.core.scales import Scale, infer_scale
from subjlab.core.text import format_count, format_name_list
from subjlab.io.missing_codes import find_outliers
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.question_types import ParsedQuestion

# With fewer second ratings, it is unremarkable that raters never differ.
MIN_CONSTANT_REPEAT_COUNT = 10
# Once this many ratings reach the top of an inferred scale, a sheet may not go beyond it.
MIN_CEILING_RATINGS = 5
# scikit-learn's label for an unlabelled row.
UNLABELLED_CODE = -1


def check_declared_scale(parsed: ParsedQuestion) -> None:
    """Raise ``InputError`` at the first answer that the question does not allow."""
    question = parsed.question
    parsed.check_answers(
        np.isnan(question.encode_answers(parsed.answers)[:, 0]),
        f"{{}} is not an answer to {question.name}, which is {question.type}: "
        f"{question.describe_scale()}. Correct the cell, or add it to the codebook's "
        "levels, range or missing_values.",
    )


def check_no_missing_codes(parsed_questions: Sequence[ParsedQuestion], item_ids: pd.Series) -> None:
    """Raise ``InputError`` at a value that is far off its question's undeclared scale."""
    numeric = [parsed for parsed in parsed_questions if parsed.answers.dtype == float]
    item_codes = pd.factorize(item_ids)[0] if numeric else np.array([])
    has_longer_scale = any(parsed.answers.isin([7, 8, 10]).any() for parsed in numeric)
    for parsed in parsed_questions:
        spec, answers = parsed.spec, parsed.answers
        if (
            spec.range
            or spec.levels
            or spec.type in (QuestionType.CONTINUOUS, QuestionType.NOMINAL)
        ):
            continue
        if answers.dtype == float:
            scores, items = answers.to_numpy(), item_codes[answers.index]
            is_code = find_outliers(scores, items, has_longer_scale=has_longer_scale)
            if is_code.any():
                option = format_option("missing_values", simplify_number(scores[is_code][0]))
                parsed.check_answers(
                    is_code,
                    f"{{}} is far from the other scores, {scores[~is_code].min():g} to "
                    f"{scores[~is_code].max():g}. Correct it; if it means not rated, pass "
                    f"{option}; if it is a "
                    f"score, declare the range in {format_option('codebook', 'FILE')}.",
                )
        elif answers.dtype == "category" and is_unlabelled_code(parsed):
            parsed.check_answers(
                (answers == UNLABELLED_CODE).to_numpy(),
                f"{{}} often means unlabelled. If so, pass {format_option('missing_values', -1)}; "
                f"if it is a class, pass {format_option('named', parsed.question.name)}.",
            )


def is_unlabelled_code(parsed: ParsedQuestion) -> bool:
    """Return whether a single annotator's complete column of class codes has -1 below the rest."""
    classes = set(parsed.reference.unique())
    first_chunk = parsed.chunks[0]
    is_complete = not first_chunk.cells.raw.hasnans and first_chunk.has_features
    is_lowest = min(classes, default=0) == UNLABELLED_CODE and classes != set(SIGN_CODES)
    return is_complete and is_lowest


def check_suggested_scores(
    parsed_questions: Sequence[ParsedQuestion], options: ReadOptions
) -> None:
    """Raise ``InputError`` for a score in a suggested sheet that is off the inferred scale.

    If few ratings reach a scale's top, it may continue one step, or as far as another question's.
    """
    references = {
        index: parse_level_numbers(parsed.reference)
        for index, parsed in enumerate(parsed_questions)
        if isinstance(parsed.question, GradedQuestion) and len(parsed.reference)
    }
    scales: dict[int, Scale] = {
        index: infer_scale(scores)
        for index, scores in references.items()
        if np.isfinite(scores).all()
    }
    for index, (low, high) in scales.items():
        parsed = parsed_questions[index]
        if parsed.spec.range or parsed.spec.levels or len(parsed.reference) == len(parsed.answers):
            continue
        lowest, highest = min(low, references[index].min()), max(high, references[index].max())
        if np.count_nonzero(references[index] >= high) < MIN_CEILING_RATINGS:
            highest = max(highest, high + 1, *(s.high for s in scales.values() if s.low == low))
        if options.present_above is not None:
            lowest -= 1
        scores = parse_level_numbers(parsed.answers)
        parsed.check_answers(
            (scores < lowest) | (scores > highest),
            f"the score {{}} is outside the other files' scale, {low:g} to {high:g}. Correct it, "
            f"or declare the range in {format_option('codebook', 'FILE')}.",
        )


def log_class_code_hint(parsed_questions: Sequence[ParsedQuestion], options: ReadOptions) -> None:
    """Note that a lone undeclared ordinal question could hold class codes."""
    graded = [parsed for parsed in parsed_questions if isinstance(parsed.question, GradedQuestion)]
    if len(graded) != 1 or graded[0].spec.type is not None or graded[0].answers.dtype != float:
        return
    question = graded[0].question
    if isinstance(question, OrdinalQuestion) and question.step == 1:
        options.log.add_note(
            f"The whole numbers of {question.name} are read as degrees. "
            f"If they are class codes, say {format_option('named', question.name)}."
        )


def log_answer_notes(
    parsed_questions: Sequence[ParsedQuestion], item_ids: pd.Series, options: ReadOptions
) -> None:
    """Log the named answers that were merged or read as blanks, and columns of known answers."""
    variants, markers, constant_names, states = [], [], [], []
    has_disagreement, item_codes = False, pd.factorize(item_ids)[0]
    for parsed in parsed_questions:
        question, answers = parsed.question, parsed.answers
        if isinstance(question, NominalQuestion) and answers.dtype == "str":
            variants += sorted(set(answers.unique()) - set(question.answers))
            states += question.states
            for chunk in parsed.chunks:
                markers += chunk.cells.raw[chunk.cells.text.isna()].dropna().tolist()
        items, codes = item_codes[answers.index], pd.factorize(answers)[0]
        first_codes = np.zeros(len(item_codes), int)
        first_codes[items] = codes
        if (first_codes[items] != codes).any():
            has_disagreement = True
        elif codes.any() and len(items) - len(pd.unique(items)) >= MIN_CONSTANT_REPEAT_COUNT:
            constant_names.append(question.name)
    log_similar_names("answers", pd.Series(states), options)
    if variants:
        options.log.add_note(
            "Answers that differ only in case, spacing or number format are one: "
            f"{format_name_list(dict.fromkeys(variants))} joined another spelling."
        )
    if markers:
        options.log.add_note(
            f"{format_name_list(sorted(set(markers)))} in {format_count(len(markers), 'cell')} "
            "means not rated. If it is an answer, list it in the codebook's levels."
        )
    if has_disagreement and constant_names:
        options.log.add_note(
            f"No two raters ever differ on {format_name_list(constant_names)}, which therefore "
            f"does not count towards reliability. If it is the truth, pass "
            f"{format_option('gold', constant_names[0])}; if it describes the item, "
            f"{format_option('ignore', constant_names[0])}."
        )


def log_similar_names(description: str, names: pd.Series, options: ReadOptions) -> None:
    """Log the ``names`` that differ only in case, Unicode form or trailing full stops."""
    names = names.astype("str").sort_values()
    normalized = names.str.normalize("NFKC").str.lower().str.rstrip(".")
    is_similar = normalized.duplicated(keep=False)
    if is_similar.any():
        options.log.add_note(
            f"These {description} look alike but are kept apart: "
            f"{format_name_list(names[is_similar])}."
        )
