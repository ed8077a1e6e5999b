"""Read a table whose header has one row of raters and one of questions."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations, islice

import numpy as np
import pandas as pd

from subjlab.io.cells import Cells
from subjlab.io.columns import RATER_ROLE, has_role
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.tables import Table

# The upper row names the raters, unless its columns differ by at most this fraction as much as the
# lower row's, over at least this many rows. Raters of one question agree more than questions do.
MAX_QUESTION_DISTANCE_RATIO, MIN_COMPARED_ROW_COUNT = 0.8, 10
# Bounds the cost of that comparison.
MAX_COMPARED_PAIR_COUNT = 200


def measure_distance(table: Table, columns: list[tuple[str, str]], level: int) -> float:
    """Return the mean difference between the columns that share their name at ``level``."""
    pairs = (pair for pair in combinations(columns, 2) if pair[0][level] == pair[1][level])
    distances = []
    for pair in islice(pairs, MAX_COMPARED_PAIR_COUNT):
        first, second = (Cells(table, table.cells[name]) for name in pair)
        differences = pd.Series(np.abs(first.numbers - second.numbers), first.raw.index)
        differences = differences.fillna((first.text != second.text).astype(float))
        distances.append(differences[first.text.notna() & second.text.notna()].mean())
    return float(pd.Series(distances, dtype=float).mean())


def find_rater_level(table: Table, columns: list[tuple[str, str]], options: ReadOptions) -> int:
    """Return 0 if the upper header row names the raters, and 1 if the lower one does."""
    for level in (0, 1):
        if any(options.is_data_column(column[level]) for column in columns):
            return 1 - level
    for level in (0, 1):
        stems = [column[level].rstrip("0123456789") for column in columns]
        if has_role([*table.level_names[level : level + 1], *stems], RATER_ROLE):
            return level
    if len(table.cells) < MIN_COMPARED_ROW_COUNT:
        return 0
    upper, lower = (measure_distance(table, columns, level) for level in (0, 1))
    return int(upper < MAX_QUESTION_DISTANCE_RATIO * lower)


def stack_raters(table: Table, options: ReadOptions) -> Table:
    """Return ``table`` with a row per item and rater, if its column names are pairs."""
    columns = [name for name in table.cells.columns if isinstance(name, tuple)]
    if not columns or max(Counter(columns).values()) > 1:
        return table
    level = find_rater_level(table, columns, options)
    id_columns = table.cells.loc[:, [not isinstance(name, tuple) for name in table.cells.columns]]
    answers: dict[str, dict[Hashable, pd.Series]] = {}
    for column in columns:
        answers.setdefault(column[level], {})[column[1 - level]] = table.cells[column]
    cells = pd.concat(
        pd.concat([id_columns.assign(rater=rater), pd.DataFrame(questions)], axis=1)
        for rater, questions in answers.items()
    )
    remark = (
        f"the {('upper', 'lower')[level]} header row names the raters, unless "
        f"{format_option('questions', 'NAME')} lists its names"
    )
    return replace(
        table,
        cells=cells.reset_index(drop=True),
        row_labels=table.row_labels[cells.index],
        remarks=(*table.remarks, remark),
    )
