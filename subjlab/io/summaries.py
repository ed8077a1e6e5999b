"""Find the rows, columns and sheets that summarize the others, by their values."""

import warnings
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.io.cells import Cells
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.tables import Table, normalize_column_name

# With one of these names, a row need only equal a statistic, however likely that is by chance.
SUMMARY_NAMES = {
    *("total", "sum", "count", "mean", "average", "avg", "median"),
    *("sd", "std", "stdev", "var", "variance", "min", "max"),
}
# The most summaries that precede or follow the data, as in the output of DataFrame.describe.
MAX_SUMMARY_COUNT = 8
# With at most this many rows, each is also tested alone, wherever it is.
MAX_SEARCHED_ROW_COUNT = 30
# A summary holds in every column, so this many cells are enough to recognize it.
MAX_CELL_COUNT, MAX_COLUMN_COUNT = 200_000, 200
# An unnamed summary must have a lower probability of being a rating, in one or several columns.
MAX_CHANCE_IN_ONE_COLUMN, MAX_CHANCE_IN_SEVERAL_COLUMNS = 0.001, 0.01
# Spreadsheets round to fewer decimals than this, or not at all.
MAX_DECIMALS = 6


def count_decimals(values: Array) -> int:
    """Return the fewest decimals that write all ``values``, up to ``MAX_DECIMALS``."""
    is_exact = (np.allclose(values, values.round(count), 0, 1e-9) for count in range(MAX_DECIMALS))
    return next((count for count, is_match in enumerate(is_exact) if is_match), MAX_DECIMALS)


