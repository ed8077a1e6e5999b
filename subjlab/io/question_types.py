"""Parse each question's cells, and infer its type."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.codebook import QuestionSpec
from subjlab.core.question_inference import infer_question, is_numbered_scale
from subjlab.core.questions import GradedQuestion, Question, QuestionType
from subjlab.core.scale_words import fold_text
from subjlab.core.text import format_name_list
from subjlab.io.cells import Cells, is_date_column, is_numeric_column, normalize_category_names
from subjlab.io.missing_codes import find_non_answers
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.tables import normalize_column_name

# No leading zeros, which conversion would lose, and at most 15 digits, which float64 holds exactly.
INTEGER_ANSWER_PATTERN = "0|-?[1-9][0-9]{0,14}"
# Free text rarely repeats across items, and has either many distinct values or long ones.
FREE_TEXT_DISTINCT_VALUES_PER_ITEM = 0.5
MAX_NON_REPEATING_ANSWERS = 30
MIN_FREE_TEXT_MEAN_SPACES = 4
TICK_SCORES = {
    **dict.fromkeys(("1", "x", "y", "yes", "true", "on", "checked", "✓", "✔", "√", "☑"), 1.0),
    **dict.fromkeys(("0", "n", "no", "false", "off"), 0.0),
}
# With fewer, a column of ones and blanks is more likely a scale that is barely filled in.
MIN_TICK_COUNT = 3


class AnswerChunk(NamedTuple):
    """One table's cells for a question, with each cell's index among all rating rows."""

    cells: Cells
    rating_rows: Array
    ambiguous_separators: str
    is_suggested: bool
    has_features: bool


@dataclass(frozen=True)
class ParsedQuestion:
    """A question with its source cells, and its answers indexed by rating row.

    ``reference`` holds the answers that are not from suggested sheets.
    """

    question: Question
    spec: QuestionSpec
    chunks: list[AnswerChunk]
    answers: pd.Series
    reference: pd.Series

    def check_answers(self, is_invalid: Array, template: str) -> None:
        """Raise ``InputError`` at the cell of the first of ``answers`` that ``is_invalid``."""
        for chunk in self.chunks if is_invalid.any() else ():
            is_selected = np.isin(chunk.rating_rows, self.answers.index[is_invalid])
            if is_selected.any():
                raise chunk.cells.table.make_cell_error(chunk.cells.text, is_selected, template)


def parse_question(
    name: Hashable, chunks: list[AnswerChunk], item_ids: pd.Series, options: ReadOptions
) -> ParsedQuestion:
    """Parse and type one question. The codebook overrides what its source declares."""
    spec = select_spec(name, chunks, options)
    is_undeclared = spec == QuestionSpec()
    missing_values = [*spec.missing_values, *options.missing_values]
    if is_undeclared:
        words = pd.concat([chunk.cells.non_numeric_text for chunk in chunks])
        if non_answers := find_non_answers(words):
            options.log.add_note(
                f"{format_name_list(non_answers)} means not rated.", source=str(name)
            )
            missing_values += non_answers
    spec = replace(spec, missing_values=tuple(dict.fromkeys(missing_values)))
    chunks = [chunk._replace(cells=chunk.cells.apply_spec(spec)) for chunk in chunks]
    text = concatenate_chunks(chunks, [chunk.cells.text for chunk in chunks])
    suggested_rows = [chunk.rating_rows for chunk in chunks if chunk.is_suggested]
    reference_text = drop_rows(text, suggested_rows)
    if is_undeclared and has_only_ticks(name, reference_text):
        spec = replace(spec, blank_is_absent=True)
    elif is_undeclared and has_numeric_label_sets(text, chunks):
        spec = replace(spec, type=QuestionType.MULTILABEL)
    if spec.blank_is_absent is not None:
        spec = replace(spec, type=QuestionType.BINARY)
        answers = text.dropna().map(convert_tick)
        answers = answers.astype(float)
    else:
        answers = parse_answers(name, chunks, text, reference_text, item_ids, spec)
    reference = drop_rows(answers, suggested_rows)
    question = infer_question(name, answers, spec, reference)
    return ParsedQuestion(question, spec, chunks, answers, reference)


def drop_rows(values: pd.Series, row_lists: Sequence[Array]) -> pd.Series:
    """Return ``values`` without the index labels in any of ``row_lists``."""
    return values[~values.index.isin(np.concatenate(row_lists))] if row_lists else values


def concatenate_chunks(chunks: Sequence[AnswerChunk], values: Sequence[pd.Series]) -> pd.Series:
    """Concatenate one series per chunk, and index the result by rating row."""
    rating_rows = np.concatenate([chunk.rating_rows for chunk in chunks])
    return pd.concat(values, ignore_index=True).set_axis(rating_rows)


def select_spec(name: Hashable, chunks: list[AnswerChunk], options: ReadOptions) -> QuestionSpec:
    """Return the codebook's entry, completed by ``named`` or by the source's own declaration."""
    spec = options.get_spec(name) or QuestionSpec()
    if spec.type is None and options.is_named(name):
        return replace(spec, type=QuestionType.NOMINAL)
    source_specs = (chunk.cells.table.specs.get(chunk.cells.raw.name) for chunk in chunks)
    source_spec = next(filter(None, source_specs), None)
    if source_spec is None or spec.type not in (None, source_spec.type):
        return spec
    declared = {key: value for key, value in vars(spec).items() if value not in (None, ())}
    return replace(source_spec, **declared)


def has_only_ticks(name: Hashable, text: pd.Series) -> bool:
    """Return whether the cells are blanks and ticks. A blank ``label`` is an unlabelled item."""
    if not text.hasnans or text.count() < MIN_TICK_COUNT or normalize_column_name(name) == "label":
        return False
    return all(convert_tick(cell) == 1 for cell in text.dropna().unique())


def convert_tick(cell: object) -> float:
    """Return 1 for a tick, 0 for its opposite, and otherwise -1, which no tick question allows."""
    return TICK_SCORES.get(fold_text(str(cell)).removesuffix(".0"), -1.0)


def has_numeric_label_sets(text: pd.Series, chunks: list[AnswerChunk]) -> bool:
    """Return whether the cells are lists of option numbers, such as ``1;3``.

    ``1,3`` could be a decimal, so the numbers must ascend, and be more than half points.
    """
    if text.str.isdigit().sum() == text.count():
        return False
    distinct = pd.Series(text.dropna().unique(), dtype="str")
    if not distinct.str.fullmatch(r"[0-9]{1,2}(?:[,;|#] ?[0-9]{1,2})*").all():
        return False
    if any(len(chunk.cells.non_numeric_text) for chunk in chunks):
        return True
    pairs = distinct.str.extract("(.+),(.+)").dropna().astype(int)
    is_ascending = (pairs[0] < pairs[1]).all() and pairs[1].nunique() > 1
    return bool(is_ascending and pairs[1].astype("str").isin(distinct).all())


def parse_answers(
    name: Hashable,
    chunks: list[AnswerChunk],
    text: pd.Series,
    reference_text: pd.Series,
    item_ids: pd.Series,
    spec: QuestionSpec,
) -> pd.Series:
    """Return the answers that are not blank: floats for scores, and otherwise names."""
    cells = [chunk.cells for chunk in chunks]
    remedy = (
        f"If it means not rated, pass {format_option('missing_values', 'VALUE')}; "
        f"for named answers, {format_option('named', name)}; "
        f"if the column is not ratings, {format_option('ignore', name)}."
    )
    has_words = any(len(column.non_numeric_text) for column in cells)
    is_text = (
        spec.type in (QuestionType.NOMINAL, QuestionType.MULTILABEL)
        or spec.separator is not None
        or (spec.type == QuestionType.BINARY and bool(spec.levels))
        or any(isinstance(level, str) for level in spec.levels)
        or (has_words and is_numbered_scale(reference_text))
    )
    if not is_text and is_numeric_column(cells, remedy):
        numbers = [
            chunk.cells.parse_numbers(item_ids.iloc[chunk.rating_rows], chunk.ambiguous_separators)
            for chunk in chunks
        ]
        scores = concatenate_chunks(chunks, list(map(pd.Series, numbers))).dropna()
        is_declared = any(
            value is not None for value in (spec.type, spec.range, spec.present_above)
        )
        if (
            is_declared
            or normalize_column_name(name) != "label"
            or (scores != scores.round()).any()
        ):
            return scores
        text = text if len(scores) == len(text) else text[scores.index]
    return parse_named_answers(text.dropna())


def parse_named_answers(text: pd.Series) -> pd.Series:
    """Return categories if all the answers are integers or all are booleans, and else strings."""
    codes, distinct = pd.factorize(text)
    names = normalize_category_names(pd.Series(distinct))
    if names.str.fullmatch(INTEGER_ANSWER_PATTERN).all():
        names = names.astype("int64").astype(object).astype("category")
    elif names.str.lower().isin(["true", "false"]).all():  # Spreadsheets write TRUE and FALSE.
        names = (names.str.lower() == "true").astype(object).astype("category")
    return pd.Series(names.array.take(codes), text.index, name=text.name)


def is_date_or_free_text(parsed: ParsedQuestion, item_ids: pd.Series) -> bool:
    """Return whether an undeclared column holds dates, or text that rarely repeats across items."""
    answers, question = parsed.answers, parsed.question
    is_inferred_text = answers.dtype == "str" and parsed.spec.type is None
    is_label = normalize_column_name(question.name) == "label"
    if not is_inferred_text or is_label or isinstance(question, GradedQuestion):
        return False
    distinct = pd.Series(answers.unique())
    if is_date_column(distinct):
        return True
    answer_count = len(question.states)
    item_count = item_ids[answers.index].nunique()
    rarely_repeats = answer_count > FREE_TEXT_DISTINCT_VALUES_PER_ITEM * item_count
    has_long_values = distinct.str.count(" ").mean() >= MIN_FREE_TEXT_MEAN_SPACES
    return bool(rarely_repeats and (answer_count > MAX_NON_REPEATING_ANSWERS or has_long_values))
