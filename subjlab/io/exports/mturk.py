"""Import the batch results of Amazon Mechanical Turk: one row per assignment."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from subjlab.io.exports.crowd_answers import (
    AnswerField,
    decode_column,
    flatten_column,
    merge_option_flags,
    parse_json_cell,
)
from subjlab.io.exports.crowd_assignments import drop_uncounted_rows, read_statuses
from subjlab.io.exports.crowd_batches import Batch, Platform, find_prefixed_columns, read_batches
from subjlab.io.exports.stacking import (
    check_unique_names,
    copy_as_text,
    find_name,
    list_tables,
    select_tables,
)
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource
from subjlab.io.tables import Table

MTURK = Platform(
    name="MTurk",
    input_prefix="Input.",
    answer_prefix="Answer.",
    task_column="HITId",
    worker_column="WorkerId",
)
# The field that holds all the answers as JSON.
FORM_FIELD = "taskAnswers"


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Return whether ``source`` has a table of batch results."""
    return any(map(is_batch_table, list_tables(source)))


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return the answers of the assignments that are not rejected, each counted once."""
    tables = [
        drop_non_assignments(copy_as_text(table, options))
        for source in sources
        for table in select_tables(source, is_batch_table, options)
    ]
    statuses = list(map(read_assignment_statuses, tables))
    row_keys = [get_optional_column(table, "AssignmentId") for table in tables]
    drop_uncounted_rows(tables, statuses, row_keys, options)
    return read_batches(list(map(decode_batch, tables)), MTURK, options)


def is_batch_table(table: Table) -> bool:
    """Return whether ``table`` has ``Answer.*`` columns beside ``HITId`` or ``Input.*``."""
    has_tasks = MTURK.task_column in table.cells or find_prefixed_columns(table, MTURK.input_prefix)
    return bool(has_tasks and find_prefixed_columns(table, MTURK.answer_prefix))


def get_optional_column(table: Table, name: str) -> pd.Series:
    """Return the column ``name``, or blanks if ``table`` lacks it."""
    column_name = find_name(table.cells, name)
    if column_name is None:
        return pd.Series(None, table.cells.index, dtype="str")
    return table.cells[column_name]


def drop_non_assignments(table: Table) -> Table:
    """Drop the repeated headers of concatenated files, and HITs that no worker has done."""
    check_unique_names(table, filter(None, table.cells.columns))
    answers = table.cells[list(find_prefixed_columns(table, MTURK.answer_prefix).values())]
    is_header = answers.iloc[:, 0] == answers.columns[0]
    has_work = answers.notna().any(axis=1) | get_optional_column(table, "WorkerId").notna()
    table.cells = table.cells[has_work & ~is_header]
    return table


def read_assignment_statuses(table: Table) -> pd.Series:
    """Return each row's status. A rejection that is entered but not yet uploaded counts."""
    statuses = read_statuses(table, find_name(table.cells, "AssignmentStatus"))
    is_rejected = get_optional_column(table, "Reject").notna()
    is_rejected |= get_optional_column(table, "RejectionTime").notna()
    return statuses.mask(is_rejected & (statuses == "submitted"), "rejected")


def parse_form(cell: str) -> dict[str, Any] | None:
    """Return the object in a cell of ``Answer.taskAnswers``, or None if it has not exactly one."""
    value = parse_json_cell(cell)
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else {}
    return value if isinstance(value, dict) else None


def decode_batch(table: Table) -> Batch:
    """Decode the ``Answer.*`` columns of ``table``."""
    fields: dict[str, AnswerField] = {}
    for path, name in find_prefixed_columns(table, MTURK.answer_prefix).items():
        column = table.cells[name]
        if path != FORM_FIELD:
            fields |= decode_column(path, column)
            continue
        forms = column.astype(object).map(parse_form, na_action="ignore")
        if (is_invalid := forms.isna() & column.notna()).any():
            template = "expected a JSON list with one object. Restore the cell or delete the row."
            raise table.make_cell_error(column, is_invalid, template)
        fields |= flatten_column("", forms)
    return Batch(table, merge_option_flags(fields))
