"""Tell the controls of a flat Label Studio export from its task data, which it does not mark."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile
from statistics import fmean
from typing import Any

from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list
from subjlab.io.exports.annotation_rows import find_field
from subjlab.io.exports.label_studio_cells import (
    has_region_choices,
    is_path,
    is_unread_value,
    parse_cell_value,
)
from subjlab.io.exports.task_identity import normalize_value
from subjlab.io.options import ReadOptions, format_option

type Row = dict[str, Any]

METADATA_COLUMNS = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time"}
# The CSV export gives this prefix to a data field that has the name of a control.
DATA_PREFIX = "_data_"
URL_PATTERN = re.compile(r"\w+://|/data/|data:\w+/|\S+\.(?:jpe?g|png|gif|wav|mp[34]|pdf)$", re.I)
# Choices repeat. A column with a larger fraction of distinct values holds text or ids.
MAX_DISTINCT_CHOICE_FRACTION = 0.8
# Few controls offer more choices, or choices with more words on average.
MAX_CHOICE_COUNT = 30
MAX_MEAN_CHOICE_WORDS = 4
# A value that never differs between annotators of this many tasks is taken for task data.
MIN_SHARED_TASK_COUNT = 3


class Role(Enum):
    """What a column holds. A column without a role is metadata, or is ignored."""

    DATA = auto()
    CONTROL = auto()
    UNREAD_CONTROL = auto()


@dataclass
class FlatFile:
    """The rows of one flat export, without blank cells."""

    name: str
    rows: list[Row]
    is_json: bool

    def list_columns(self) -> list[str]:
        """Return the names of the columns that have a value."""
        return list(dict.fromkeys(name for row in self.rows for name in row))


def is_annotated(row: Row) -> bool:
    """Return whether ``row`` is an annotation, and not a task without any."""
    return "annotator" in row or "annotation_id" in row


def has_text(values: Sequence[str]) -> bool:
    """Return whether ``values`` are longer than choices."""
    return fmean(len(value.split()) for value in values) > MAX_MEAN_CHOICE_WORDS


def has_few_repeats(values: Sequence[str]) -> bool:
    """Return whether ``values`` repeat less than choices do."""
    return len(set(values)) > MAX_DISTINCT_CHOICE_FRACTION * len(values)


def is_varying(name: str, groups: Iterable[list[Row]]) -> bool:
    """Return whether the column ``name`` differs between the rows of any group."""
    return any(
        len({normalize_value(row.get(name)) for row in rows}) > 1
        for rows in groups
        if len(rows) > 1
    )


def is_filled_only_if_annotated(name: str, rows: list[Row]) -> bool:
    """Return whether there are tasks without annotations, and exactly those lack ``name``."""
    return not all(map(is_annotated, rows)) and all(
        (name in row) == is_annotated(row) for row in rows
    )


def group_by_task(files: Sequence[FlatFile], names: Sequence[str]) -> list[list[Row]]:
    """Group each file's rows by ``id`` and by ``names``, as a data field may replace the id."""
    groups: dict[Hashable, list[Row]] = defaultdict(list)
    for index, file in enumerate(files):
        for row in file.rows:
            groups[index, *(normalize_value(row.get(name)) for name in ("id", *names))].append(row)
    return list(groups.values())


def group_across_files(files: Sequence[FlatFile], names: Sequence[str]) -> list[list[Row]]:
    """Group the annotations that have equal values of ``names``, if these identify their task."""
    groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    task_ids: dict[Hashable, set[str]] = defaultdict(set)
    for index, file in enumerate(files):
        for row in filter(is_annotated, file.rows):
            key = tuple(normalize_value(row.get(name)) for name in names)
            groups[key].append(row)
            task_ids[key, index].add(str(row["id"]))
    return [
        rows
        for key, rows in groups.items()
        if any(key) and all(len(task_ids[key, index]) <= 1 for index in range(len(files)))
    ]


def classify_by_values(name: str, rows: list[Row], options: ReadOptions) -> Role | None:
    """Return the role that the options or the form of the cells decide, if any."""
    filled_rows = [row for row in rows if name in row]
    cells = [row[name] for row in filled_rows]
    if name.startswith(DATA_PREFIX) or find_field([name], options.item) or options.is_group(name):
        return Role.DATA
    if any(map(is_unread_value, cells)) or has_region_choices(name, filled_rows):
        return Role.UNREAD_CONTROL
    if any(map(parse_cell_value, cells)):
        return Role.CONTROL
    if any(isinstance(cell, list | dict) and not is_path(cell) for cell in cells):
        return Role.DATA
    if options.is_selected(name):
        return Role.CONTROL
    if all(isinstance(cell, str) and URL_PATTERN.match(cell) for cell in cells):
        return Role.DATA
    return Role.CONTROL if options.is_named(name) or options.get_spec(name) else None


def list_candidate_columns(files: Sequence[FlatFile], options: ReadOptions) -> list[str]:
    """Return the columns that are neither metadata nor the rater."""
    names = list(dict.fromkeys(name for file in files for name in file.list_columns()))
    excluded = {*METADATA_COLUMNS, find_field(names, options.rater)}
    rows = [row for file in files for row in file.rows]
    if all(isinstance(row.get("history", []), list) for row in rows):
        excluded.add("history")
    # The task's agreement score, unless a control has that name.
    scores = (str(row.get("agreement", 0)) for row in rows)
    if all(score.replace(".", "", 1).isdigit() for score in scores) and not (
        options.is_selected("agreement") or is_varying("agreement", group_by_task(files, []))
    ):
        excluded.add("agreement")
    return [name for name in names if name not in excluded]


