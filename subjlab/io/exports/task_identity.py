"""Decide which tasks of one or several exports are the same item, and name each item."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from subjlab.core.errors import InputError
from subjlab.core.text import format_count, format_name_list
from subjlab.io.exports.annotation_rows import find_field, format_scalar
from subjlab.io.options import ReadOptions, format_option

# Label Studio stores an uploaded file under its project's number, with a random prefix.
UPLOAD_PREFIX_PATTERN = re.compile(r"(?<![^\"])[^\s\"]*?upload/(?:\d+/)?[0-9a-f]{8}-")


@dataclass(eq=False)
class Task:
    """One unit of work. ``id`` is local to a server; ``item_id`` is set by ``assign_item_ids``."""

    id: str
    data: dict[str, Any]
    item_id: str = field(default="", kw_only=True)


@dataclass(eq=False)
class TaskFile[T: Task]:
    """The tasks of one export. ``id_field`` is the data field that names items, if any."""

    name: str
    stem: str
    tasks: list[T]
    id_field: str | None = None

    def list_fields(self) -> list[str]:
        """Return the names of the tasks' data fields."""
        return list(dict.fromkeys(name for task in self.tasks for name in task.data))


def make_unique_stems(paths: Sequence[Path]) -> list[str]:
    """Return a distinct short name for each path: its stem, with more of the path if required."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    with_parents = [f"{path.parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)]
    for names in (stems, [path.name for path in paths], with_parents):
        if len(set(names)) == len(names):
            return names
    return [f"{stem} {number}" for number, stem in enumerate(stems, 1)]


def normalize_value(value: Any, *, keep_upload_prefix: bool = False) -> str:
    """Return a data value as text that is equal in every export format and on every server."""
    if isinstance(value, list | dict):
        value = json.dumps(value, sort_keys=True, ensure_ascii=False, default=str)
    text = " ".join((format_scalar(value) or "").split())
    if keep_upload_prefix or "upload/" not in text:
        return text
    return UPLOAD_PREFIX_PATTERN.sub("", text)


def make_data_key(task: Task, names: Collection[str]) -> Hashable:
    """Return the values of the fields ``names``, or the task's id if all are blank."""
    values = ((name, normalize_value(task.data.get(name))) for name in names)
    return frozenset(pair for pair in values if pair[1]) or task.id


def list_content_fields(file: TaskFile[Any], options: ReadOptions) -> list[str]:
    """Return the data fields that describe an item: all but the ignored ones and the rater's."""
    names = file.list_fields()
    rater_field = find_field(names, options.rater)
    return [name for name in names if name != rater_field and not options.is_ignored(name)]


def select_key_fields(files: Sequence[TaskFile[Any]], options: ReadOptions) -> list[list[str]]:
    """Return the fields on which the tasks of each file are joined.

    Fields that some file lacks are omitted, provided that the rest distinguish the same tasks.
    """
    own_fields = [list_content_fields(file, options) for file in files]
    shared = [name for name in own_fields[0] if all(name in names for names in own_fields)]

    def count_keys(file: TaskFile[Any], names: list[str]) -> int:
        return len({make_data_key(task, names) for task in file.tasks})

    if shared and all(
        len(names) == len(shared) or count_keys(file, shared) == count_keys(file, names)
        for file, names in zip(files, own_fields, strict=True)
    ):
        own_fields = [shared] * len(files)
    item_fields = [find_field(file.list_fields(), options.item) for file in files]
    return [
        names if item_field is None else [item_field]
        for names, item_field in zip(own_fields, item_fields, strict=True)
    ]


def get_local_id(file: TaskFile[Any], task: Task) -> str:
    """Return the id that ``task`` has as an item of ``file`` alone."""
    if file.id_field is None:
        return task.id
    if (local_id := format_scalar(task.data.get(file.id_field))) is None:
        raise InputError(
            f"{file.name}, task {task.id}: the item field {file.id_field!r} is blank. "
            f"Select a field that every task has with {format_option('item', 'FIELD')}."
        )
    return local_id


