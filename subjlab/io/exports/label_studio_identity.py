"""Identify items, annotations and people across Label Studio exports, whose ids are local."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations

import pandas as pd

from subjlab.core.text import format_count, format_name_list
from subjlab.io.columns import ITEM_ROLE, has_role, pop_item_column
from subjlab.io.exports.annotation_rows import find_field, format_scalar
from subjlab.io.exports.label_studio_tasks import AnnotatedTask, Annotation, Export, Status
from subjlab.io.exports.task_identity import list_content_fields, make_data_key
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.tables import Table

type AnnotationIndex = dict[Hashable, tuple[AnnotatedTask, Annotation]]


def select_id_field(export: Export, options: ReadOptions) -> str | None:
    """Return the data field that names the items, or None for the task id.

    A field that is merely named like an item must be filled, and differ wherever the data does.
    """
    if (explicit_field := find_field(export.list_fields(), options.item)) is not None:
        return explicit_field
    names = list_content_fields(export, options)
    candidates: list[Hashable] = []
    for name in (name for name in names if has_role([name], ITEM_ROLE)):
        ids = [format_scalar(task.data.get(name)) for task in export.tasks]
        if all(ids) and len(set(ids)) == len({make_data_key(task, names) for task in export.tasks}):
            candidates.append(name)
        else:
            options.log.add_note(
                f"the field {name} is blank or repeats for different tasks, so it is not the item; "
                f"{format_option('item', name)} overrides that.",
                source=export.name,
            )
    table = Table(export.name, pd.DataFrame(), pd.Index([]))  # Names the file in errors.
    return format_scalar(pop_item_column(table, candidates, options, allow_fallback=False))


def index_annotations(export: Export) -> AnnotationIndex:
    """Key each annotation by its item and id, or without an id by its item, user and occurrence."""
    index: AnnotationIndex = {}
    occurrences: Counter[Hashable] = Counter()
    for task in export.tasks:
        for annotation in task.annotations:
            key = (task.item_id, annotation.id or (annotation.user_id, annotation.rater_id))
            index[key, occurrences[key]] = task, annotation
            occurrences[key] += 1
    return index


def differ(first: str | None, second: str | None) -> bool:
    """Return whether two values are both known and unequal."""
    return None not in (first, second) and first != second


def list_read_controls(index: AnnotationIndex) -> set[str]:
    """Return the controls that have an answer in any annotation."""
    return {name for _, entry in index.values() for name, value in entry.values.items() if value}


def find_copies(first: AnnotationIndex, second: AnnotationIndex) -> list[Hashable]:
    """Return the keys of the annotations that two exports both hold.

    Separate servers can assign equal ids. One pair with different answers and no later edit shows
    that they did, and then no pair is a copy.
    """
    shared_controls = list_read_controls(first) & list_read_controls(second)
    keys = []
    for key in first.keys() & second.keys():
        (task, annotation), (other_task, other) = first[key], second[key]
        is_edited = differ(annotation.updated_at, other.updated_at)
        has_creation_times = annotation.created_at and other.created_at
        if (
            differ(annotation.created_at, other.created_at)
            or differ(annotation.user_id, other.user_id)
            or differ(annotation.rater_id, other.rater_id)
            or (not has_creation_times and task.id != other_task.id)
        ):
            continue
        has_other_answer = any(
            annotation.values.get(name) != other.values.get(name) for name in shared_controls
        )
        if not is_edited and (has_other_answer or differ(annotation.lead_time, other.lead_time)):
            return []
        keys.append(key)
    return keys


def rank_version(annotation: Annotation) -> tuple[str, bool]:
    """Order the copies of an annotation by time, then by having a status that flat exports omit."""
    return annotation.updated_at or "", annotation.status is not Status.SUBMITTED


def resolve_annotations(exports: Sequence[Export], options: ReadOptions) -> None:
    """Keep the latest copy of each annotation, and set every ``rater_id``."""
    indices = [index_annotations(export) for export in exports]
    # Exports that share an annotation come from one server, known by its first export's index.
    servers = list(range(len(exports)))
    superseded = {copy for export in exports for copy in find_repeats(export)}
    for first, second in combinations(range(len(exports)), 2):
        keys = find_copies(indices[first], indices[second])
        for key in keys:
            superseded.add(min(indices[second][key][1], indices[first][key][1], key=rank_version))
        if keys:
            kept, replaced = sorted((servers[first], servers[second]))
            servers = [kept if server == replaced else server for server in servers]
    exports_by_server: dict[int, list[Export]] = defaultdict(list)
    for server, export in zip(servers, exports, strict=True):
        exports_by_server[server].append(export)
    assign_rater_ids(list(exports_by_server.values()), options)

    for export in exports:
        if count := sum(annotation in superseded for annotation in export.list_annotations()):
            options.log.add_note(
                f"left out {format_count(count, 'repeated annotation')}; each counts once, in its "
                "latest version.",
                source=export.name,
            )
        for task in export.tasks:
            task.annotations = [entry for entry in task.annotations if entry not in superseded]


def find_repeats(export: Export) -> list[Annotation]:
    """Return the annotations that ``export`` lists again, as concatenated exports do."""
    versions: dict[Hashable, list[Annotation]] = defaultdict(list)
    for task in export.tasks:
        for entry in task.annotations:
            if entry.id is not None:
                key = task.item_id, entry.id, entry.user_id, entry.rater_id, entry.created_at
                versions[key].append(entry)
    return [entry for group in versions.values() for entry in sorted(group, key=rank_version)[:-1]]


class ServerEvidence:
    """The ids in a group of overlapping exports, and the items that they refer to."""

    def __init__(self, exports: Sequence[Export]) -> None:
        tasks = [task for export in exports for task in export.tasks]
        pairs = [(task, annotation) for task in tasks for annotation in task.annotations]
        self.stem = exports[0].stem
        self.annotations = [annotation for _, annotation in pairs]
        self.emails = {entry.user_id: entry.rater_id for _, entry in pairs if entry.rater_id}
        self.emails.pop(None, None)
        self.user_ids = {entry.user_id for _, entry in pairs if entry.user_id} - self.emails.keys()
        self.items_by_task_id = {task.id: task.item_id for task in tasks}
        self.annotation_ids = {entry.id for _, entry in pairs if entry.id}
        self.answered = {
            (task.item_id, entry.user_id, name) for task, entry in pairs for name in entry.values
        }

    def has_other_users(self, other: ServerEvidence) -> bool:
        """Return whether a user number that both groups have denotes different people.

        It does if they use one id for different tasks or annotations, or if one of them has a
        single user and that number answers the same question about the same item in both.
        """
        if self.user_ids.isdisjoint(other.user_ids):
            return False
        has_single_user = 1 in (len(self.user_ids), len(other.user_ids))
        return (
            not self.annotation_ids.isdisjoint(other.annotation_ids)
            or (has_single_user and not self.answered.isdisjoint(other.answered))
            or any(
                other.items_by_task_id.get(task_id, item_id) != item_id
                for task_id, item_id in self.items_by_task_id.items()
            )
        )


def assign_rater_ids(export_groups: list[list[Export]], options: ReadOptions) -> None:
    """Name each user by email, else by number, or by file if numbers collide between servers."""
    servers = [ServerEvidence(exports) for exports in export_groups]
    pairs = list(combinations(servers, 2))
    has_collision = any(first.has_other_users(second) for first, second in pairs)
    file_raters: list[str] = []
    for server in servers:
        names: dict[str | None, str] = {user_id: user_id for user_id in sorted(server.user_ids)}
        if has_collision:
            for user_id in names:
                names[user_id] = server.stem if len(names) == 1 else f"{server.stem}:{user_id}"
            file_raters += names.values()
        for annotation in server.annotations:
            user_id = annotation.user_id
            annotation.rater_id = (
                annotation.rater_id or server.emails.get(user_id) or names.get(user_id)
            )
    if has_collision:
        options.log.add_note(
            "The exports use the same user numbers for separate work, so the raters are named "
            f"after the files: {format_name_list(file_raters)}."
        )
    elif any(first.user_ids & second.user_ids for first, second in pairs):
        options.log.add_note("A user number is taken for the same person in every export.")
