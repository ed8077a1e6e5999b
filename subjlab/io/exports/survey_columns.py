"""Select the columns of a survey that hold ratings, and record why the others do not."""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from subjlab.io.cells import Cells, is_date_column
from subjlab.io.columns import METADATA_NAMES, TIME_NAMES
from subjlab.io.exports.personal_data import (
    has_addresses,
    has_scale_values,
    is_majority,
    is_personal_column,
    split_words,
)
from subjlab.io.exports.stacking import is_requested
from subjlab.io.exports.survey_table import Survey, SurveyColumn
from subjlab.io.options import ReadOptions
from subjlab.io.tables import normalize_column_name

# These match a column's text after split_words.
RESPONDENT_PATTERN = re.compile(
    r"(?:(?:.* )?your )?(?:age|gender|sex|country|nationality|occupation|education)"
    r"(?: group| range| level| in years| years)?|how old are you|duration(?: in seconds)?"
)
COMMENT_PATTERN = re.compile(r"\b(?:comments?|feedback|remarks?|suggestions?)\b")
# Choices repeat. Text is free if more than this fraction of its values are distinct,
MAX_DISTINCT_CHOICE_FRACTION = 0.8
# given enough values to expect a repeat.
MIN_FREE_TEXT_VALUE_COUNT = 8
# A column is on another scale if its lowest score is this many times the others' highest score,
OFF_SCALE_RATIO = 2
# and above this score, which a few answers on a short scale cannot be by chance.
MAX_SHORT_SCALE_SCORE = 10


def split_choices(cells: pd.Series) -> pd.Series:
    """Return the lowercase choices in ``cells``, of which a cell can hold several."""
    return cells.dropna().str.lower().str.split(r"\s*[;,|]\s*", regex=True).explode()


def find_columns_sharing_answers(columns: Sequence[SurveyColumn]) -> set[SurveyColumn]:
    """Return the ``columns`` in which most choices also occur in another column."""
    choices = {column: split_choices(column.cells) for column in columns}
    counts = Counter(choice for values in choices.values() for choice in values.unique())
    shared_choices = {choice for choice, count in counts.items() if count > 1}
    return {
        column
        for column, values in choices.items()
        if is_majority(values.map(shared_choices.__contains__))
    }


def is_personal(column: SurveyColumn, shares_answers: bool) -> bool:
    """Return whether ``column`` holds personal data, unlike a grid row called ``Location``."""
    if shares_answers:
        return has_addresses(column.cells)
    names = {column.name, column.text, column.item or column.name}
    return any(is_personal_column(name, column.cells) for name in names)


def is_free_text(cells: pd.Series, survey: Survey) -> bool:
    """Return whether ``cells`` hold many values that are neither numbers nor repeated choices."""
    filled = cells.dropna()
    if len(filled) < MIN_FREE_TEXT_VALUE_COUNT or is_numeric(filled, survey):
        return False
    choices = split_choices(filled)
    is_varied = choices.nunique() > MAX_DISTINCT_CHOICE_FRACTION * len(choices)
    return is_varied and not has_scale_values(filled)


def is_numeric(cells: pd.Series, survey: Survey) -> bool:
    """Return whether at least half of the answers in ``cells`` are numbers."""
    parsed = Cells(survey.table, cells)
    return pd.notna(parsed.numbers).sum() >= len(parsed.non_numeric_text)


def find_non_answer_reason(column: SurveyColumn, survey: Survey) -> str | None:
    """Return why a column outside a grid holds no ratings, by its name or its cells, or None."""
    words = split_words(column.text)
    if normalize_column_name(column.name) in METADATA_NAMES | TIME_NAMES:
        return "record keeping"
    if is_date_column(column.cells):
        return "record keeping"
    if RESPONDENT_PATTERN.fullmatch(words):
        return "about the rater"
    is_comment = COMMENT_PATTERN.search(words) and not has_scale_values(column.cells)
    return "free text" if is_comment or is_free_text(column.cells, survey) else None


