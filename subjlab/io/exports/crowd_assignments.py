"""Select the assignments of a crowd platform that count: completed, not rejected, and once."""

from collections.abc import Sequence

import pandas as pd

from subjlab.core.text import format_count
from subjlab.io.options import ReadOptions
from subjlab.io.tables import Table

# From earliest to latest. A rejection can be reversed, but an approval cannot.
STATUS_ORDER = ("active", "expired", "skipped", "submitted", "rejected", "approved")
COUNTED_STATUSES = ("submitted", "approved")
STATUS_SYNONYMS = {"accepted": "approved"}


def read_statuses(table: Table, column_name: str | None) -> pd.Series:
    """Return each row's entry of ``STATUS_ORDER``. Without the column, all work is submitted."""
    if column_name is None:
        return pd.Series("submitted", table.cells.index, dtype="str")
    column = table.cells[column_name].fillna("")
    statuses = column.str.lower().replace(STATUS_SYNONYMS)
    if (is_unknown := ~statuses.isin(STATUS_ORDER)).any():
        template = "{} is not a status. Enter Submitted, Approved or Rejected, or delete the row."
        raise table.make_cell_error(column, is_unknown, template)
    return statuses


def drop_uncounted_rows(
    tables: Sequence[Table],
    statuses: Sequence[pd.Series],
    row_keys: Sequence[pd.Series],
    options: ReadOptions,
) -> None:
    """Reduce ``tables`` to their counted rows, in place, and log the numbers of the others.

    Of the rows that share a non-blank key, only the one with the latest status is considered.
    """
    frames = [
        pd.DataFrame({"status": status, "key": keys, "rank": status.map(STATUS_ORDER.index)})
        for status, keys in zip(statuses, row_keys, strict=True)
    ]
    rows = pd.concat(frames, keys=range(len(frames)))
    rows = rows.sort_values("rank", ascending=False, kind="stable")
    rows.loc[rows["key"].duplicated() & rows["key"].notna(), "status"] = "duplicate"
    for index, table in enumerate(tables):
        status = rows["status"][rows.index.get_level_values(0) == index].droplevel(0)
        is_counted = status.isin(COUNTED_STATUSES)
        table.cells = table.cells[is_counted.reindex(table.cells.index)]
        counts = status[~is_counted].value_counts().sort_index()
        if len(counts):
            phrases = (format_count(count, f"{name} row") for name, count in counts.items())
            options.log.add_note(f"left out {', '.join(phrases)}.", source=table.name)
