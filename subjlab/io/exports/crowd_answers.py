"""Decode the answer fields of a crowd platform: JSON values, and one flag per option."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import pandas as pd

from subjlab.core.questions import EMPTY_LABEL_SET
from subjlab.io.exports.personal_data import is_personal_column, split_words
from subjlab.io.exports.stacking import Exclusions
from subjlab.io.options import ReadOptions

LABEL_SEPARATOR = "|"
# Replaces LABEL_SEPARATOR inside a label.
SEPARATOR_SUBSTITUTE = "¦"
# A field's path and its last segment, which may be a decimal number or contain full stops.
OPTION_PATH_PATTERN = re.compile(r"(.+?)\.([0-9]+\.[0-9]+|(?:[^.]|\.(?=\s|$))+)")
# The classifier elements of MTurk put their answer under one of these keys.
CLASSIFIER_SUFFIX_PATTERN = re.compile(r"\.labels?$")
COMMENT_PATTERN = re.compile(r"\b(?:comment(?:s|box)?|feedback|remarks?|notes?)[0-9]*$")
BOOKKEEPING_PATTERN = re.compile(
    r".*input image properties.*|(?:assignment|hit|worker) ?id|submit(?: button)?|user agent"
    r"|(?:survey|completion) ?code"
)
# Stands for a list of regions or other objects in a decoded field.
STRUCTURED_VALUE = "[...]"


class FieldKind(Enum):
    """How a field's cells are encoded."""

    PLAIN = auto()
    OPTIONS = auto()  # The options whose flag is true, from radio buttons or checkboxes.
    LABELS = auto()  # The elements of a JSON list.


@dataclass(eq=False)
class AnswerField:
    """The decoded cells of one form field, and the other names by which options may refer to it."""

    cells: pd.Series
    kind: FieldKind
    aliases: list[str]


def join_labels(labels: Any) -> str:
    """Return ``labels`` as the text of one multilabel answer."""
    names = (str(label).replace(LABEL_SEPARATOR, SEPARATOR_SUBSTITUTE) for label in labels)
    return LABEL_SEPARATOR.join(names) or EMPTY_LABEL_SET


def parse_json_cell(cell: str) -> Any:
    """Return the JSON object or list in ``cell``, or else ``cell`` itself."""
    if not cell.startswith(("{", "[")):
        return cell
    # Toloka writes a list of objects without its brackets, and escapes its commas.
    for text in (cell, cell.replace("\\,", ","), "[" + cell.replace("\\,", ",") + "]"):
        try:
            return json.loads(text)
        except ValueError, RecursionError:
            continue
    return cell


def flatten_value(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each non-blank leaf of ``value`` with its dotted path. Lists are leaves."""
    if isinstance(value, dict):
        for key, child in value.items():
            if isinstance(child, str):
                child = parse_json_cell(child.strip())
            yield from flatten_value(f"{path}.{key}" if path else key, child)
    elif value is not None and value != "":
        yield path, value


def format_leaf(value: Any) -> str:
    """Return a JSON leaf as cell text."""
    if not isinstance(value, list):
        return str(value)
    is_structured = any(isinstance(element, dict | list) for element in value)
    return STRUCTURED_VALUE if is_structured else join_labels(value)


def flatten_column(path: str, values: pd.Series) -> dict[str, AnswerField]:
    """Return one field per leaf path in the parsed cells ``values``."""
    leaves: dict[str, dict[int, Any]] = {}
    for row, value in values.dropna().items():
        for leaf_path, leaf in flatten_value(path, value):
            leaves.setdefault(leaf_path, {})[row] = leaf
    fields = {}
    for leaf_path, leaf_by_row in leaves.items():
        text = {row: format_leaf(leaf) for row, leaf in leaf_by_row.items()}
        cells = pd.Series(text, dtype="str", name=values.name).reindex(values.index)
        has_lists = any(isinstance(leaf, list) for leaf in leaf_by_row.values())
        kind = FieldKind.LABELS if has_lists else FieldKind.PLAIN
        fields[leaf_path] = AnswerField(cells, kind, [leaf_path, str(values.name)])
    return fields


def decode_column(path: str, column: pd.Series) -> dict[str, AnswerField]:
    """Return the fields in ``column``: itself, or the leaves of its JSON. ``{}`` is blank."""
    column = column.mask(column == "{}")
    if not column.str.startswith(("{", "[")).any():
        return {path: AnswerField(column, FieldKind.PLAIN, [path, str(column.name)])}
    return flatten_column(path, column.astype(object).map(parse_json_cell, na_action="ignore"))


def merge_option_flags(fields: Mapping[str, AnswerField]) -> dict[str, AnswerField]:
    """Merge the true/false fields ``name.option`` into one field ``name``."""
    merged: dict[str, AnswerField] = {}
    flag_groups: dict[str, dict[str, AnswerField]] = {}
    for path, field in fields.items():
        match = OPTION_PATH_PATTERN.fullmatch(path)
        text = field.cells.dropna().str.lower()
        if match and match[1] not in fields and len(text) and text.isin(["true", "false"]).all():
            flag_groups.setdefault(match[1], {})[match[2]] = field
        else:
            name = CLASSIFIER_SUFFIX_PATTERN.sub("", path)
            merged[path if name in fields or name in merged else name] = field
    for name, flags in flag_groups.items():
        first_field = next(iter(flags.values()))
        if len(flags) == 1:  # A lone checkbox is a binary question.
            merged[name] = first_field
            continue
        frame = pd.DataFrame({option: flag.cells.str.lower() for option, flag in flags.items()})
        labels = [join_labels(frame.columns[row]) for row in (frame == "true").to_numpy()]
        cells = pd.Series(labels, frame.index, "str", name=first_field.cells.name)
        aliases = [alias for flag in flags.values() for alias in flag.aliases]
        merged[name] = AnswerField(
            cells.where(frame.notna().any(axis=1)), FieldKind.OPTIONS, aliases
        )
    return merged


def find_exclusion_reason(name: str, field: AnswerField, options: ReadOptions) -> str | None:
    """Return why the field ``name`` is not a question, or None."""
    words = split_words(name)
    if (field.cells == STRUCTURED_VALUE).any():
        return "regions or other nested lists"
    if field.kind is FieldKind.PLAIN and is_personal_column(name, field.cells):
        return "personal data"
    if field.kind is not FieldKind.PLAIN or any(
        map(options.is_data_column, [name, *field.aliases])
    ):
        return None
    if COMMENT_PATTERN.search(words) and not field.cells.dropna().str.isnumeric().all():
        return "free text"
    return "record keeping" if BOOKKEEPING_PATTERN.fullmatch(words) else None


def exclude_fields(
    fields: Mapping[str, AnswerField], exclusions: Exclusions, options: ReadOptions
) -> dict[str, AnswerField]:
    """Return the ``fields`` that can be questions, and record the others."""
    kept = {}
    for name, field in fields.items():
        options.log.seen_column_names.extend([name, *field.aliases])
        reason = find_exclusion_reason(name, field, options) if field.cells.count() else None
        if reason is None:
            kept[name] = field
        elif not any(map(options.is_ignored, [name, *field.aliases])):
            exclusions.add_column(name, reason)
    return kept