def compute_statistics(data: Array) -> tuple[Array, Array]:
    """Return the statistics of each column that ratings seldom equal, and those they often do."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Empty columns.
        variances = np.array([np.nanvar(data, axis=0, ddof=ddof) for ddof in (0, 1)])
        moments = [np.nansum(data, axis=0), np.nanmean(data, axis=0), *variances, *variances**0.5]
    quantiles = pd.DataFrame(data).quantile([0, 0.25, 0.5, 0.75, 1])
    return np.array(moments), np.vstack([quantiles, np.isfinite(data).sum(axis=0)])


def is_unlikely_rating(row: Array, data: Array, tolerance: float) -> bool:
    """Return whether a rating would seldom fall within ``tolerance`` of the values in ``row``."""
    # On a rare state, raters who agree equal the sum of those who mark nothing.
    if (data == row).any(axis=0).all():
        return False
    ratings = data[np.isfinite(data)]
    if np.count_nonzero(row.round(count_decimals(ratings)) != row) > 1:
        return True
    deviation = ratings.std()
    # A rater who never marks anything equals the variance of raters who agree.
    if not deviation or not row.any():
        return False
    z = (row - np.nanmean(data, axis=0)) / deviation
    # The columns may be correlated, so their probabilities are not multiplied.
    chance = np.min(2 * tolerance * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / deviation)
    return bool(
        chance < (MAX_CHANCE_IN_SEVERAL_COLUMNS if len(row) > 1 else MAX_CHANCE_IN_ONE_COLUMN)
    )


def is_summary_block(matrix: Array, is_named: Array, rows: Array) -> bool:
    """Return whether each of ``rows`` is a statistic of the other rows, and not by coincidence."""
    data = np.delete(matrix, rows, axis=0)
    has_data = np.isfinite(data).sum(axis=0) > 1
    moments, order_statistics = compute_statistics(data)
    has_evidence = False
    for index in rows:
        columns = has_data & np.isfinite(matrix[index])
        if 2 * columns.sum() <= has_data.sum():
            return False
        row = matrix[index, columns]
        decimals = count_decimals(row)
        rounding = 0.5 * 10.0**-decimals
        # A row of typical ratings equals the mean when that is rounded to whole numbers.
        tolerance = 1e-9 + (rounding if decimals or is_named[index] else 0)
        is_moment, is_order_statistic = (
            (np.abs(statistics[:, columns] - row) <= tolerance).all(axis=1).any()
            for statistics in (moments, order_statistics)
        )
        is_unlikely = is_moment and is_unlikely_rating(row, data[:, columns], rounding)
        if is_unlikely or (is_named[index] and (is_moment or is_order_statistic)):
            has_evidence = True
        # Only a row between the data and another summary may be a plain order statistic.
        elif not (is_moment or is_order_statistic) or index == rows[0]:
            return False
    return has_evidence


def list_candidate_blocks(row_count: int) -> Iterator[Array]:
    """Yield the row indices to test together. Each block starts next to the data."""
    rows = np.arange(row_count)
    for size in range(min(MAX_SUMMARY_COUNT, row_count - 2), 0, -1):
        yield rows[-size:]
        yield rows[size - 1 :: -1]
    if row_count <= MAX_SEARCHED_ROW_COUNT:
        yield from rows[1:-1, None]


def find_summary_rows(matrix: Array, names: Sequence[Hashable] | pd.Index) -> Array:
    """Return the indices of the rows that are a sum, a mean or the like of the other rows."""
    is_named = np.zeros(len(matrix), bool)
    is_filled = np.isfinite(matrix)
    is_filled = is_filled[:, is_filled.sum(axis=0) > 2]
    for rows in list_candidate_blocks(len(matrix)):
        if 2 * is_filled[rows].sum(axis=1).min() <= is_filled.shape[1]:
            continue
        is_named[rows] = [normalize_column_name(names[row]) in SUMMARY_NAMES for row in rows]
        # One column rejects most blocks at a fraction of the cost.
        if may_be_summary(matrix, rows) and is_summary_block(matrix, is_named, rows):
            return np.sort(rows)
    return np.array([], int)


def may_be_summary(matrix: Array, rows: Array) -> bool:
    """Return whether each of ``rows`` is near a statistic in the first column that has them all."""
    column = matrix[:, np.isfinite(matrix[rows]).all(axis=0).argmax()]
    data = np.delete(column, rows)
    if np.isnan(column[rows]).any() or np.isfinite(data).sum() < 2:
        return True
    statistics = np.concatenate(compute_statistics(data[:, None]))
    return bool((np.abs(statistics - column[rows]) <= 0.5).any(axis=0).all())


def drop_summary_rows(
    table: Table, id_columns: Sequence[Hashable], columns: Sequence[Hashable], options: ReadOptions
) -> None:
    """Remove and log the rows of ``table`` that summarize the numbers in ``columns``."""
    cells = table.cells
    column_count = min(MAX_COLUMN_COUNT, MAX_CELL_COUNT // max(len(cells), 1))
    if cells.size > MAX_CELL_COUNT or not len(columns):
        return
    matrix = np.column_stack([Cells(table, cells[name]).numbers for name in columns[:column_count]])
    ids = cells[[name for name in id_columns if name is not None]].to_numpy(object, na_value="")
    names = [next(filter(None, map(str, row)), "") for row in ids] if ids.size else [""] * len(ids)
    rows = find_summary_rows(np.where(np.isinf(matrix), np.nan, matrix), names)
    labels = [
        names[row] or f"{table.row_noun} {table.row_labels[cells.index[row]]}" for row in rows
    ]
    options.log.add_exclusion(table.name, labels, "a summary of the other rows")
    table.cells = cells.drop(cells.index[rows])


def list_scores(parts: Sequence[Ratings]) -> pd.DataFrame:
    """Return the ``item``, ``rater``, ``question`` and ``score`` of the numeric ratings."""
    frames = []
    for part in parts:
        if part.rater_ids is None:
            continue
        rater_ids = part.rater_ids.reindex(range(len(part.item_ids))).array
        for name, (cells, rows) in list(part.answers.items())[:MAX_COLUMN_COUNT]:
            columns = {"item": part.item_ids.array[rows], "rater": rater_ids[rows]}
            frames.append(pd.DataFrame(columns).assign(question=str(name), score=cells.numbers))
    if not frames:
        return pd.DataFrame(columns=["item", "rater", "question", "score"])
    scores = pd.concat(frames, ignore_index=True)
    return scores[np.isfinite(scores["score"]) & scores["rater"].notna()]


def find_summary_ids(scores: pd.DataFrame, role: str, other_role: str) -> pd.Index:
    """Return the ids in the column ``role`` whose scores summarize those of the other ids."""
    rows, ids = pd.factorize(scores[role])
    columns = scores.groupby([other_role, "question"], sort=False).ngroup().to_numpy()
    column_count = min(MAX_COLUMN_COUNT, MAX_CELL_COUNT // max(len(ids), 1), columns.max() + 1)
    if not column_count:
        return ids[:0]
    is_used = columns < column_count
    matrix = np.full((len(ids), column_count), np.nan)
    matrix[rows[is_used], columns[is_used]] = scores["score"][is_used]
    return ids[find_summary_rows(matrix, ids)]


def drop_summary_ids(parts: Sequence[Ratings], options: ReadOptions) -> None:
    """Remove and log the raters and the items that summarize the others, in any layout."""
    if sum(len(rows) for part in parts for _, rows in part.answers.values()) > MAX_CELL_COUNT:
        return  # Such a table was not edited by hand.
    scores = list_scores(parts)
    if scores.empty:
        return
    raters = find_summary_ids(scores, "rater", "item")
    items = find_summary_ids(scores[~scores["rater"].isin(raters)], "item", "rater")
    options.log.add_exclusion("Raters", raters, "a summary of the other raters")
    options.log.add_exclusion("Items", items, "a summary of the other items")
    for part in parts:
        part.drop_raters(raters)
        part.drop_items(items)
