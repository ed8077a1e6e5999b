"""Detect the layout of a ratings table and parse it into ``Ratings``."""

from collections.abc import Callable, Hashable
from enum import StrEnum

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list
from subjlab.io.cells import Cells
from subjlab.io.column_roles import ColumnRoles, assign_column_roles
from subjlab.io.columns import (
    LABEL_ROLE,
    MAX_LISTED_COLUMNS,
    pop_column,
    read_item_ids,
)
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.question_types import convert_tick
from subjlab.io.ratings import Ratings, build_wide_ratings, read_rater_ids
from subjlab.io.tables import Table, check_size, normalize_column_name
from subjlab.io.two_row_header import stack_raters

# If a larger fraction of rows repeat an item, an unrecognized rater column is more likely than
# retests by a single rater.
MAX_REPEATED_ITEM_FRACTION = 0.5


class Layout(StrEnum):
    """A table layout. The value is its description in the table's note."""

    LABELLED = "a labelled table"
    RATER_COLUMNS = "one column per rater"
    LONG = "one row per score"
    WIDE = "one column per question"


def parse_table(table: Table, options: ReadOptions, *, is_multi_sheet: bool) -> Ratings:
    """Parse ``table`` in its detected layout, and log that layout.

    ``is_multi_sheet`` is true if its workbook has several rating sheets. A sheet without a rater
    column is then attributed to a rater with the sheet's name.
    """
    table = stack_raters(table, options)
    roles = assign_column_roles(table, options, is_multi_sheet=is_multi_sheet)
    layout = detect_layout(roles, options)
    item_ids = read_item_ids(table, roles.item_column)
    ratings = LAYOUT_PARSERS[layout](table, item_ids, roles, options)
    ratings.group_columns = list(roles.group_columns)
    ratings.is_suggested = roles.is_suggested

    clauses = [layout.value, describe_item_column(roles.item_column)]
    if roles.state_column is not None:
        clauses.append(f"questions in {roles.state_column}")
    if roles.rater_column is not None:
        clauses.append(f"raters in {roles.rater_column}")
        has_generic_item_name = normalize_column_name(roles.item_column) == "id"
        if (
            has_generic_item_name
            and item_ids.is_unique
            and table.cells[roles.rater_column].nunique() > 1
        ):
            clauses.append(
                f"no id repeats, so if they number the rows, say {format_option('item')}"
            )
    elif ratings.rater_ids is None and not options.anonymous:
        check_single_rater(ratings, roles)
        clauses.append("one rater")
        if is_multi_sheet:
            ratings.assign_rater(table.sheet_name)
        if layout is Layout.WIDE and len(roles.value_columns) > 1:
            option = format_option("rater_columns", "QUESTION")
            clauses.append(f"if the columns are raters, say {option}")
    options.log.add_note("; ".join([*clauses, *table.remarks]) + ".", source=table.name)
    return ratings


def detect_layout(roles: ColumnRoles, options: ReadOptions) -> Layout:
    """Return the layout that ``roles`` and ``options.rater_columns`` imply."""
    if roles.is_labelled:
        return Layout.LABELLED
    if roles.rater_column is None and options.rater_columns is not None:
        return Layout.RATER_COLUMNS
    return Layout.WIDE if roles.state_column is None else Layout.LONG


def describe_item_column(item_column: Hashable) -> str:
    """Return the clause of a table's note that says where its item ids are."""
    if item_column is None:
        return "items numbered from 1"
    return f"items in {item_column or 'column 1'}"


def check_single_rater(ratings: Ratings, roles: ColumnRoles) -> None:
    """Raise ``InputError`` if repeated items suggest an unrecognized rater column."""
    has_candidate_column = len(roles.value_columns) + len(roles.group_columns) > 1
    repeated_fraction = ratings.item_ids.duplicated(keep=False).mean()
    if has_candidate_column and repeated_fraction > MAX_REPEATED_ITEM_FRACTION:
        names = format_name_list(ratings.table.cells.columns, MAX_LISTED_COLUMNS)
        raise InputError(
            f"{ratings.table.name} repeats its items but has no rater column among {names}. "
            f"Select it with {format_option('rater')}, or add one."
        )


def parse_wide_layout(
    table: Table, item_ids: pd.Series, roles: ColumnRoles, options: ReadOptions
) -> Ratings:
    """Parse a table in which each value column is a question."""
    return build_wide_ratings(table, item_ids, roles.rater_column, list(roles.value_columns))


