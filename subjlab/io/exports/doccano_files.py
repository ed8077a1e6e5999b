"""Parse the files of a doccano export: JSON Lines, JSON or CSV, alone or in a zip."""

import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.io.columns import RATER_ROLE, has_role
from subjlab.io.exports.annotation_rows import (
    find_field,
    format_scalar,
)
from subjlab.io.exports.task_identity import Task, TaskFile
from subjlab.io.formats import JSON_SUFFIXES, parse_json_records, translate_read_errors
from subjlab.io.options import ReadOptions
from subjlab.io.sources import RatingSource
from subjlab.io.tables import check_size

type Records = list[dict[str, Any]]

# Older releases write the text or file name as "data".
CONTENT_KEYS = ("text", "filename", "data")
REGION_KEYS = ("entities", "relations", "bbox", "segmentation", "segmentations")
ANNOTATION_KEYS = ("cats", "label", *REGION_KEYS)
CSV_LABEL_SEPARATOR = "#"


@dataclass(eq=False)
class Example(Task):
    """One example in one member's file. ``labels`` excludes spans."""

    record: dict[str, Any]
    labels: list[str]


@dataclass(eq=False)
class MemberFile(TaskFile[Example]):
    """One member's file. ``archive_name`` is empty unless it is in a zip."""

    archive_name: str = ""


def has_rater_key(names: Sequence[str], options: ReadOptions) -> bool:
    """Return whether ``names`` include a rater column, which makes a file an ordinary table."""
    return has_role(names, RATER_ROLE) or find_field(names, options.rater) is not None


def has_examples(records: Records, options: ReadOptions) -> bool:
    """Return whether the first record has an id, content and a list of annotations."""
    record = records[0] if records else {}
    return (
        "id" in record
        and any(key in record for key in CONTENT_KEYS)
        and any(isinstance(record.get(key), list) for key in ANNOTATION_KEYS)
        and "_input_hash" not in record
        and "annotation_id" not in record
        and ("Comments" in record or not has_rater_key(list(record), options))
    )


def convert_csv_rows(cells: pd.DataFrame) -> Records:
    """Return the rows of a CSV export as the records of a JSON Lines one."""
    records: Records = [
        dict(zip(map(str, cells.columns), row, strict=True))
        for row in cells.fillna("").itertuples(index=False)
    ]
    for record in records:
        if "label" in record:
            record["label"] = record["label"].split(CSV_LABEL_SEPARATOR)
    return records


def read_archive(source: RatingSource) -> Iterator[tuple[Path, Records]]:
    """Yield the path and the records of each JSON Lines, JSON or CSV file in a zip."""
    with translate_read_errors(source.path), zipfile.ZipFile(source.path) as archive:
        members = archive.infolist()
        check_size("its content", sum(member.file_size for member in members), "bytes")
        contents = {}
        for member in members:
            path = Path(member.filename)
            # macOS adds a hidden file of attributes for each file.
            if path.suffix.lower() in (*JSON_SUFFIXES, ".csv") and not path.name.startswith("._"):
                try:
                    contents[path] = archive.read(member)
                except RuntimeError as error:
                    raise InputError("it is encrypted or has an unknown compression") from error
    for path, content in contents.items():
        yield path, parse_member(content, path, source.path)


def parse_member(content: bytes, path: Path, archive_path: Path) -> Records:
    """Return the records of the file ``path`` in a zip."""
    if not content.strip():
        return []
    try:
        text = content.decode("utf-8-sig")
        if path.suffix.lower() == ".csv":
            return convert_csv_rows(pd.read_csv(io.StringIO(text), dtype="str", na_filter=False))
        return parse_json_records(text, archive_path)
    except ValueError as error:
        raise InputError(
            f"{archive_path.name}: {path.name} is not valid {path.suffix[1:].upper()} in UTF-8. "
            "Unzip it, and pass the files that hold ratings."
        ) from error


def parse_source(source: RatingSource, options: ReadOptions) -> list[MemberFile]:
    """Return the members' files in ``source``."""
    if source.suffix != ".zip":
        is_csv = source.suffix == ".csv"
        records = convert_csv_rows(source.tables[0].cells) if is_csv else source.records
        return [
            MemberFile(source.path.name, source.stem, parse_examples(records, source.path.name))
        ]
    files = []
    for path, records in read_archive(source):
        name = f"{source.path.name}/{path.name}"
        if records and not has_examples(records, options):
            options.log.add_exclusion(source.path.name, [path.name], "not a doccano export")
        else:
            examples = parse_examples(records, name)
            files.append(MemberFile(name, path.stem, examples, archive_name=source.path.name))
    return files


def parse_examples(records: Records, file_name: str) -> list[Example]:
    """Return the examples in ``records``, each with its text or file name as its data."""
    examples = []
    for number, record in enumerate(records, 1):
        key = "cats" if "cats" in record else "label"
        entries = record.get(key, [])
        example_id = format_scalar(record.get("id"))
        if example_id is None or not isinstance(entries, list):
            raise InputError(
                f"{file_name}, record {number}: a doccano example must have an 'id' and a list "
                f"under {key!r}. Correct or delete the line."
            )
        labels = {format_scalar(entry) for entry in entries if not isinstance(entry, list | dict)}
        content = next((record[name] for name in CONTENT_KEYS if name in record), None)
        examples.append(
            Example(example_id, {"content": content}, record, sorted(filter(None, labels)))
        )
    return examples