def assign_item_ids(
    files: Sequence[TaskFile[Any]], options: ReadOptions, *, merge_duplicates: bool = False
) -> None:
    """Set each task's ``item_id``: the same for equal data in different files, else distinct.

    An item has its id in the first file that holds it, prefixed with that file's stem if another
    item has the id. Within a file, tasks with equal data and different ids stay distinct unless
    ``merge_duplicates`` is true.
    """
    key_fields = select_key_fields(files, options)
    # For each data key, its items and the local ids that each has had.
    items_by_key: dict[Hashable, dict[str, set[str]]] = defaultdict(dict)
    used_ids: set[str] = set()
    prefixed_ids: list[str] = []
    for file, names in zip(files, key_fields, strict=True):
        groups: dict[Hashable, dict[str, list[Task]]] = defaultdict(dict)
        for task in file.tasks:
            tasks_by_id = groups[make_data_key(task, names)]
            local_id = get_local_id(file, task)
            if merge_duplicates:
                local_id = next(iter(tasks_by_id), local_id)
            tasks_by_id.setdefault(local_id, []).append(task)
        counts: Counter[str] = Counter()
        for key, tasks_by_id in groups.items():
            items = items_by_key[key]
            matches, is_ambiguous = match_local_ids(list(tasks_by_id), items)
            for local_id, tasks in tasks_by_id.items():
                item_id = matches.get(local_id) or make_unused_id(local_id, file.stem, used_ids)
                if local_id in matches:
                    counts.update(renamed=item_id != local_id, ambiguous=is_ambiguous)
                elif item_id != local_id:
                    prefixed_ids.append(item_id)
                used_ids.add(item_id)
                items.setdefault(item_id, set()).add(local_id)
                for task in tasks:
                    task.item_id = item_id
        log_joined_tasks(file, counts, options)
    if prefixed_ids:
        options.log.add_note(
            "Tasks that share an id but not their data are separate items: "
            f"{format_name_list(prefixed_ids)}. To join tasks on one field, pass "
            f"{format_option('item', 'FIELD')}."
        )
    else:
        log_partial_matches(files, key_fields, options)


def match_local_ids(
    local_ids: list[str], items: dict[str, set[str]]
) -> tuple[dict[str, str], bool]:
    """Pair ``local_ids`` with known ``items`` that have equal data: by id, then in order.

    Also return whether the order decided between several candidates.
    """
    known_ids = {local_id: item_id for item_id, aliases in items.items() for local_id in aliases}
    matches: dict[str, str] = {}
    unmatched_items = dict.fromkeys(items)
    for local_id in local_ids:
        if known_ids.get(local_id) in unmatched_items:
            matches[local_id] = known_ids[local_id]
            del unmatched_items[known_ids[local_id]]
    unmatched_ids = [local_id for local_id in local_ids if local_id not in matches]
    matches.update(zip(unmatched_ids, unmatched_items, strict=False))
    return matches, len(unmatched_ids) * len(unmatched_items) > 1


def make_unused_id(local_id: str, stem: str, used_ids: Collection[str]) -> str:
    """Return the first of ``7``, ``stem:7``, ``stem:7:2`` and so on that is not in ``used_ids``."""
    item_id, number = local_id, 0
    while item_id in used_ids:
        number += 1
        item_id = f"{stem}:{local_id}" if number == 1 else f"{stem}:{local_id}:{number}"
    return item_id


def log_joined_tasks(file: TaskFile[Any], counts: Counter[str], options: ReadOptions) -> None:
    """Note how many tasks of ``file`` got another file's ids, and how many were paired in order."""
    if counts["renamed"]:
        text = (
            f"{format_count(counts['renamed'], 'task')} joined by data to an earlier file's, "
            "whose item ids apply"
        )
        if counts["ambiguous"]:
            text += f"; {counts['ambiguous']:,} with repeated data paired in file order"
        options.log.add_note(f"{text}.", source=file.name)


def log_partial_matches(
    files: Sequence[TaskFile[Any]], key_fields: list[list[str]], options: ReadOptions
) -> None:
    """Note a field that would join the first file to another with which it shares no item."""
    first_ids = {task.item_id for task in files[0].tasks}
    for file, names in zip(files[1:], key_fields[1:], strict=True):
        if not first_ids.isdisjoint(task.item_id for task in file.tasks):
            continue
        for name in names:
            first_values, values = (
                {normalize_value(task.data.get(name)) for task in other.tasks} - {""}
                for other in (files[0], file)
            )
            if len(values) == len(file.tasks) and values & first_values:
                options.log.add_note(
                    f"no task has the same data as one in {files[0].name}, but {name} matches. "
                    f"To join on it, pass {format_option('item', name)}.",
                    source=file.name,
                )
                break
