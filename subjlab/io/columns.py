"""Identify the role of each column from its name and the read options."""

from collections.abc import Hashable, Iterable

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list
from subjlab.io.cells import parse_ids
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.tables import Table, normalize_column_name

# Sets of normalized column names, in decreasing order of priority.
type Role = tuple[set[str], ...]


def expand_id_suffixes(stems: str) -> set[str]:
    """Return each space-separated stem with and without the suffixes of an id column."""
    return {stem + suffix for stem in stems.split() for suffix in ("", "id", "no", "name")}


ITEM_ROLE: Role = (expand_id_suffixes("item"), expand_id_suffixes("task sample stimulus"), {"id"})
RATER_ROLE: Role = (
    expand_id_suffixes("rater"),
    expand_id_suffixes(
        "annotator worker judge coder reader reviewer labeler labeller assessor grader "
        "panelist panellist"
    ),
)
STATE_ROLE: Role = ({"state"}, {"question", "attribute", "descriptor"})
# The columns that number a rater's repeated ratings of an item.
OCCASION_ROLE: Role = (
    expand_id_suffixes("session sitting round occasion replicate rep repeat repetition trial run"),
)
SCORE_ROLE: Role = ({"score"}, {"rating", "value"}, {"answer", "response"})
LABEL_ROLE: Role = ({"label"},)

GROUP_NAMES = expand_id_suffixes(
    "group patient subject person participant individual speaker writer donor user"
)
METADATA_NAMES = {
    *("id", "index", "rowid", "annotationid", "assignmentid", "hitid"),
    *("comment", "comments", "note", "notes", "remark", "remarks"),
    *("timestamp", "createdat", "updatedat"),
}
# Metadata in a ratings table, but valid features.
TIME_NAMES = {"time", "date", "datetime", "starttime", "endtime", "leadtime", "worktimeinseconds"}
SUMMARY_ROW_NAMES = ("total", "sum", "average", "mean")

# Keeps the error message for a wide table short.
MAX_LISTED_COLUMNS = 10


def get_header_names(options: ReadOptions) -> set[str]:
    """Return the normalized column names that identify a header row."""
    explicit_names = {
        normalize_column_name(name) for name in (options.item, options.rater) if name is not None
    }
    return explicit_names.union(*ITEM_ROLE, *RATER_ROLE, *LABEL_ROLE)


def has_role(names: Iterable[Hashable], role: Role) -> bool:
    """Return whether any of ``names`` matches ``role``."""
    return not set().union(*role).isdisjoint(map(normalize_column_name, names))


def select_group_columns(names: list[Hashable], options: ReadOptions) -> list[Hashable]:
    """Return the ``names`` that may identify the person or source of an item."""
    return [
        name
        for name in names
        if options.is_group(name)
        or (normalize_column_name(name) in GROUP_NAMES and not options.is_data_column(name))
    ]


def check_has_header(table: Table) -> None:
    """Raise ``InputError`` if most column names are numbers that repeat or are not whole."""
    numbers = pd.to_numeric(pd.Series(table.cells.columns, dtype="str"), errors="coerce").dropna()
    is_measured = not numbers.is_unique or (numbers % 1).any()
    has_item_column = has_role(table.cells.columns, ITEM_ROLE)
    if 2 * len(numbers) >= table.cells.shape[1] and is_measured and not has_item_column:
        raise InputError(
            f"{table.name} has no header: its first row holds numbers. "
            "Add a row that names the columns, with 'item' above the ids."
        )


