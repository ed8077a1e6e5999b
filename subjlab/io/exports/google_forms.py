"""Parse the responses of a Google Form: a timestamp, then one column per question or grid row."""

import re
from collections import Counter

import pandas as pd

from subjlab.io.exports.personal_data import is_majority
from subjlab.io.exports.stacking import copy_as_text
from subjlab.io.exports.survey_table import Survey, SurveyColumn
from subjlab.io.options import ReadOptions
from subjlab.io.tables import Table, normalize_column_name

# A date followed by a time. The column's name is in the form's language.
TIMESTAMP_PATTERN = r"[0-9]{1,4}[/.\-] ?[0-9]{1,2}[/.\-] ?[0-9]{1,4}\D{1,6}[0-9]{1,2}[:.][0-9]{2}"
GRID_PATTERN = re.compile(r"(?:(.*?)\s)?\[((?:[^\[\]]|\[[^\[\]]*\])+)\]", re.DOTALL)
# The question of a grid that has no title.
DEFAULT_QUESTION = "rating"
# A quiz adds this column, and two columns with these suffixes to each question.
QUIZ_TOTAL_NAME = "totalscore"
QUIZ_SUFFIXES = ("[Score]", "[Feedback]")


def split_grid_name(name: object) -> tuple[str, str] | None:
    """Return the question and the row of ``Question [Row]``, or None for any other name."""
    match = GRID_PATTERN.fullmatch(str(name))
    if match is None:
        return None
    return " ".join((match[1] or DEFAULT_QUESTION).split()), " ".join(match[2].split())


def has_grid(table: Table) -> bool:
    """Return whether two columns share a question, unlike ``size [cm]`` and ``mass [g]``."""
    questions = [parts[0] for parts in map(split_grid_name, table.cells.columns) if parts]
    return len(set(questions)) < len(questions)


def is_form_table(table: Table) -> bool:
    """Return whether the first column is ``Timestamp``, or holds times in a table with a grid."""
    if table.cells.columns.empty:
        return False
    if normalize_column_name(table.cells.columns[0]) == "timestamp":
        return True
    return has_grid(table) and is_majority(
        table.cells.iloc[:, 0].dropna().astype("str").str.match(TIMESTAMP_PATTERN)
    )


def parse_form_table(table: Table, options: ReadOptions) -> Survey:
    """Return the responses of ``table``, with the question and the item of each grid column."""
    table = copy_as_text(table, options)
    columns = [SurveyColumn(cells, name) for name, cells in table.cells.iloc[:, 1:].items()]
    is_quiz = QUIZ_TOTAL_NAME in map(normalize_column_name, table.cells.columns)
    grid_cells = {}
    for column in columns:
        is_total = normalize_column_name(column.name) == QUIZ_TOTAL_NAME
        if is_quiz and (is_total or column.name.endswith(QUIZ_SUFFIXES)):
            column.exclusion_reason = "quiz marks"
        elif parts := split_grid_name(column.name):
            grid_cells[column] = parts
    row_counts = Counter(question for question, _ in grid_cells.values())
    items = {item for question, item in grid_cells.values() if row_counts[question] > 1}
    for column, (question, item) in grid_cells.items():
        if item in items:
            column.question, column.item = question, item
    return Survey(table, "a Google Form", columns, row_keys=make_row_keys(table))


def make_row_keys(table: Table) -> pd.Series:
    """Return a hash of each row, numbered so that equal rows of one download stay distinct."""
    hashes = pd.util.hash_pandas_object(table.cells, index=False).astype("str")
    keys = hashes + " " + hashes.groupby(hashes).cumcount().astype("str")
    return keys.where(table.cells.iloc[:, 0].notna())
