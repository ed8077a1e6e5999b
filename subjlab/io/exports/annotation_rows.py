"""Convert the annotations that an importer has extracted to ``Ratings``."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.codebook import QuestionSpec
from subjlab.core.question_inference import infer_text_spec
from subjlab.core.questions import QuestionType
from subjlab.core.text import format_count
from subjlab.io.cells import Cells
from subjlab.io.columns import select_group_columns
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.tables import Table, check_size, join_label_lists, normalize_column_name

# An answer is one value, the labels of a multilabel question, or None for no answer.
type Answer = str | list[str] | None


@dataclass
class AnnotationRow:
    """One rater's answers for one item. A row without answers declares an unrated item.

    ``location`` identifies the row in error messages. ``fields`` may hold the item's group.
    """

    location: Hashable
    item_id: str
    rater_id: str | None = None
    answers: dict[str, Answer] = field(default_factory=dict)
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class AnnotationFile:
    """The rows of one file. If none has a rater, ``stem`` names the rater."""

    name: str
    stem: str
    row_noun: str
    rows: list[AnnotationRow]
    is_gold: bool = False


def find_field(names: Iterable[str], option_value: Hashable) -> str | None:
    """Return the one of ``names`` that an option refers to, ignoring case and separators."""
    if option_value is None:
        return None
    key = normalize_column_name(option_value)
    matches = [name for name in names if normalize_column_name(name) == key]
    return min(matches, key=lambda name: name != option_value, default=None)


def format_scalar(value: Any) -> str | None:
    """Return ``value`` as stripped text, with the float 7.0 as ``7``. Blank values give None."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value).strip() or None


def format_counts(counts: Mapping[str, int]) -> str:
    """List each noun that has a nonzero count: ``1 skipped task, 2 rejected tasks``."""
    return ", ".join(format_count(count, noun) for noun, count in counts.items() if count)


def is_declared_multilabel(name: str, options: ReadOptions) -> bool:
    """Return whether the codebook declares the question ``name`` multilabel."""
    spec = options.get_spec(name)
    return spec is not None and spec.type == QuestionType.MULTILABEL


def build_parts(
    files: Sequence[AnnotationFile], specs: Mapping[str, QuestionSpec], options: ReadOptions
) -> list[Ratings]:
    """Return one part per file, with the questions that ``options`` allows.

    ``specs`` holds the types that the format declares. A question has one type in all parts.
    """
    rows = [row for file in files for row in file.rows]
    names = list(dict.fromkeys(name for row in rows for name in row.answers))
    options.log.seen_column_names.extend(names)
    names = [name for name in names if options.is_question(name)]
    check_size(files[0].name, len(names), "states")
    check_size(files[0].name, len(names) * len(rows), "cells of ratings, counting blanks")
    all_specs: dict[Hashable, QuestionSpec] = {}
    columns = {}
    for name in names:
        column = pd.Series([row.answers.get(name) for row in rows], dtype=object)
        if not any(column):
            continue
        if any(isinstance(cell, list) for cell in column):
            column, all_specs[name] = join_label_lists(column)
        elif name in specs:
            all_specs[name] = specs[name]
        elif has_unordered_choices(name, column.dropna().astype("str"), options):
            all_specs[name] = QuestionSpec(type=QuestionType.NOMINAL)
        columns[name] = column.astype("str")
    answers = pd.DataFrame(columns, pd.RangeIndex(len(rows)))

    parts, start = [], 0
    for file in files:
        cells = answers.iloc[start : start + len(file.rows)].reset_index(drop=True)
        start += len(file.rows)
        if file.rows:
            parts.append(build_part(file, cells.dropna(axis=1, how="all"), all_specs, options))
    return parts


def has_unordered_choices(name: str, answers: pd.Series, options: ReadOptions) -> bool:
    """Return whether undeclared ``answers`` are neither numbers nor the words of a scale.

    Declaring them nominal keeps a choice from being split at a separator or taken for free text.
    """
    distinct = pd.Series(answers.unique(), dtype="str")
    distinct = distinct[~distinct.isin([str(value) for value in options.missing_values])]
    cells = Cells(Table(name, pd.DataFrame(), distinct.index), distinct)
    text = cells.text.dropna()
    if options.get_spec(name) is not None or text.empty or not np.isnan(cells.numbers).all():
        return False
    return infer_text_spec(name, text, text, QuestionSpec()).type is None


def build_part(
    file: AnnotationFile,
    cells: pd.DataFrame,
    specs: dict[Hashable, QuestionSpec],
    options: ReadOptions,
) -> Ratings:
    """Return the ratings of ``file``, whose answers are the columns of ``cells``."""
    question_names = list(cells.columns)
    field_names = dict.fromkeys(name for row in file.rows for name in row.fields)
    options.log.seen_column_names.extend(field_names)
    id_fields = {find_field(field_names, name) for name in (options.item, options.rater)}
    excluded_names = {*question_names, *id_fields, *filter(options.is_ignored, field_names)}
    group_columns = select_group_columns(
        [name for name in field_names if name not in excluded_names], options
    )
    for name in map(str, group_columns):
        cells[name] = pd.Series(
            [format_scalar(row.fields.get(name)) for row in file.rows], dtype="str"
        )
    locations = pd.Index([row.location for row in file.rows], dtype=object)
    table = Table(file.name, cells, locations, row_noun=file.row_noun, specs=dict(specs))
    item_ids = pd.Series([row.item_id for row in file.rows], dtype="str", name="item")
    rater_ids = pd.Series([row.rater_id for row in file.rows], dtype="str").dropna()
    row_indices = np.arange(len(file.rows))
    # A file of unrated items has no rater to name.
    has_unnamed_rater = rater_ids.empty and bool(question_names)
    return Ratings(
        table=table,
        item_ids=item_ids,
        rater_ids=None if file.is_gold or has_unnamed_rater else rater_ids,
        answers={name: (Cells(table, cells[name]), row_indices) for name in question_names},
        table_item_ids=item_ids,
        group_columns=group_columns,
        is_gold=file.is_gold,
        file_stem=file.stem,
    )
