"""Parse Label Studio's flat exports, CSV and JSON-MIN, which have one row per annotation."""

import json
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.io.exports.annotation_rows import find_field, format_scalar
from subjlab.io.exports.label_studio_cells import parse_cell_value
from subjlab.io.exports.label_studio_roles import (
    DATA_PREFIX,
    FlatFile,
    Role,
    assign_roles,
    is_annotated,
)
from subjlab.io.exports.label_studio_tasks import AnnotatedTask, Export, make_annotation
from subjlab.io.exports.task_identity import normalize_value
from subjlab.io.formats import JSON_SUFFIXES
from subjlab.io.options import ReadOptions
from subjlab.io.sources import RatingSource

# Bounds the time spent on searching an ordinary table for JSON-valued answers.
SAMPLE_ROW_COUNT = 200


def is_flat_export(source: RatingSource) -> bool:
    """Return whether ``source`` has the export's own columns, or ids and JSON-valued answers."""
    names: set[Hashable]
    if source.suffix in JSON_SUFFIXES:
        names = {name for record in source.records for name in record}
    else:
        names = set(source.tables[0].cells.columns) if len(source.tables) == 1 else set()
    if not {"id", "annotator"} <= names:
        return False
    return {"annotation_id", "lead_time"} <= names or any(
        parse_cell_value(cell) is not None
        for row in read_rows(source, SAMPLE_ROW_COUNT)
        for cell in row.values()
    )


def read_rows(source: RatingSource, max_count: int | None = None) -> list[dict[str, Any]]:
    """Return the rows of ``source`` without their blank cells, and with JSON text decoded."""
    records: Sequence[dict[Any, Any]]
    if source.suffix in JSON_SUFFIXES:
        records = source.records[:max_count]
    else:
        cells = source.tables[0].cells
        # Converting a DataFrame to a table turns its lists and objects into text.
        if isinstance(source.value, pd.DataFrame) and "id" in source.value:
            cells = source.value.loc[:, source.value.columns.isin(cells.columns)]
        if cells.columns.has_duplicates:
            name = cells.columns[cells.columns.duplicated()][0]
            raise InputError(f"{source.path.name} has two columns called {name!r}. Rename one.")
        cells = cells.iloc[:max_count].astype(object)
        records = cells.where(cells.notna(), None).to_dict("records")
    return [
        {
            str(name): decode_cell(cell)
            for name, cell in record.items()
            if name != "" and cell is not None and not (isinstance(cell, str) and cell == "")
        }
        for record in records
    ]


def decode_cell(cell: Any) -> Any:
    """Return the list or object that ``cell`` holds as JSON text, or else ``cell``."""
    if isinstance(cell, str) and cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return cell


def parse_flat_exports(
    sources: Sequence[RatingSource], stems: Sequence[str], options: ReadOptions
) -> list[Export]:
    """Parse several flat exports, whose columns are classified on the evidence of all."""
    files = []
    for source in sources:
        file = FlatFile(source.path.name, read_rows(source), source.suffix in JSON_SUFFIXES)
        for number, row in enumerate(file.rows, 1):
            if "id" not in row:
                raise InputError(
                    f"{file.name}: the id of record {number} is blank. Enter it or delete the row."
                )
        files.append(file)
    roles = assign_roles(files, options)
    return [
        build_export(file, stem, roles, options) for file, stem in zip(files, stems, strict=True)
    ]


def build_export(file: FlatFile, stem: str, roles: dict[str, Role], options: ReadOptions) -> Export:
    """Group the rows of ``file`` into tasks, by their id and data."""
    names = file.list_columns()
    options.log.seen_column_names.extend(names)
    rater_column = find_field(names, options.rater)
    has_rater_field = rater_column not in (None, "annotator")
    data_names = [name for name in names if roles.get(name) is Role.DATA]
    control_names = [
        name for name in names if roles.get(name) in (Role.CONTROL, Role.UNREAD_CONTROL)
    ]
    tasks: dict[Hashable, AnnotatedTask] = {}
    for row in file.rows:
        task_id = str(format_scalar(row["id"]))
        data = {name.removeprefix(DATA_PREFIX): row[name] for name in data_names if name in row}
        key = (task_id, normalize_value(data, keep_upload_prefix=True))
        task = tasks.setdefault(key, AnnotatedTask(task_id, data))
        if not is_annotated(row):
            continue
        values = {
            name: parse_cell_value(row[name], allow_plain=True)
            if roles[name] is Role.CONTROL
            else None
            for name in control_names
            if name in row
        }
        annotation = make_annotation(row, row.get("annotator"), values)
        annotation.id = format_scalar(row.get("annotation_id"))
        if has_rater_field:
            annotation.user_id = None
            annotation.rater_id = format_scalar(row.get(str(rater_column)))
        task.annotations.append(annotation)
    return Export(file.name, stem, list(tasks.values()), has_rater_field=has_rater_field)
