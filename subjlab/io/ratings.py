"""The ``Ratings`` type that every importer returns."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.text import format_name_list
from subjlab.io.cells import Cells, parse_ids
from subjlab.io.tables import Table


@dataclass(eq=False)
class Ratings:
    """The unparsed ratings of one table.

    A rating row holds one rater's answers for one item on one occasion. It corresponds to a row of
    the table only in the wide layout.

    Attributes
    ----------
    table : Table
        The source table.
    item_ids : Series
        The item of each rating row.
    rater_ids : Series or None
        The raters that are not blank, indexed by rating row. None without a rater column.
    answers : dict
        For each question, its cells and the rating row index of each cell.
    table_item_ids : Series
        The item of each row of ``table``.
    feature_columns, group_columns : list
        The columns that hold item features, and those that may hold group ids.
    declared_raters : list
        Raters to include in the panel even if they have no ratings.
    is_suggested : bool
        Whether the table is a sheet written by ``subjlab suggest``.
    is_gold : bool
        Whether the answers are the items' known truth. They then have no rater.
    file_stem : str
        Names the rater if there is no rater column and other files have none either.
    """

    table: Table
    item_ids: pd.Series
    rater_ids: pd.Series | None
    answers: dict[Hashable, tuple[Cells, Array]]
    table_item_ids: pd.Series
    feature_columns: list[Hashable] = field(default_factory=list)
    group_columns: list[Hashable] = field(default_factory=list)
    declared_raters: list[Hashable] = field(default_factory=list)
    is_suggested: bool = False
    is_gold: bool = False
    file_stem: str = ""

    def assign_rater(self, rater_id: str) -> None:
        """Attribute every rating row to ``rater_id``."""
        self.rater_ids = pd.Series(rater_id, range(len(self.item_ids)))
        self.declared_raters = [rater_id]

    def drop_answers(self, is_dropped: Array) -> None:
        """Remove the answers in the rating rows that ``is_dropped``."""
        self.answers = {
            name: (cells.select(~is_dropped[rows]), rows[~is_dropped[rows]])
            for name, (cells, rows) in self.answers.items()
        }
        if self.rater_ids is not None:
            self.rater_ids = self.rater_ids[~is_dropped[self.rater_ids.index]]

    def drop_raters(self, rater_ids: Collection[Hashable]) -> None:
        """Remove the ratings of ``rater_ids``. Their items stay, rated or not."""
        if self.rater_ids is not None and len(rater_ids):
            rows = self.rater_ids.index[self.rater_ids.isin(list(rater_ids))]
            self.drop_answers(np.isin(np.arange(len(self.item_ids)), rows))
            self.declared_raters = [name for name in self.declared_raters if name not in rater_ids]

    def drop_items(self, item_ids: Collection[Hashable]) -> None:
        """Remove the rating rows of ``item_ids``, and renumber the rest."""
        if not len(item_ids):
            return
        is_dropped = self.item_ids.isin(list(item_ids)).to_numpy()
        self.drop_answers(is_dropped)
        numbers = np.cumsum(~is_dropped) - 1
        self.answers = {
            name: (cells, numbers[rows]) for name, (cells, rows) in self.answers.items()
        }
        if self.rater_ids is not None:
            self.rater_ids = self.rater_ids.set_axis(numbers[self.rater_ids.index])
        self.item_ids = self.item_ids[~is_dropped]


def build_wide_ratings(
    table: Table, item_ids: pd.Series, rater_column: Hashable, question_columns: list[Hashable]
) -> Ratings:
    """Build ratings with one rating row per table row and one question per column."""
    row_indices = np.arange(len(item_ids))
    answers = {name: (Cells(table, table.cells[name]), row_indices) for name in question_columns}
    rater_ids = read_rater_ids(table, rater_column, row_indices)
    return Ratings(table, item_ids, rater_ids, answers, item_ids)


def read_rater_ids(table: Table, rater_column: Hashable, row_indices: Array) -> pd.Series | None:
    """Return the non-blank rater ids at ``row_indices``, indexed by position in that array."""
    if rater_column is None:
        return None
    column = table.cells[rater_column].iloc[row_indices]
    return parse_ids(table, column.dropna()).set_axis(np.flatnonzero(column.notna()))


def format_table_names(parts: Sequence[Ratings]) -> str:
    """List the table names of ``parts`` for an error message."""
    return format_name_list(part.table.name for part in parts)
