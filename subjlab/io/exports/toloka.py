"""Import the assignment results of Toloka: one row per task and worker."""

from collections.abc import Sequence

import pandas as pd

from subjlab.io.exports.crowd_answers import AnswerField, decode_column, merge_option_flags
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

TOLOKA = Platform(
    name="Toloka",
    input_prefix="INPUT:",
    answer_prefix="OUTPUT:",
    task_column="ASSIGNMENT:task_id",
    worker_column="ASSIGNMENT:worker_id",
)
GOLD_PREFIX = "GOLDEN:"


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Return whether ``source`` has a table of assignment results."""
    return any(map(is_results_table, list_tables(source)))


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return the submitted and approved answers, and the control tasks' answers as gold."""
    tables = [
        drop_repeated_headers(copy_as_text(table, options))
        for source in sources
        for table in select_tables(source, is_results_table, options)
    ]
    statuses = [
        read_statuses(table, find_name(table.cells, "ASSIGNMENT:status")) for table in tables
    ]
    drop_uncounted_rows(tables, statuses, list(map(make_row_keys, tables)), options)
    batches = [
        Batch(table, decode_fields(table, TOLOKA.answer_prefix), decode_fields(table, GOLD_PREFIX))
        for table in tables
    ]
    return read_batches(batches, TOLOKA, options)


def is_results_table(table: Table) -> bool:
    """Return whether ``table`` has ``OUTPUT:*`` columns beside ``INPUT:*`` or ``ASSIGNMENT:*``."""
    prefixes = (TOLOKA.input_prefix, "ASSIGNMENT:")
    has_tasks = any(find_prefixed_columns(table, prefix) for prefix in prefixes)
    return has_tasks and bool(find_prefixed_columns(table, TOLOKA.answer_prefix))


def drop_repeated_headers(table: Table) -> Table:
    """Drop the header rows inside concatenated files."""
    check_unique_names(table, filter(None, table.cells.columns))
    name = next(iter(find_prefixed_columns(table, TOLOKA.answer_prefix).values()))
    table.cells = table.cells[table.cells[name] != name]
    return table


def make_row_keys(table: Table) -> pd.Series:
    """Return a key that a row has in every download: its assignment, and its index within it."""
    name = find_name(table.cells, "ASSIGNMENT:assignment_id")
    if name is None:
        return pd.Series(None, table.cells.index, dtype="str")
    assignment_ids = table.cells[name]
    task_indices = assignment_ids.groupby(assignment_ids, dropna=False).cumcount()
    return assignment_ids + " " + task_indices.astype("str")


def decode_fields(table: Table, prefix: str) -> dict[str, AnswerField]:
    """Decode the columns whose names start with ``prefix``."""
    fields: dict[str, AnswerField] = {}
    for path, name in find_prefixed_columns(table, prefix).items():
        fields |= decode_column(path, table.cells[name])
    return merge_option_flags(fields)