def parse_labelled_layout(
    table: Table, item_ids: pd.Series, roles: ColumnRoles, options: ReadOptions
) -> Ratings:
    """Parse a table in which ``label`` is the question and the other value columns are features."""
    names = list(roles.value_columns)
    label_column = pop_column(table, names, LABEL_ROLE, None, "Rename one.")
    if label_column is None:
        raise InputError(
            f"{table.name}: the column 'label' holds the answers, so it cannot also be the item "
            "or group column. Rename it, or add a rater column."
        )
    ratings = build_wide_ratings(table, item_ids, None, [label_column])
    ratings.feature_columns = names
    return ratings


def parse_long_layout(
    table: Table, item_ids: pd.Series, roles: ColumnRoles, options: ReadOptions
) -> Ratings:
    """Parse a table with state and score columns.

    The nth score for an (item, rater, state) belongs to the nth rating row of that (item, rater).
    """
    states, scores = table.cells[roles.state_column], table.cells[roles.value_columns[0]]
    is_state_missing = states.isna() & scores.notna()
    if is_state_missing.any():
        template = "the state is blank. Enter its name or delete the row."
        raise table.make_cell_error(states, is_state_missing, template)
    check_size(table.name, states.nunique(), "states")

    rater_column = roles.rater_column
    rater_codes = 0 if rater_column is None else pd.factorize(table.cells[rater_column])[0]
    keys = pd.DataFrame({"item": pd.factorize(item_ids)[0], "rater": rater_codes})
    keys["occurrence"] = keys.groupby(["item", "rater", pd.factorize(states)[0]]).cumcount()
    rating_rows = keys.groupby(["item", "rater", "occurrence"]).ngroup().to_numpy()
    _, first_row_indices = np.unique(rating_rows, return_index=True)
    answers = {
        state: (Cells(table, scores.iloc[row_indices]), rating_rows[row_indices])
        for state, row_indices in states.groupby(states.to_numpy()).indices.items()
        if not options.is_ignored(state)
    }
    options.log.seen_column_names.extend(states.dropna().unique())
    rater_ids = read_rater_ids(table, rater_column, first_row_indices)
    return Ratings(table, item_ids.iloc[first_row_indices], rater_ids, answers, item_ids)


def parse_rater_columns_layout(
    table: Table, item_ids: pd.Series, roles: ColumnRoles, options: ReadOptions
) -> Ratings:
    """Parse a table in which each value column is a rater and each filled cell a rating row."""
    rater_names = list(roles.value_columns)
    cells = table.cells[rater_names]
    is_selected = cells.notna().to_numpy(copy=True)
    spec = options.get_spec(options.rater_columns)
    distinct = pd.Series(pd.unique(cells.to_numpy(object)[is_selected])).map(convert_tick)
    if (spec and spec.blank_is_absent) or (not spec and (distinct == 1).all() and len(distinct)):
        is_selected[:] = True  # Among ticks, a blank is an answer.
    # One blank rating row keeps each unrated item in the panel.
    is_selected[:, 0] |= ~is_selected.any(axis=1)
    column_indices, row_indices = np.nonzero(is_selected.T)
    selected_columns = [
        column[is_selected[:, column_index]]
        for column_index, (_, column) in enumerate(cells.items())
    ]
    values = pd.concat(selected_columns, ignore_index=True)
    if values.dtype == object:
        values = values.astype("str")
    rater_ids = pd.Series(rater_names).take(column_indices).reset_index(drop=True)
    values.index = pd.MultiIndex.from_arrays([cells.index[row_indices], rater_ids])
    if rater_names[0] in table.specs:
        table.specs[values.name] = table.specs[rater_names[0]]
    rows = np.arange(len(row_indices))
    answers: dict[Hashable, tuple[Cells, Array]] = {
        options.rater_columns: (Cells(table, values), rows)
    }
    if roles.state_column is not None:
        states = table.cells[roles.state_column].to_numpy()[row_indices]
        answers = {
            state: (Cells(table, values.iloc[indices]), indices)
            for state, indices in values.groupby(states).indices.items()
        }
    options.log.seen_column_names.extend([options.rater_columns, *answers])
    options.log.has_rater_columns = True
    return Ratings(
        table=table,
        item_ids=item_ids.iloc[row_indices],
        rater_ids=rater_ids,
        answers=answers,
        table_item_ids=item_ids,
        declared_raters=rater_names,
    )


LAYOUT_PARSERS: dict[Layout, Callable[[Table, pd.Series, ColumnRoles, ReadOptions], Ratings]] = {
    Layout.LABELLED: parse_labelled_layout,
    Layout.RATER_COLUMNS: parse_rater_columns_layout,
    Layout.LONG: parse_long_layout,
    Layout.WIDE: parse_wide_layout,
}
