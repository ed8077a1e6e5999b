"""Shared steps of the crowd and survey importers, whose rows can each hold several items."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list
from subjlab.io.cells import Cells, convert_to_text
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource
from subjlab.io.tables import Table, normalize_column_name

# Survey columns are named by whole sentences, of which a message quotes this many characters.
MAX_QUOTED_NAME_LENGTH = 40
# Normalized column names that mark the header of a platform's export.
PLATFORM_NAMES = {"hitid", "assignment:workerid", "responseid", "v10", "timestamp"}


@dataclass(eq=False)
class ItemBlock:
    """One item per table row, with its answers by question.

    Every series is indexed by table row. An answer series has the name of its source column.
    """

    item_ids: pd.Series
    answers: dict[str, pd.Series]
    group_ids: pd.Series | None = None


@dataclass
class Exclusions:
    """The names of one table's excluded columns, by reason."""

    names_by_reason: dict[str, list[Hashable]] = field(default_factory=dict)

    def add_column(self, name: Hashable, reason: str) -> None:
        """Record that the column ``name`` is excluded."""
        self.names_by_reason.setdefault(reason, []).append(name)

    def format_columns(self) -> str:
        """List the names, each group followed by its reason."""
        return "; ".join(
            f"{format_short_names(names)} ({reason})"
            for reason, names in self.names_by_reason.items()
        )

    def log_columns(self, table: Table, options: ReadOptions) -> None:
        """Add one note for all the names, unless there are none."""
        if self.names_by_reason:
            options.log.add_note(f"left out {self.format_columns()}.", source=table.name)


def shorten_name(name: Hashable) -> str:
    """Truncate ``name`` to ``MAX_QUOTED_NAME_LENGTH`` characters."""
    text = " ".join(str(name).split())
    return text if len(text) <= MAX_QUOTED_NAME_LENGTH else text[: MAX_QUOTED_NAME_LENGTH - 1] + "…"


def format_short_names(names: Iterable[Hashable]) -> str:
    """List the distinct ``names``, truncated."""
    return format_name_list(map(shorten_name, dict.fromkeys(names)))


def find_name(names: Iterable[str], *candidates: Hashable) -> str | None:
    """Return the name that matches the earliest of ``candidates``, ignoring case and separators."""
    names = list(names)
    for candidate in candidates:
        if candidate is None:
            continue
        if str(candidate) in names:
            return str(candidate)
        for name in names:
            if normalize_column_name(name) == normalize_column_name(candidate):
                return name
    return None


def is_requested(names: Iterable[Hashable], options: ReadOptions) -> bool:
    """Return whether ``questions`` and ``ignore`` allow a column that has all these ``names``."""
    names = list(names)
    return not any(map(options.is_ignored, names)) and any(map(options.is_question, names))


def list_tables(source: RatingSource) -> list[Table]:
    """Return the tables of ``source``, read again if a text cell was taken for the header.

    A line of free text can have more delimiters than a platform's header, and a word such as
    ``item``. The header or the delimiter is then detected from that line.
    """
    table = source.tables[0]
    is_displaced = any(remark.startswith("header in row") for remark in table.remarks)
    is_unsplit = any(re.search("[,\t]", str(name)) for name in table.cells.columns[:1])
    if table.sheet_name or not source.suffix or not (is_displaced or is_unsplit):
        return source.tables
    with suppress(InputError):
        tables = replace(source, header_names={*source.header_names, *PLATFORM_NAMES}).tables
        names = set(map(normalize_column_name, tables[0].cells.columns))
        # A title such as "Timestamp, 2024-01-02" is narrower than the rows below it.
        if names & PLATFORM_NAMES and "" not in names:
            return tables
    return source.tables


def select_tables(
    source: RatingSource, is_match: Callable[[Table], bool], options: ReadOptions
) -> list[Table]:
    """Return the tables of ``source`` that match, and log the skipped worksheets."""
    tables = list_tables(source)
    selected = [table for table in tables if is_match(table)]
    if skipped_names := [table.sheet_name for table in tables if table not in selected]:
        options.log.add_note(
            f"skipped the sheets {format_name_list(skipped_names)} (not like the rest).",
            source=source.path.name,
        )
    return selected


def copy_as_text(table: Table, options: ReadOptions) -> Table:
    """Return a copy of ``table`` whose names and cells are strings, and log its column names."""
    names = list(map(str, table.cells.columns))
    options.log.seen_column_names.extend(filter(None, names))
    columns = [convert_to_text(column) for _, column in table.cells.items()]
    cells = pd.DataFrame(dict(enumerate(columns)), index=table.cells.index)
    specs: dict[Hashable, QuestionSpec] = {str(name): spec for name, spec in table.specs.items()}
    return replace(table, cells=cells.set_axis(names, axis=1), specs=specs)


def check_unique_names(table: Table, names: Iterable[Hashable]) -> None:
    """Raise ``InputError`` if one of ``names`` repeats."""
    index = pd.Index(list(names), dtype=object)
    if index.has_duplicates:
        name = shorten_name(index[index.duplicated()][0])
        raise InputError(f"{table.name} has two columns called {name!r}. Rename one.")


def stack_blocks(
    table: Table,
    blocks: Sequence[ItemBlock],
    rater_ids: pd.Series | None,
    specs: Mapping[str, QuestionSpec],
    options: ReadOptions,
) -> Ratings:
    """Return one rating row per row of each block. A block without answers only declares items.

    The result has a table of its own, which holds no column but the answers and the group.
    ``rater_ids`` is indexed by the rows of ``table``, and ``specs`` is keyed by question.
    """
    item_ids = pd.concat([block.item_ids for block in blocks]).astype("str").rename("item")
    source_rows = item_ids.index
    item_ids = item_ids.reset_index(drop=True)
    chunks: dict[str, list[pd.Series]] = {}
    has_answers = np.zeros(len(item_ids), bool)
    offset = 0
    for block in blocks:
        rating_rows = np.arange(offset, offset + len(block.item_ids))
        offset += len(rating_rows)
        has_answers[rating_rows] = bool(block.answers)
        for question, column in block.answers.items():
            # The second level lets an error name the source column of a cell.
            index = pd.MultiIndex.from_product([rating_rows, [column.name]])
            chunks.setdefault(question, []).append(column.loc[block.item_ids.index].set_axis(index))

    stacked = replace(
        table,
        cells=pd.DataFrame(index=item_ids.index),
        row_labels=table.row_labels[source_rows],
        specs={question: specs[question] for question in chunks if question in specs},
    )
    ratings = Ratings(stacked, item_ids, None, {}, item_ids, file_stem=table.name)
    columns: dict[Hashable, pd.Series] = {}
    for question, question_chunks in chunks.items():
        raw = pd.concat(question_chunks).astype("str").rename(question)
        columns[question] = raw.droplevel(1)
        ratings.answers[question] = (Cells(stacked, raw), raw.index.get_level_values(0).to_numpy())
    if blocks[0].group_ids is not None:
        columns[options.group] = pd.concat([block.group_ids for block in blocks], ignore_index=True)
        ratings.group_columns = [options.group]
    stacked.cells = pd.DataFrame(columns, index=item_ids.index)
    if rater_ids is not None:
        ratings.rater_ids = rater_ids.loc[source_rows].reset_index(drop=True)[has_answers].dropna()
    return ratings