def list_leading_keys(files: Sequence[FlatFile]) -> set[str]:
    """Return the keys before ``id`` in JSON-MIN, which writes the data, the id, then the controls.

    The order is no evidence if a tool has sorted the keys, which puts ``annotator`` before ``id``.
    """
    keys = {
        name
        for file in files
        for row in (file.rows if file.is_json else ())
        for name in takewhile(lambda key: key != "id", row)
    }
    return set() if "annotator" in keys else keys


def assign_roles(files: Sequence[FlatFile], options: ReadOptions) -> dict[str, Role]:
    """Return each column's role, and note those taken for data. Raise if a role is ambiguous."""
    rows = [row for file in files for row in file.rows]
    names = list_candidate_columns(files, options)
    roles = {name: role for name in names if (role := classify_by_values(name, rows, options))}
    data_names = [name for name in roles if roles[name] is Role.DATA]
    tasks = group_by_task(files, data_names)
    leading_keys = list_leading_keys(files)
    undecided, free_text = [], []
    for name in (name for name in names if name not in roles):
        if is_varying(name, tasks):
            values = [normalize_value(row[name]) for row in rows if name in row]
            if has_few_repeats(values) and (has_text(values) or len(values) > MAX_CHOICE_COUNT):
                free_text.append(name)
            else:
                roles[name] = Role.CONTROL
            continue
        values = [normalize_value(task[0][name]) for task in tasks if name in task[0]]
        is_known_data = name in leading_keys or any(
            name in row and not is_annotated(row) for row in rows
        )
        is_choice_like = not (has_few_repeats(values) or has_text(values))
        may_be_choices = len(set(values)) <= MAX_CHOICE_COUNT and not has_text(values)
        if is_known_data:
            roles[name] = Role.DATA
        elif is_choice_like and is_filled_only_if_annotated(name, rows):
            roles[name] = Role.CONTROL
        elif is_choice_like or (leading_keys and may_be_choices):
            undecided.append(name)
        elif len(values) < len(tasks) and (len(files) > 1 or leading_keys):
            # Optional text may be a comment, which must not keep equal tasks apart.
            roles[name] = Role.UNREAD_CONTROL
        else:
            roles[name] = Role.DATA
    # A task has data. If no other column holds it, a repeated data field has replaced the task id.
    has_data = Role.DATA in roles.values()
    roles |= dict.fromkeys(free_text, Role.UNREAD_CONTROL if has_data else Role.DATA)
    roles |= resolve_constant_columns(undecided, files, roles, options)
    check_roles(files, roles, leading_keys, options)
    return roles


def resolve_constant_columns(
    names: list[str], files: Sequence[FlatFile], roles: dict[str, Role], options: ReadOptions
) -> dict[str, Role]:
    """Return the roles of columns that look like choices, but never differ within a task."""
    data_names = [name for name in roles if roles[name] is Role.DATA]
    groups = group_across_files(files, data_names) or group_by_task(files, data_names)
    # A data field called id puts the id among the data keys, so later keys may be data too.
    has_key_order = bool(data_names) and list_leading_keys(files).issuperset(data_names)
    resolved: dict[str, Role] = {}
    ambiguous = []
    for name in names:
        filled = [[row for row in rows if name in row] for rows in groups]
        # A column with one value per file, such as a batch name, differs only between files.
        is_file_constant = not is_varying(name, (file.rows for file in files))
        shared_count = sum(len(rows) > 1 for rows in filled)
        if options.is_ignored(name) or options.questions:
            resolved[name] = Role.UNREAD_CONTROL if is_varying(name, filled) else Role.DATA
        elif is_varying(name, filled) and not is_file_constant:
            resolved[name] = Role.CONTROL
        elif shared_count >= min(MIN_SHARED_TASK_COUNT, len(groups)):
            resolved[name] = Role.DATA
        elif has_key_order:
            resolved[name] = Role.CONTROL
        else:
            ambiguous.append(name)
    if options.questions:
        return resolved
    has_control = any(role is not Role.DATA for role in (roles | resolved).values())
    candidates = [name for name in names if not options.is_ignored(name)]
    if not has_control and data_names and (len(candidates) == 1 or has_key_order):
        return resolved | dict.fromkeys(candidates, Role.CONTROL)
    if ambiguous:
        raise make_ambiguity_error(files, ambiguous)
    return resolved


def make_ambiguity_error(files: Sequence[FlatFile], names: list[str]) -> InputError:
    """Return the error for columns that may be controls or task data."""
    return InputError(
        f"{format_name_list(file.name for file in files)}: this Label Studio export does not show "
        f"which of {format_name_list(names)} are answers and which are task data. Name every "
        f"question with {format_option('questions', 'NAME')}, or export the project as JSON."
    )


def check_roles(
    files: Sequence[FlatFile], roles: dict[str, Role], leading_keys: set[str], options: ReadOptions
) -> None:
    """Raise ``InputError`` if annotations have no control, and note the data columns."""
    data_names = [name for name in roles if roles[name] is Role.DATA]
    has_annotations = any(is_annotated(row) for file in files for row in file.rows)
    if has_annotations and len(data_names) == len(roles) > 1 and not options.questions:
        raise make_ambiguity_error(files, data_names)
    for file in files:
        columns = file.list_columns()
        controls = [name for name in columns if roles.get(name) is Role.CONTROL]
        if names := [name for name in columns if name in data_names]:
            options.log.add_note(
                f"{format_name_list(names)} taken for task data, and "
                f"{format_name_list(controls) or 'no column'} for answers; "
                f"{format_option('questions', 'NAME')} overrides that.",
                source=file.name,
            )
    if names := [name for name in roles if name in leading_keys and roles[name] is Role.CONTROL]:
        options.log.add_note(
            f"{format_name_list(names)} may name both a control and a data field, whose value "
            "JSON-MIN writes where there is no answer. The JSON export keeps them apart."
        )
