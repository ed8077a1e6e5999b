"""The ``Table`` type: cleaned cells with the source locations that error messages report."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.questions import EMPTY_LABEL_SET, QuestionType
from subjlab.io.csv_export import ALTERNATIVE_REASON_COLUMN, REASON_COLUMN, unescape_formulas

# Bounds on memory use. Each key is the unit that the error message names.
SIZE_LIMITS = {
    "bytes": 2_000_000_000,
    "columns": 20_000,
    "features": 10_000,
    "raters": 50_000,
    "states": 2_000,
    "rows of ratings": 10_000_000,
    "cells of ratings, counting blanks": 50_000_000,
    "scores, counting each named answer": 100_000_000,
}
# Allows a title above the header without scanning the whole file.
HEADER_SEARCH_ROW_COUNT = 50
# Keeps a message readable when the cell that it quotes holds long text.
MAX_QUOTED_VALUE_LENGTH = 80
# A list of labels is joined with the first of these that no label contains.
LIST_SEPARATORS = "|;#¦"


@dataclass(eq=False)
class Table:
    """The cells under one header.

    Attributes
    ----------
    name : str
        The source's name in notes and error messages.
    cells : DataFrame
        Indexed by position in ``row_labels``. Cells of a text file or workbook are strings, with
        NaN for empty cells.
    row_labels : Index
        Each row's label in the source, such as its line number.
    workbook_name, sheet_name : str
        Empty unless the table is a worksheet.
    fallback_item_column : hashable or None
        The column of item ids if no column name matches the item role.
    row_noun : str
        The word for a row in error messages.
    is_semicolon_delimited : bool
        Evidence that commas are decimal marks.
    remarks : tuple of str
        Parsing decisions, such as the encoding, to include in the table's note.
    level_names : tuple
        The titles of the two header rows, if some column names are pairs.
    specs : dict
        What the source itself declares about a column, such as the order of its categories.
    """

    name: str
    cells: pd.DataFrame
    row_labels: pd.Index
    workbook_name: str = ""
    sheet_name: str = ""
    fallback_item_column: Hashable = None
    row_noun: str = "row"
    is_semicolon_delimited: bool = False
    remarks: tuple[str, ...] = ()
    level_names: tuple[Hashable, ...] = ()
    specs: dict[Hashable, QuestionSpec] = field(default_factory=dict)

    def describe_cell(self, cells: pd.Series, mask: Any, template: str) -> tuple[str, str]:
        """Return the location of the first cell that ``mask`` selects, and a message about it.

        ``cells`` is indexed by row or by (row, column). The cell's value replaces the first ``{}``
        in ``template``.
        """
        first_cell = cells[mask].head(1)
        index = first_cell.index[0]
        row, column = index if isinstance(index, tuple) else (index, cells.name)
        location = f"{self.name}, {self.row_noun} {self.row_labels[row]}"
        if column != "":
            location += f", column {column!r}"
        value = repr(first_cell.tolist()[0])[:MAX_QUOTED_VALUE_LENGTH]
        return location, template.replace("{}", value, 1)

    def make_cell_error(self, cells: pd.Series, mask: Any, template: str) -> InputError:
        """Return an error with the location and message from ``describe_cell``."""
        location, message = self.describe_cell(cells, mask, template)
        return InputError(f"{location}: {message}")


def check_size(source_name: str, size: int, unit: str) -> None:
    """Raise ``InputError`` if ``size`` exceeds ``SIZE_LIMITS[unit]``."""
    if size > SIZE_LIMITS[unit]:
        raise InputError(
            f"{source_name}: over the limit of {SIZE_LIMITS[unit]:,} {unit}. Reduce the input."
        )


def normalize_column_name(name: Hashable) -> str:
    """Remove case and separators: ``Item ID`` and ``item_id`` both become ``itemid``."""
    return re.sub(r"[\s_.\-]", "", str(name)).casefold()


def find_header_row(rows: Sequence[Sequence[str]], header_names: Collection[str]) -> int:
    """Return the index of the header among ``rows``.

    A row's width is its number of non-blank cells. The header is the first row that is wider than
    every earlier row and contains one of ``header_names``. Otherwise it is the first row with at
    least half the median width. A row of width 1 is a title, unless no row is wider.
    """
    row_names = [[normalize_column_name(cell) for cell in row if cell.strip()] for row in rows]
    widths = [len(names) for names in row_names]
    if not any(widths):
        return 0
    min_width = min(2, max(widths))
    for index, width in enumerate(widths):
        is_widest_so_far = width >= min_width and width > max(widths[:index], default=0)
        if is_widest_so_far and not set(row_names[index]).isdisjoint(header_names):
            return index
    min_width_without_names = max(min_width, median(filter(None, widths)) / 2)
    return next(index for index, width in enumerate(widths) if width >= min_width_without_names)


def convert_grid(grid: pd.DataFrame, name: str, header_names: Collection[str]) -> Table:
    """Convert a headerless grid of strings to a table, dropping the rows above the header."""
    if grid.empty:
        return Table(name, pd.DataFrame(), grid.index)
    top_rows = grid.head(HEADER_SEARCH_ROW_COUNT).to_numpy(object, na_value="").tolist()
    header_index = find_header_row(top_rows, header_names)
    for upper_index in range(max(header_index - 1, 0), min(header_index + 1, len(top_rows) - 1)):
        if table := convert_two_row_grid(grid, upper_index, name):
            return table
    column_names = unescape_formulas(pd.Series(top_rows[header_index], dtype="str").str.strip())
    cells = grid.iloc[header_index + 1 :].set_axis(column_names.tolist(), axis=1)
    table = build_table(name, cells, grid.index + 1, is_escaped=True)
    if any(cell.strip() for row in top_rows[:header_index] for cell in row):
        table.remarks = (f"header in row {header_index + 1}",)
    return table


def convert_two_row_grid(grid: pd.DataFrame, upper_index: int, name: str) -> Table | None:
    """Return a table whose column names are pairs, if two rows from ``upper_index`` cross.

    Names then repeat in both rows, and no pair repeats. An upper name extends over blanks.
    """
    upper, lower = (grid.iloc[upper_index + offset].fillna("").str.strip() for offset in (0, 1))
    is_paired = lower.duplicated(keep=False) & (lower != "") & (lower.index > 0)
    upper_names = upper[is_paired].replace("", None).ffill()
    pairs = pd.Series(zip(upper_names, lower[is_paired], strict=True), upper_names.index, object)
    if upper_names.hasnans or upper_names.is_unique or not pairs.is_unique:
        return None
    names = lower.mask(lower == "", upper).astype(object).mask(is_paired, pairs).tolist()
    cells = grid.iloc[upper_index + 2 :]
    # pandas writes the name of the index in a third row, and the levels' names above it.
    if len(cells) and not cells.iloc[0, 1:].fillna("").any():
        names[0], cells = cells.iloc[0, 0], cells.iloc[1:]
    cells = cells.set_axis(pd.Index(names, dtype=object, tupleize_cols=False), axis=1)
    table = build_table(name, cells, grid.index + 1, is_escaped=True)
    table.level_names = (upper.iloc[0], lower.iloc[0])
    table.fallback_item_column = names[0]
    return table


def convert_frame(frame: pd.DataFrame, name: str) -> Table:
    """Convert a DataFrame to a table. A named or string index becomes the leading columns."""
    check_size(name, frame.shape[1], "columns")
    if frame.columns.nlevels > 1:
        raise InputError(
            f"{name} has {frame.columns.nlevels} levels of column names. Flatten them into one."
        )
    cells = frame.reset_index(drop=True)
    level_names = frame.index.names
    has_string_index = frame.index.nlevels == 1 and frame.index.inferred_type == "string"
    index_has_ids = any(level_names) or has_string_index
    if index_has_ids:
        ids = frame.index.to_frame(index=False)
        ids = ids.set_axis([level_name or "" for level_name in level_names], axis=1)
        cells = pd.concat([ids.loc[:, ~ids.columns.isin(cells.columns)], cells], axis=1)
    # A suggested sheet that was loaded with pandas still has the escapes from format_csv.
    is_escaped = not {REASON_COLUMN, ALTERNATIVE_REASON_COLUMN}.isdisjoint(cells.columns)
    column_names = [clean_column_name(label, is_escaped) for label in cells.columns]
    cells = cells.set_axis(column_names, axis=1)
    table = build_table(name, cells, frame.index, is_escaped=is_escaped)
    if index_has_ids and len(level_names) == 1 and level_names[0] in table.cells.columns:
        table.fallback_item_column = level_names[0]
    return table


def clean_column_name(name: Hashable, is_escaped: bool) -> Hashable:
    """Strip and optionally unescape ``name`` if it is a string."""
    if not isinstance(name, str):
        return name
    return unescape_formulas(pd.Series([name.strip()]))[0] if is_escaped else name.strip()


def build_table(name: str, cells: pd.DataFrame, row_labels: pd.Index, *, is_escaped: bool) -> Table:
    """Build a table with stripped strings, and without empty rows or empty unnamed columns."""
    column_names: list[object] = []
    columns, specs = {}, {}
    for label, column in cells.items():
        if isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered:
            specs[label] = describe_ordered_categories(column.dtype.categories)
        elif column.dtype == object and any(map(is_collection, column)):
            column, specs[label] = join_label_lists(column)
        if not pd.api.types.is_numeric_dtype(column) and column.dtype != "str":
            column = column.astype(object).infer_objects()
        if column.dtype == object or pd.api.types.is_string_dtype(column):
            column = column.astype("str").str.strip()
            if is_escaped:
                column = unescape_formulas(column)
            column = column.mask(column == "")
        if re.fullmatch(r"Unnamed: \d+(\.\d+)?", str(label)):  # pandas' name for a blank header.
            label = ""
        if label != "" or column.notna().any():
            columns[len(column_names)] = column  # Keyed by position, since names may repeat.
            column_names.append(label)
    cells = pd.DataFrame(columns, copy=False).set_axis(
        pd.Index(column_names, dtype=object, tupleize_cols=False), axis=1
    )
    is_filled = cells.notna().any(axis=1)
    if not is_filled.all():
        cells = cells[is_filled]
    fallback_item_column = "" if column_names[:1] == [""] else None
    return Table(name, cells, row_labels, fallback_item_column=fallback_item_column, specs=specs)


def describe_ordered_categories(categories: pd.Index) -> QuestionSpec:
    """Return the ordinal spec of an ordered Categorical."""
    is_numeric = categories.dtype.kind in "iuf"
    levels = categories if is_numeric else categories.astype("str").str.strip()
    return QuestionSpec(type=QuestionType.ORDINAL, levels=tuple(levels.tolist()))


def is_collection(cell: object) -> bool:
    """Return whether ``cell`` holds several values."""
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def join_label_lists(column: pd.Series) -> tuple[pd.Series, QuestionSpec]:
    """Write each list of labels as text, and return the multilabel spec that splits it again."""
    text = "".join(column.explode().dropna().astype("str").unique())
    separator = next((mark for mark in LIST_SEPARATORS if mark not in text), LIST_SEPARATORS[0])

    def join_labels(cell: Any) -> Any:
        if not is_collection(cell):
            return cell
        return separator.join(sorted(map(str, cell))) or EMPTY_LABEL_SET

    return column.map(join_labels), QuestionSpec(type=QuestionType.MULTILABEL, separator=separator)
