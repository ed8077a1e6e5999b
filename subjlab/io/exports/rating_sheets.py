"""Import the workbooks of ``subjlab suggest --sheets`` and the files of ``RatingWidget``."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.questions import EMPTY_LABEL_SET, QuestionType, split_label_sets
from subjlab.core.text import format_name_list
from subjlab.io.cells import Cells, parse_ids
from subjlab.io.formats import WORKBOOK_SUFFIXES
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings, read_rater_ids
from subjlab.io.sheet_layout import (
    ANSWERS_SHEET_NAME,
    CONTENT_HEADER_PATTERN,
    ITEM_COLUMN,
    LAYOUT_PREFIX,
    RATER_COLUMN,
    SheetLayout,
    parse_layout,
)
from subjlab.io.sources import RatingSource
from subjlab.io.tables import Table

# What a spreadsheet can save a workbook as. The empty suffix is a DataFrame's.
SHEET_SUFFIXES = (*WORKBOOK_SUFFIXES, ".csv", ".tsv", ".txt", "")


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Return whether a table of ``source`` has a layout header."""
    if source.suffix not in SHEET_SUFFIXES:
        return False
    try:
        return any(map(find_layout_header, source.tables))
    except InputError:  # Another importer may decode the file, or else reports the error.
        return False


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return the answered rows of each table that has a layout header."""
    parts = []
    for source in sources:
        skipped_names = []
        for table in source.tables:
            if find_layout_header(table):
                parts.append(read_sheet(table, options))
            elif table.sheet_name != ANSWERS_SHEET_NAME:
                skipped_names.append(table.sheet_name)
        options.log.add_exclusion(source.path.name, skipped_names, "not rating sheets")
    return parts


def find_layout_header(table: Table) -> str | None:
    """Return the header of ``table`` that stores its layout, or None."""
    return next((name for name in table.cells if str(name).startswith(LAYOUT_PREFIX)), None)


def read_layout(table: Table) -> SheetLayout:
    """Return the layout of ``table``, after checking that each of its columns occurs once."""
    layout = parse_layout(find_layout_header(table) or "")
    if layout is None:
        raise InputError(
            f"{table.name}: the header that starts with {LAYOUT_PREFIX.strip()!r} is malformed. "
            "Copy it from an unedited sheet, where it is in the hidden last column."
        )
    headers = list(table.cells.columns)
    for header in [ITEM_COLUMN, RATER_COLUMN, *layout.answer_headers]:
        if (column_count := headers.count(header)) != 1:
            visible_headers = (name for name in headers if name != find_layout_header(table))
            raise InputError(
                f"{table.name} must have one column {header!r}; got {column_count} among "
                f"{format_name_list(visible_headers)}. Restore the original headers."
            )
    return layout


def read_sheet(table: Table, options: ReadOptions) -> Ratings:
    """Return the ratings of one sheet. Only the columns that its layout lists are answers."""
    layout = read_layout(table)
    headers = [ITEM_COLUMN, RATER_COLUMN, *layout.answer_headers]
    added_headers = [
        name or "a column without a name"
        for name in table.cells
        if name not in [*headers, find_layout_header(table)]
        and not CONTENT_HEADER_PATTERN.search(str(name))
    ]
    options.log.add_exclusion(table.name, added_headers, "added to the sheet, not questions")
    options.log.seen_column_names.extend([ITEM_COLUMN, RATER_COLUMN, *layout.questions])

    is_answered = table.cells[layout.answer_headers].notna().any(axis=1)
    table = replace(table, cells=table.cells.loc[is_answered, headers], specs={})
    items = table.cells[ITEM_COLUMN]
    if items.hasnans:
        template = "the item is blank. Enter its id or delete the row."
        raise table.make_cell_error(items, items.isna(), template)
    row_indices = np.arange(len(items))
    answers: dict[Hashable, tuple[Cells, Array]] = {}
    for name, answer_headers in layout.questions.items():
        column = table.cells[answer_headers[0]]
        if separator := layout.separators.get(name):
            column = join_labels(table, answer_headers, separator).rename(name)
            # Beside numeric labels, EMPTY_LABEL_SET would prevent the inference of the type.
            has_empty_set = (column == EMPTY_LABEL_SET).any()
            if has_empty_set and split_label_sets(column, separator).str.isdigit().all():
                table.specs[name] = QuestionSpec(type=QuestionType.MULTILABEL, separator=separator)
        answers[name] = Cells(table, column), row_indices
    item_ids = parse_ids(table, items)
    rater_ids = read_rater_ids(table, RATER_COLUMN, row_indices)
    options.log.add_note("a returned rating sheet.", source=table.name)
    return Ratings(table, item_ids, rater_ids, answers, item_ids, is_suggested=True)


def join_labels(table: Table, headers: list[str], separator: str) -> pd.Series:
    """Return each row's distinct labels in the columns ``headers``, joined by ``separator``."""
    columns = [Cells(table, table.cells[header], ()).text for header in headers]
    label_sets = [
        list(dict.fromkeys(label for label in row if pd.notna(label)))
        for row in zip(*columns, strict=True)
    ]
    is_contradictory = [EMPTY_LABEL_SET in labels and len(labels) > 1 for labels in label_sets]
    joined = pd.Series(
        [separator.join(labels) or None for labels in label_sets], table.cells.index, "str"
    )
    if any(is_contradictory):
        template = f"{{}} has both {EMPTY_LABEL_SET} and a label. Clear one of them."
        raise table.make_cell_error(joined.rename(headers[0]), is_contradictory, template)
    return joined