def select_answer_columns(
    survey: Survey, columns: Sequence[SurveyColumn], options: ReadOptions, *, needs_grid: bool
) -> list[SurveyColumn]:
    """Return the requested ``columns`` that hold ratings.

    With ``needs_grid``, these are only the columns whose item the format gives. A column that
    ``questions`` names is read whatever its content, unless it is personal data.
    """
    grids: dict[str | None, list[SurveyColumn]] = {}
    for column in columns:
        grids.setdefault(column.question, []).append(column)
    selected = set()
    for question, grid in grids.items():
        sharing_columns = find_columns_sharing_answers(grid) if question else set()
        personal_columns = {c for c in grid if is_personal(c, c in sharing_columns)}
        is_text_grid = question is not None and (
            bool(personal_columns) or is_free_text(pd.concat(c.cells for c in grid), survey)
        )
        for column in grid:
            own_names = [name for name in (column.name, column.question, column.item) if name]
            options.log.seen_column_names.extend(own_names)
            if not is_requested([*own_names, options.item_columns or column.name], options):
                continue
            reason = column.exclusion_reason
            if column in personal_columns:
                reason = "personal data"
            elif needs_grid and question is None:
                reason = reason or "not about an item"
            elif any(map(options.is_selected, own_names)):
                reason = None
            elif question is None:
                reason = reason or find_non_answer_reason(column, survey)
            elif is_text_grid and (personal_columns or column not in sharing_columns):
                reason = reason or "free text"
            if reason is None:
                selected.add(column)
            elif column.name:
                survey.exclusions.add_column(column.name, reason)
    return [column for column in columns if column in selected]


def select_item_columns(
    survey: Survey, columns: Sequence[SurveyColumn], options: ReadOptions
) -> list[SurveyColumn]:
    """Return the ``columns`` whose answers are on the scale that most of them share."""
    filled_columns = [
        column for column in columns if Cells(survey.table, column.cells).text.count()
    ]
    numeric_columns = [column for column in filled_columns if is_numeric(column.cells, survey)]
    sharing_columns = find_columns_sharing_answers(filled_columns)
    text_columns = set(filled_columns).difference(numeric_columns)
    if len(numeric_columns) >= len(text_columns):
        outliers = text_columns | find_off_scale_columns(survey, numeric_columns)
    elif 2 * len(sharing_columns) >= len(filled_columns):
        outliers = {
            column
            for column in set(filled_columns) - sharing_columns
            if column not in text_columns or not is_plausible_choice(column, sharing_columns)
        }
    else:
        outliers = set()
    selected = []
    for column in columns:
        if column in outliers and not options.is_selected(column.name):
            survey.exclusions.add_column(column.name, "answers unlike the other columns'")
        else:
            selected.append(column)
    return selected


def is_plausible_choice(column: SurveyColumn, others: set[SurveyColumn]) -> bool:
    """Return whether ``column`` has an answer of ``others``, or is on one word scale with them."""
    other_cells = pd.concat(other.cells.drop_duplicates() for other in others)
    has_shared_choice = split_choices(column.cells).isin(split_choices(other_cells)).any()
    return has_shared_choice or has_scale_values(pd.concat([other_cells, column.cells]))


def find_off_scale_columns(survey: Survey, columns: Sequence[SurveyColumn]) -> set[SurveyColumn]:
    """Return the ``columns`` far above a short scale that most of them are on, such as ages."""
    numbers = [pd.Series(Cells(survey.table, column.cells).numbers) for column in columns]
    is_short = pd.Series([scores.max() <= MAX_SHORT_SCALE_SCORE for scores in numbers])
    if not is_majority(is_short):
        return set()
    top_score = max(scores.max() for scores, flag in zip(numbers, is_short, strict=True) if flag)
    limit = max(OFF_SCALE_RATIO * top_score, MAX_SHORT_SCALE_SCORE)
    # A column with any score on the scale is an item with missing-value codes.
    return {column for column, scores in zip(columns, numbers, strict=True) if scores.min() > limit}
