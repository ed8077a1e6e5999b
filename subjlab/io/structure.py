"""Tell the role of a row or a column from the pattern of its values."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from subjlab.io.cells import Cells
from subjlab.io.options import ReadOptions
from subjlab.io.tables import Table

# A column is a key if this fraction of the (item, rater) pairs have each of its values equally
# often, and the pairs have on average this fraction of its values.
MIN_BALANCED_FRACTION, MIN_FILLED_FRACTION = 0.9, 0.5
# Two retests differ by chance, so fewer pairs are no evidence.
MIN_PAIR_COUNT = 4
# The rows that are inspected. Keys are found among the first pairs of a larger table.
MAX_INSPECTED_PAIR_COUNT = MAX_INSPECTED_ROW_COUNT = 2000
# With fewer rows, it is unremarkable that the first row's values do not recur.
MIN_DESCRIBED_ROW_COUNT = 4


def find_key_columns(
    table: Table, id_columns: Sequence[Hashable], candidates: Sequence[Hashable]
) -> list[Hashable]:
    """Return the ``candidates`` for whose values each combination of ``id_columns`` repeats."""
    cells = table.cells
    keys = [cells[name] for name in id_columns if name is not None]
    if not keys or len(candidates) < 2:
        return []
    pairs = cells.groupby(keys, sort=False, dropna=False).ngroup()
    pairs = pairs[pairs < MAX_INSPECTED_PAIR_COUNT]
    pair_count = pairs.nunique()
    if pair_count < MIN_PAIR_COUNT or pairs.duplicated(keep=False).mean() < MIN_FILLED_FRACTION:
        return []
    key_columns = []
    for name in candidates:
        values = cells[name][pairs.index]
        counts = values.groupby([pairs, values]).size().groupby(level=0)
        is_balanced = (counts.min() == counts.max()) & ((counts.size() > 1) | (counts.sum() == 1))
        is_filled = counts.size().sum() >= MIN_FILLED_FRACTION * pair_count * values.nunique()
        if is_filled and is_balanced.sum() >= MIN_BALANCED_FRACTION * pair_count:
            key_columns.append(name)
    return key_columns


def is_description(cells: Cells) -> bool:
    """Return whether the first cell is text of another kind than the answers below it."""
    first, others = cells.text.iloc[0], cells.text.iloc[1:].dropna()
    if pd.isna(first) or not np.isnan(cells.numbers[0]) or (others == first).any():
        return False
    if len(cells.non_numeric_text) == 1 < len(others):
        return True
    return bool(first.endswith("?") or first.count(" ") > others.str.count(" ").max())


def drop_description_row(
    table: Table, id_columns: Sequence[Hashable], columns: Sequence[Hashable], options: ReadOptions
) -> None:
    """Remove and log a second header row, such as the text of each question."""
    if len(table.cells) <= MIN_DESCRIBED_ROW_COUNT:
        return
    cells = table.cells.head(MAX_INSPECTED_ROW_COUNT)
    if not all(is_description(Cells(table, cells[name])) for name in columns):
        return
    ids = [table.cells[name] for name in id_columns if name is not None]
    if any((column == column.iloc[0]).sum() > 1 for column in ids):
        return
    # One odd cell is a typing error, unless the ids are descriptions too.
    has_described_ids = any(
        column.iloc[:1].hasnans or column.iloc[1:].duplicated(keep=False).all() for column in ids
    )
    if len(columns) > 1 or has_described_ids:
        label = f"{table.row_noun} {table.row_labels[cells.index[0]]}"
        options.log.add_exclusion(table.name, [label], "a second header row")
        table.cells = table.cells.iloc[1:]