def select_usable_columns(table: Table, options: ReadOptions) -> list[Hashable]:
    """Validate and log the header of ``table``, and return the names that are not ignored."""
    all_names = table.cells.columns
    if all_names.empty:
        raise InputError(f"{table.name} is empty. It must have a header row and data rows.")
    options.log.seen_column_names.extend(name for name in all_names if name != "")
    for column_index, (name, column) in enumerate(table.cells.items()):
        if name == "" and column_index > 0:
            template = (
                "{} is in a column without a name. Name or delete the column; "
                "or, if a cell of this row contains the delimiter, enclose that cell in quotes."
            )
            raise table.make_cell_error(column, column.notna(), template)
    names = pd.Index([name for name in all_names if not options.is_ignored(name)], dtype=object)
    is_duplicate = names.astype(str).duplicated()
    if is_duplicate.any():
        raise InputError(
            f"{table.name} has two columns called {names[is_duplicate][0]!r}. Rename one."
        )
    return list(names)


def pop_column(
    table: Table, names: list[Hashable], role: Role, explicit_name: Hashable, remedy: str
) -> Hashable:
    """Remove the column with ``role`` from ``names`` and return it, or return None.

    ``explicit_name`` has the highest priority. Two matches of equal priority raise an
    ``InputError`` that ends in ``remedy``.
    """
    if explicit_name is not None:
        role = ({normalize_column_name(explicit_name)}, *role)
    for synonyms in role:
        matches = [name for name in names if normalize_column_name(name) in synonyms]
        exact_matches = [name for name in matches if name == explicit_name]
        matches = exact_matches or matches
        if len(matches) > 1:
            raise InputError(
                f"{table.name}: the columns {format_name_list(matches)} have the same role. "
                f"{remedy}"
            )
        if matches:
            names.remove(matches[0])
            return matches[0]
    return None


def pop_item_column(
    table: Table, names: list[Hashable], options: ReadOptions, *, allow_fallback: bool
) -> Hashable:
    """Remove the item column from ``names`` and return it, or return None.

    ``allow_fallback`` permits ``table.fallback_item_column``. An unnamed first column that is not
    the item column is also removed.
    """
    remedy = f"Select the item column with {format_option('item')}."
    item_column = pop_column(table, names, ITEM_ROLE, options.item, remedy)
    if item_column is None and allow_fallback and table.fallback_item_column in names:
        item_column = table.fallback_item_column
        names.remove(item_column)
    if "" in names:
        names.remove("")
        options.log.add_exclusion(
            table.name, ["the first column"], "no name; taken for row numbers"
        )
    return item_column


def make_missing_item_error(table: Table) -> InputError:
    """Return the error for a table without an item column."""
    names = format_name_list(table.cells.columns, MAX_LISTED_COLUMNS)
    return InputError(
        f"{table.name} has no item column among {names}. "
        f"Rename one to 'item', or select it with {format_option('item')}."
    )


def read_item_ids(table: Table, item_column: Hashable) -> pd.Series:
    """Return each row's item id. Without ``item_column``, return an unnamed series from 1."""
    if item_column is None:
        return pd.Series(range(1, len(table.cells) + 1), table.cells.index, dtype="int64")
    column = table.cells[item_column]
    if column.hasnans:
        template = "the item is blank. Enter its id or delete the row."
        raise table.make_cell_error(column, column.isna(), template)
    if column.dtype == "str" and len(column) > 1:
        check_no_repeated_header(table, column)
        check_no_summary_row(table, column)
    return parse_ids(table, column)


def check_no_repeated_header(table: Table, item_ids: pd.Series) -> None:
    """Raise ``InputError`` if a row is a copy of the header, as in concatenated files."""
    is_header = item_ids == item_ids.name
    if not is_header.any():
        return
    row = table.cells[is_header].iloc[0]
    if all(str(name) == cell for name, cell in row.items() if name != ""):
        raise table.make_cell_error(item_ids, is_header, "this row repeats the header. Delete it.")


def check_no_summary_row(table: Table, item_ids: pd.Series) -> None:
    """Raise ``InputError`` if only the last row has an id such as ``Total``."""
    last_id = item_ids.iloc[-1]
    if normalize_column_name(last_id) in SUMMARY_ROW_NAMES and (item_ids == last_id).sum() == 1:
        template = "{} looks like a summary. Delete the row, or move it up if it is an item."
        raise table.make_cell_error(item_ids, item_ids == last_id, template)
