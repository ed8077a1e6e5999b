"""The CSV file to which ``RatingWidget`` appends answers."""

import csv
import io
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.questions import (
    EMPTY_LABEL_SET,
    ContinuousQuestion,
    MultilabelQuestion,
    Question,
)
from subjlab.core.text import format_name_list
from subjlab.io.cells import convert_to_text
from subjlab.io.csv_export import BYTE_ORDER_MARK, format_fields, unescape_formulas
from subjlab.io.question_types import convert_tick
from subjlab.io.sheet_layout import (
    ITEM_COLUMN,
    RATER_COLUMN,
    build_layout,
    describe_answer_format,
    is_tick_question,
)


class RatingRow(NamedTuple):
    """One row of the file. ``answers`` has one string per question, empty if unanswered."""

    item: str
    rater: str
    answers: tuple[str, ...]


class RatingFile:
    """A ratings file with the questions of ``panel``, which is created if it does not exist.

    No method rewrites or moves another row, so several processes can share one file.
    """

    def __init__(self, path: str | os.PathLike[str], panel: Panel) -> None:
        if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() != ".csv":
            raise InputError(f"output_path must be a path that ends in .csv; got {path!r}.")
        self.path = Path(path).expanduser().absolute()
        self.panel = panel
        self.item_ids = pd.Index(convert_to_text(pd.Series(panel.items)))
        layout = build_layout(panel.questions)
        self.header = [ITEM_COLUMN, RATER_COLUMN, *layout.answer_headers, layout.format_header()]
        with self.open_file("a+b") as file:
            if not file.tell():
                file.write(BYTE_ORDER_MARK.encode() + format_line(self.header))

    @contextmanager
    def open_file(self, mode: str) -> Iterator[BinaryIO]:
        """Open the file in a binary ``mode``, and flush any change to the disk."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open(mode) as file:
                yield cast(BinaryIO, file)
                if file.writable():
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                f"output_path {self.path} cannot be accessed: {error.strerror}. "
                "Check the path, and close any program that has the file open."
            ) from error

    def parse_rows(self, content: bytes) -> list[tuple[RatingRow, slice]]:
        """Return each row of ``content`` that is not blank, with its range of bytes."""
        lines = content.splitlines(keepends=True)
        offsets = [0, *accumulate(map(len, lines))]
        reader = csv.reader((line.decode("utf-8-sig") for line in lines), strict=True)
        try:
            records = [(fields, reader.line_num) for fields in reader]
        except (UnicodeError, csv.Error) as error:
            raise InputError(
                f"{self.path.name} is not valid CSV in UTF-8: {error}. "
                "Correct it, or give a new output_path."
            ) from error
        fields = pd.Series([field for record, _ in records for field in record], dtype="str")
        values = iter(unescape_formulas(fields.str.strip()))
        rows = [[next(values) for _ in record] for record, _ in records]
        if rows[:1] != [self.header]:
            names = format_name_list(question.name for question in self.panel.questions)
            raise InputError(
                f"{self.path.name} does not have the header that RatingWidget writes for the "
                f"questions {names}. Give a new output_path, and pass this file to read_panel."
            )
        located_rows = []
        for row, ((_, start), (_, stop)) in zip(rows[1:], pairwise(records), strict=True):
            if not any(row):
                continue
            if len(row) != len(self.header):
                raise InputError(
                    f"{self.path.name}, line {stop}: expected {len(self.header)} fields; "
                    f"got {len(row)}. Correct or delete the line."
                )
            byte_range = slice(offsets[start], offsets[stop])
            located_rows.append((RatingRow(row[0], row[1], tuple(row[2:-1])), byte_range))
        return located_rows

    def read_rows(self) -> list[RatingRow]:
        """Return the rows of all raters, in the order in which they were appended."""
        with self.open_file("rb") as file:
            return [row for row, _ in self.parse_rows(file.read())]

    def append_row(self, row: RatingRow) -> None:
        """Append ``row`` with a single write."""
        with self.open_file("a+b") as file:
            if file.tell():
                file.seek(-1, io.SEEK_END)
                prefix = b"" if file.read(1) == b"\n" else b"\n"
            else:  # The file was deleted or moved after it was opened.
                prefix = BYTE_ORDER_MARK.encode() + format_line(self.header)
            file.write(prefix + format_line([row.item, row.rater, *row.answers, ""]))

    def remove_row(self, item: str, rater: str) -> RatingRow | None:
        """Blank and return the last row of ``rater`` for ``item``, or return None if there is none.

        Overwriting it with spaces cannot lose a row that another process appends meanwhile.
        """
        with self.open_file("r+b") as file:
            for row, byte_range in reversed(self.parse_rows(file.read())):
                if (row.item, row.rater) == (item, rater):
                    file.seek(byte_range.start)
                    file.write(b" " * (byte_range.stop - byte_range.start - 1) + b"\n")
                    return row
        return None

    def build_panel(self, rows: Sequence[RatingRow]) -> Panel:
        """Return the panel with ``rows`` in place of its ratings of the same (item, rater) pairs.

        The result is the same whether or not the panel was read with this file.
        """
        panel = self.panel
        if not rows:
            return panel
        item_indices = self.item_ids.get_indexer([row.item for row in rows])
        if (item_indices < 0).any():
            raise InputError(
                f"{self.path.name} has the item {rows[item_indices.argmin()].item!r}, which is "
                "not in panel. Pass the panel that it was rated for, or give a new output_path."
            )
        try:
            scores = encode_rows(panel.questions, [row.answers for row in rows])
        except InputError as error:
            raise InputError(f"{self.path.name}: {error}") from error
        row_raters = pd.Index([row.rater for row in rows])
        raters = pd.Index(convert_to_text(pd.Series(panel.raters))).append(row_raters).unique()
        rater_indices = raters.get_indexer(row_raters)
        is_kept = ~np.isin(
            panel.item_indices * len(raters) + panel.rater_indices,
            item_indices * len(raters) + rater_indices,
        )
        item_indices = np.r_[panel.item_indices[is_kept], item_indices]
        rater_indices = np.r_[panel.rater_indices[is_kept], rater_indices]
        scores = np.vstack([panel.scores[is_kept], scores])
        order = np.lexsort((rater_indices, item_indices))
        return replace(
            panel,
            raters=raters.rename(RATER_COLUMN),
            item_indices=item_indices,
            rater_indices=rater_indices,
            scores=scores,
        ).select_rows(order[~np.isnan(scores[order]).all(axis=1)])


def format_line(fields: Sequence[str]) -> bytes:
    """Return one line of CSV with formulas escaped."""
    return (",".join(format_fields(pd.Series(fields, dtype="str")).to_pylist()) + "\n").encode()


def format_answers(
    questions: Sequence[Question], answers: Mapping[Hashable, object]
) -> tuple[str, ...]:
    """Validate ``answers``, keyed by question name, and return one string per question."""
    names = [question.name for question in questions]
    if not isinstance(answers, Mapping) or not all(name in names for name in answers):
        raise InputError(
            f"answers must be a dictionary with keys among {format_name_list(names)}; "
            f"got {answers!r}."
        )
    cells = tuple(format_answer(question, answers.get(question.name)) for question in questions)
    if not any(cells):
        raise InputError("No question is answered. Answer at least one, or skip the item.")
    encode_rows(questions, [cells])
    return cells


def format_answer(question: Question, answer: object) -> str:
    """Return ``answer`` as a cell. A multilabel answer can be a collection of labels."""
    if isinstance(question, MultilabelQuestion) and isinstance(answer, list | tuple | set):
        return question.separator.join(map(str, answer)) or EMPTY_LABEL_SET
    return "" if answer is None else str(answer).strip()


def encode_rows(questions: Sequence[Question], rows: Sequence[Sequence[str]]) -> Array:
    """Return the (rows, variables) scores, or raise ``InputError`` for an invalid answer."""
    blocks = []
    for question, column in zip(questions, zip(*rows, strict=True), strict=True):
        cells = pd.Series(column, dtype="str")
        answers = cells.mask(cells == "")
        if is_tick_question(question):
            answers = answers.map(convert_tick, na_action="ignore").astype(float).fillna(0)
        elif isinstance(question, ContinuousQuestion):
            answers = pd.to_numeric(answers, errors="coerce")
        scores = question.encode_answers(answers)
        is_invalid = (cells != "") & ~np.isfinite(scores).all(axis=1)
        if is_invalid.any():
            raise InputError(
                f"{cells[is_invalid].iloc[0]!r} is not an answer to {question.name}. "
                f"{describe_answer_format(question)}"
            )
        blocks.append(scores)
    return np.hstack(blocks)
