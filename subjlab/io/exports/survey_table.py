"""The ``Survey`` type, which each survey format parses its table into."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import pandas as pd

from subjlab.io.columns import ITEM_ROLE, Role
from subjlab.io.exports.stacking import Exclusions, find_name
from subjlab.io.options import ReadOptions
from subjlab.io.tables import Table, normalize_column_name


@dataclass(eq=False)
class SurveyColumn:
    """A column that may hold answers.

    Attributes
    ----------
    cells : Series
        The column, under its name in the header.
    text : str
        The wording that the respondent saw, or else the column's name.
    question, item : str or None
        What the format says that the column is about. None outside a grid or a loop.
    exclusion_reason : str or None
        Why the format says that the column holds no ratings.
    """

    cells: pd.Series
    text: str
    question: str | None = None
    item: str | None = None
    exclusion_reason: str | None = None

    @property
    def name(self) -> str:
        """The column's name in the header."""
        return str(self.cells.name)


@dataclass(eq=False)
class Survey:
    """A table with one row per response.

    Attributes
    ----------
    table : Table
        The responses, as text.
    description : str
        The format's name in notes.
    columns : list of SurveyColumn
        The columns other than the platform's own metadata.
    response_ids : Series or None
        The platform's id of each row.
    row_keys : Series or None
        A value that identifies a response in every download.
    exclusions : Exclusions
        The columns that have been left out.
    """

    table: Table
    description: str
    columns: list[SurveyColumn]
    response_ids: pd.Series | None = None
    row_keys: pd.Series | None = None
    exclusions: Exclusions = field(default_factory=Exclusions)


def find_role_column(
    table: Table, role: Role, explicit_name: Hashable, options: ReadOptions
) -> str | None:
    """Return the column called ``explicit_name``, or the first with ``role``, or None."""
    names = [str(name) for name in table.cells.columns if not options.is_ignored(name)]
    matches = (
        name for synonyms in role for name in names if normalize_column_name(name) in synonyms
    )
    return find_name(names, explicit_name) or next(matches, None)


def find_item_column(table: Table, options: ReadOptions) -> str | None:
    """Return the column of item ids, or None. A survey's ``id`` identifies the respondent."""
    return find_role_column(table, ITEM_ROLE[:-1], options.item, options)
