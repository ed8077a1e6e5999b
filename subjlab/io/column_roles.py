"""Assign a role to each column of a ratings table, from its name and its values."""

from collections.abc import Hashable
from dataclasses import dataclass

from subjlab.core.errors import InputError
from subjlab.io.cells import Cells
from subjlab.io.columns import (
    LABEL_ROLE,
    METADATA_NAMES,
    OCCASION_ROLE,
    RATER_ROLE,
    SCORE_ROLE,
    STATE_ROLE,
    TIME_NAMES,
    check_has_header,
    has_role,
    make_missing_item_error,
    pop_column,
    pop_item_column,
    select_group_columns,
    select_usable_columns,
)
from subjlab.io.csv_export import ALTERNATIVE_REASON_COLUMN, REASON_COLUMN, REASON_PATTERN
from subjlab.io.options import ReadOptions, fold_case, format_option
from subjlab.io.structure import drop_description_row, find_key_columns
from subjlab.io.summaries import drop_summary_rows
from subjlab.io.tables import Table, normalize_column_name


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The columns of a ratings table by role.

    Attributes
    ----------
    item_column, rater_column : hashable or None
        The id columns.
    state_column : hashable or None
        The column that names each row's question.
    group_columns : tuple
        The columns that may hold group ids.
    value_columns : tuple
        The remaining columns, without metadata. The layout determines their meaning.
    is_labelled : bool
        Whether the table holds features and a ``label`` column, with no raters.
    is_suggested : bool
        Whether the table is a sheet written by ``subjlab suggest``.
    """

    item_column: Hashable = None
    rater_column: Hashable = None
    state_column: Hashable = None
    group_columns: tuple[Hashable, ...] = ()
    value_columns: tuple[Hashable, ...]
    is_labelled: bool = False
    is_suggested: bool = False


def assign_column_roles(table: Table, options: ReadOptions, *, is_multi_sheet: bool) -> ColumnRoles:
    """Assign a role to each column. Remove and log the rows and columns that are not ratings."""
    if options.item is None and not table.sheet_name:
        check_has_header(table)
    names = select_usable_columns(table, options)
    remedy = f"Select the rater column with {format_option('rater')}."
    rater_column = pop_column(table, names, RATER_ROLE, options.rater, remedy)
    has_rater_column = rater_column is not None
    has_raters = has_rater_column or is_multi_sheet or options.rater_columns is not None
    is_labelled = not has_raters and has_role(names, LABEL_ROLE)

    if table.sheet_name and not has_rater_column and not is_labelled and names:
        table.fallback_item_column = names[0]
    # Item ids repeat across raters, so a unique unnamed column beside raters holds row numbers.
    has_row_numbers = (
        has_rater_column and table.fallback_item_column == "" and table.cells[""].is_unique
    )
    item_column = pop_item_column(table, names, options, allow_fallback=not has_row_numbers)
    if item_column is None and not is_labelled:
        raise make_missing_item_error(table)

    reason_column = find_reason_column(table, names, options) if has_rater_column else None
    group_columns = select_group_columns(names, options)
    names = [name for name in names if name not in [*group_columns, reason_column]]
    state_column = None
    if not is_labelled:
        id_columns = [item_column, rater_column]
        names = exclude_metadata_columns(table, names, options)
        if has_rater_column:  # Drop rows with neither a rater nor a value.
            table.cells = table.cells[table.cells[[rater_column, *names]].notna().any(axis=1)]
        if names:
            drop_description_row(table, id_columns, names, options)
            drop_summary_rows(table, id_columns, names, options)
        has_rater_columns = not has_rater_column and options.rater_columns is not None
        state_column, names = pop_state_column(table, id_columns, names, options, has_rater_columns)
    if not names:
        raise InputError(f"{table.name} has no column of ratings. Add one for each question.")
    return ColumnRoles(
        item_column=item_column,
        rater_column=rater_column,
        state_column=state_column,
        group_columns=tuple(group_columns),
        value_columns=tuple(names),
        is_labelled=is_labelled,
        is_suggested=reason_column is not None,
    )


def find_reason_column(table: Table, names: list[Hashable], options: ReadOptions) -> Hashable:
    """Return the column in which a suggested sheet explains its rows, or None for another table."""
    columns = {fold_case(name): name for name in names}
    if ALTERNATIVE_REASON_COLUMN in columns or REASON_COLUMN not in columns:
        return columns.get(ALTERNATIVE_REASON_COLUMN)
    name = columns[REASON_COLUMN]
    reasons = table.cells[name].dropna().astype("str")
    is_question = options.is_data_column(name) or not options.log.has_table_without_reason
    return None if is_question and not reasons.str.match(REASON_PATTERN).all() else name


def exclude_metadata_columns(
    table: Table, names: list[Hashable], options: ReadOptions
) -> list[Hashable]:
    """Return ``names`` without the metadata columns, and log those."""
    metadata_columns = [
        name
        for name in names
        if normalize_column_name(name) in METADATA_NAMES | TIME_NAMES
        and not options.is_data_column(name)
    ]
    options.log.add_exclusion(table.name, metadata_columns, "record keeping, not ratings")
    return [name for name in names if name not in metadata_columns]


def pop_state_column(
    table: Table,
    id_columns: list[Hashable],
    names: list[Hashable],
    options: ReadOptions,
    has_rater_columns: bool,
) -> tuple[Hashable, list[Hashable]]:
    """Return the column that names each row's question or None, and the columns of answers."""
    names = list(names)
    remedy = f"Exclude one with {format_option('ignore')}."
    has_long_names = has_role(names, STATE_ROLE) and has_role(names, SCORE_ROLE)
    state_column = pop_column(table, names, STATE_ROLE, None, remedy) if has_long_names else None
    keys = [] if has_long_names else find_key_columns(table, id_columns, names)
    keys = [name for name in keys if not options.is_data_column(name)]
    occasions = [name for name in keys if has_role([name], OCCASION_ROLE)]
    options.log.add_exclusion(table.name, occasions, "the occasion of a retest, not a question")
    names = [name for name in names if name not in occasions]
    # Without a rater column, an unnamed key is more likely to hold the raters.
    has_raters = has_rater_columns or id_columns[-1] is not None or bool(table.sheet_name)
    keys = [
        name
        for name in keys
        if has_role([name], STATE_ROLE)
        or (has_raters and name in names and len(Cells(table, table.cells[name]).non_numeric_text))
    ]
    if keys and not any(map(options.is_selected, names)):
        state_column = keys[0]
        names.remove(state_column)
    if state_column is None or has_rater_columns:
        return state_column, names
    score_column = pop_column(table, names, SCORE_ROLE, None, remedy)
    if score_column is None and len(names) > 1:
        raise InputError(
            f"{table.name} repeats each item and rater once for each value of {state_column!r}. "
            f"If those are retests, pass {format_option('ignore', state_column)}. If they are "
            "questions, rename the column of their answers to 'score'."
        )
    if score_column is None:
        return state_column, names
    options.log.add_exclusion(table.name, names, "neither state nor score")
    return state_column, [score_column]
