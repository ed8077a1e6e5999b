"""The default importer: DataFrames, delimited text, Parquet files and workbooks."""

from collections import Counter
from collections.abc import Sequence

import pandas as pd

from subjlab.core.text import format_name_list
from subjlab.io.columns import METADATA_NAMES, get_header_names
from subjlab.io.csv_export import REASON_COLUMN
from subjlab.io.layouts import parse_table
from subjlab.io.options import MAX_LISTED_NAMES, ReadOptions, fold_case
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource
from subjlab.io.tables import Table, normalize_column_name

# Sheets that share this fraction of their items are questions, not batches of one question.
MIN_SHARED_ITEM_FRACTION = 0.5
NON_RATING_SHEET_NAMES = {
    *("note", "notes", "readme", "instructions", "legend", "codebook"),
    *("summary", "features"),
}


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Match every source. ``read`` raises ``InputError`` for one that is not a table."""
    return True


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return the ratings of each table in ``sources``."""
    parts = []
    selections = [select_rating_sheets(source.tables, options) for source in sources]
    options.log.has_table_without_reason = bool(options.log.question_names) or any(
        REASON_COLUMN not in map(fold_case, table.cells.columns)
        for tables in selections
        for table in tables
    )
    for source, tables in zip(sources, selections, strict=True):
        new_parts = [
            parse_table(table, options, is_multi_sheet=len(tables) > 1) for table in tables
        ]
        name_questions_after_sheets(new_parts, options)
        for part in new_parts:
            part.file_stem = source.stem
            options.log.question_names.update(map(str, part.answers))
        parts += new_parts
    return parts


def name_questions_after_sheets(parts: list[Ratings], options: ReadOptions) -> None:
    """Make each sheet of rater columns a question, unless the sheets hold different items."""
    question = options.rater_columns
    sheets = [part for part in parts if question in part.answers and part.declared_raters]
    if question is None or len(sheets) < 2:
        return
    item_ids = pd.concat([part.item_ids.drop_duplicates() for part in sheets])
    if item_ids.duplicated(keep=False).mean() >= MIN_SHARED_ITEM_FRACTION:
        for part in sheets:
            part.answers = {part.table.sheet_name: part.answers[question]}
            options.log.seen_column_names.append(part.table.sheet_name)
        options.log.add_note("each sheet is a question.", source=sheets[0].table.workbook_name)


def select_rating_sheets(tables: list[Table], options: ReadOptions) -> list[Table]:
    """Return the worksheets that share a question with the reference sheet, and log the others.

    The reference sheet is chosen by having a known column name, then by the frequency of its
    header in the workbook, then by its row count.
    """
    if len(tables) == 1:
        return tables
    headers = {
        table: frozenset(map(normalize_column_name, table.cells.columns)) for table in tables
    }
    header_counts = Counter(headers.values())
    header_names = get_header_names(options)

    def rank_sheet(table: Table) -> tuple[bool, int, int]:
        return bool(headers[table] & header_names), header_counts[headers[table]], len(table.cells)

    candidates = [
        table
        for table in tables
        if len(headers[table]) > 1
        and normalize_column_name(table.sheet_name) not in NON_RATING_SHEET_NAMES
    ]
    reference = max(candidates or tables, key=rank_sheet)
    question_names = set(map(normalize_column_name, reference.cells.columns[1:])) - METADATA_NAMES
    selected = [table for table in candidates if headers[table] & question_names] or [reference]
    skipped_names = [table.sheet_name for table in tables if table not in selected]
    if skipped_names:
        name_list = format_name_list(skipped_names, MAX_LISTED_NAMES)
        options.log.add_note(
            f"skipped the sheets {name_list} (not like the rest).", source=reference.workbook_name
        )
    return selected
