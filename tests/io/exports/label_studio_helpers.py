"""Builders of small Label Studio exports."""

import csv
import io
import json

from tests.io.helpers import make_annotation


def make_choice(user, *choices, **attributes):
    """Return an annotation of the control ``q``, or an empty one if there are no ``choices``."""
    values = {"q": {"choices": list(choices)}} if choices else {}
    return make_annotation(user, **values) | attributes


def make_task(task_id, data, *annotations):
    """Return a task. A string as ``data`` is its text."""
    data = {"text": data} if isinstance(data, str) else data
    return {"id": task_id, "data": data, "annotations": list(annotations)}


def flatten_value(values):
    """Return one control's cell in a flat export."""
    cells = [
        value[key][0]
        if len(value.get(key := "choices" if "choices" in value else "text", ())) == 1
        else value
        for value in values
    ]
    is_bare = len(cells) == 1 and not {"choices", "text"}.isdisjoint(values[0])
    return cells[0] if is_bare else cells


def flatten_tasks(tasks):
    """Return the records of the JSON-MIN export of ``tasks``."""
    records = []
    for task in tasks:
        for annotation in task["annotations"] or [{"result": []}]:
            if annotation.get("was_cancelled"):
                continue
            values = {}
            for result in annotation["result"]:
                values.setdefault(result["from_name"], []).append(result["value"])
            user = annotation.get("completed_by")
            records.append(
                task["data"]
                | {"id": task["id"]}
                | {name: flatten_value(entries) for name, entries in values.items()}
                | {"annotator": user, "annotation_id": annotation.get("id")}
                | {key: annotation.get(key) for key in ("created_at", "updated_at", "lead_time")}
            )
    return records


def format_export(tasks, export_format):
    """Return the text of ``tasks`` in the format ``json``, ``json-min`` or ``csv``."""
    if export_format == "json":
        return json.dumps(tasks)
    records = flatten_tasks(tasks)
    if export_format == "json-min":
        return json.dumps(records)
    text = io.StringIO()
    writer = csv.DictWriter(
        text, sorted({key for record in records for key in record}), lineterminator="\r\r\n"
    )
    writer.writeheader()
    for record in records:
        writer.writerow({key: format_csv_cell(cell) for key, cell in record.items()})
    return text.getvalue()


def format_csv_cell(cell):
    """Return ``cell`` with containers as JSON text and formulas escaped."""
    if isinstance(cell, list | dict):
        return json.dumps(cell)
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell


def write_export(write_file, tasks, export_format="json", stem="export"):
    """Write ``tasks`` and return the path."""
    suffix = ".csv" if export_format == "csv" else ".json"
    return write_file(format_export(tasks, export_format), stem + suffix)
