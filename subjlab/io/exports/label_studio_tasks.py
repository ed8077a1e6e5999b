"""Label Studio's tasks, annotations and result values, and the parser of its full JSON export."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from subjlab.core.errors import InputError
from subjlab.io.exports.annotation_rows import find_field, format_scalar
from subjlab.io.exports.task_identity import Task, TaskFile
from subjlab.io.options import ReadOptions

ANSWER_KEYS = ("choices", "taxonomy", "rating", "number", "selected")
# Flat exports add these to a value. Any other extra key locates a region.
IMAGE_SIZE_KEYS = {"original_width", "original_height"}
PATH_SEPARATOR = " > "
# Each of these, as the last action, supersedes an earlier rejection.
ACTIONS_AFTER_REJECTION = ("updated", "accepted", "fixed_and_accepted")
# The account that a server creates when it is started without a user name.
DEFAULT_EMAIL = "default_user@localhost"


class Status(StrEnum):
    """What an annotation counts as. The value is its description in a note."""

    SUBMITTED = "submitted annotation"
    GOLD = "ground-truth annotation"
    CANCELLED = "cancelled annotation"
    REJECTED = "rejected annotation"


class Value(NamedTuple):
    """The answer to one control: its key in ``ANSWER_KEYS``, and its number or selected labels."""

    kind: str
    labels: tuple[str, ...]


@dataclass(eq=False, kw_only=True)
class Annotation:
    """One person's submission for one task.

    Attributes
    ----------
    values : dict
        Each control's answer, or None if it is not one choice, rating or number for the whole task.
    user_id : str or None
        The user's number, which is local to a server.
    rater_id : str or None
        A name that is valid across servers: an email, or the value of the ``rater`` field.
    """

    values: dict[str, Value | None]
    status: Status = Status.SUBMITTED
    id: str | None = None
    user_id: str | None = None
    rater_id: str | None = None
    created_at: str | None = None
    updated_at: str | None = None
    lead_time: str | None = None


@dataclass(eq=False)
class AnnotatedTask(Task):
    """A task with its annotations."""

    annotations: list[Annotation] = field(default_factory=list)


@dataclass(eq=False)
class Export(TaskFile[AnnotatedTask]):
    """One export. ``has_rater_field`` is true if the ``rater`` option replaces its users."""

    has_rater_field: bool = False

    def list_annotations(self) -> list[Annotation]:
        """Return the annotations of all tasks."""
        return [annotation for task in self.tasks for annotation in task.annotations]


def parse_value(value: Any) -> Value | None:
    """Return the answer in a result's ``value``, or None for a region or another kind of value."""
    keys = value.keys() - IMAGE_SIZE_KEYS if isinstance(value, dict) else set()
    if len(keys) != 1 or (kind := keys.pop()) not in ANSWER_KEYS:
        return None
    answer = value[kind]
    if kind == "selected" and answer == "none":
        answer = None
    labels = []
    for entry in answer if isinstance(answer, list) else [answer]:
        path = entry if isinstance(entry, list) else [entry]
        if any(isinstance(node, list | dict) for node in path):
            return None
        labels.append(PATH_SEPARATOR.join(filter(None, map(format_scalar, path))))
    if kind not in ("choices", "taxonomy") and len(labels) > 1:
        return None
    return Value(kind, tuple(sorted(set(labels) - {""})))


def make_annotation(
    record: dict[str, Any], user: Any, values: dict[str, Value | None]
) -> Annotation:
    """Return an annotation by ``user``: a number, an email or an object with both."""
    if isinstance(user, dict):
        user_id, email = format_scalar(user.get("id")), format_scalar(user.get("email"))
    else:
        name = format_scalar(user)
        user_id, email = (name, None) if name and name.isdigit() else (None, name)
    if email == DEFAULT_EMAIL:
        user_id, email = user_id or email, None
    return Annotation(
        values=values,
        user_id=user_id,
        rater_id=email,
        created_at=format_scalar(record.get("created_at")),
        updated_at=format_scalar(record.get("updated_at")),
        lead_time=format_scalar(record.get("lead_time")),
    )


def get_annotation_records(task: dict[str, Any]) -> Any:
    """Return a task's annotations, which exports before version 1.0 call completions."""
    return task.get("annotations", task.get("completions"))


def is_task_record(record: dict[str, Any]) -> bool:
    """Return whether ``record`` has the structure of a task in the full JSON export."""
    annotations = get_annotation_records(record)
    return isinstance(annotations, list) and (
        isinstance(record.get("data"), dict)
        or any(isinstance(entry, dict) and "result" in entry for entry in annotations)
    )


def check_objects(value: Any, location: str, key: str) -> list[dict[str, Any]]:
    """Return ``value`` if it is a list of objects, or an empty list if it is null."""
    if value is None:
        return []
    if isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        return value
    raise InputError(f"{location}: {key!r} is not a list of objects. Export the project again.")


def parse_json_export(
    records: list[dict[str, Any]], name: str, stem: str, options: ReadOptions
) -> Export:
    """Parse the tasks of a full JSON export. Predictions and drafts are not read."""
    export = Export(name, stem, [])
    for number, record in enumerate(records, 1):
        task_id = format_scalar(record.get("id")) or str(number)
        location = f"{name}, task {task_id}"
        data = record.get("data") or {}
        if not isinstance(data, dict):
            raise InputError(f"{location}: 'data' is not an object. Export the project again.")
        if "data" not in record and get_annotation_records(record) is None:
            raise InputError(
                f"{location} has neither 'data' nor 'annotations'. Export the project again."
            )
        task = AnnotatedTask(task_id, data)
        for entry in check_objects(get_annotation_records(record), location, "annotations"):
            results = check_objects(entry.get("result"), location, "result")
            annotation = make_annotation(entry, entry.get("completed_by"), parse_results(results))
            annotation.id = format_scalar(entry.get("id"))
            annotation.status = get_status(entry, location)
            if options.rater is not None:
                fields = data | collect_control_text(results)
                if (rater_field := find_field(fields, options.rater)) is not None:
                    annotation.user_id = None
                    annotation.rater_id = format_scalar(fields[rater_field])
                    annotation.values.pop(rater_field, None)
                    options.log.seen_column_names.append(rater_field)
                    export.has_rater_field = True
            task.annotations.append(annotation)
        export.tasks.append(task)
    return export


def parse_results(results: list[dict[str, Any]]) -> dict[str, Value | None]:
    """Return each control's answer. A result without ``from_name`` relates two regions."""
    values: dict[str, Value | None] = {}
    for result in results:
        if (name := format_scalar(result.get("from_name"))) is not None:
            value = None if "item_index" in result else parse_value(result.get("value"))
            # A control with several different values was answered once per region.
            values[name] = value if values.get(name, value) == value else None
    return values


def collect_control_text(results: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the answer of each control that has exactly one choice or line of text."""
    return {
        str(result.get("from_name")): entries[0]
        for result in results
        if isinstance(value := result.get("value"), dict)
        and isinstance(entries := value.get("choices", value.get("text")), list)
        and len(entries) == 1
    }


def get_status(annotation: dict[str, Any], location: str) -> Status:
    """Return an annotation's status. Of several reviews, the latest decides."""
    if annotation.get("was_cancelled") or annotation.get("skipped"):
        return Status.CANCELLED
    reviews = check_objects(annotation.get("reviews"), location, "reviews")
    reviews = sorted(reviews, key=lambda review: str(review.get("created_at") or ""))
    last_action = annotation.get("last_action")
    has_rejection = bool(reviews) and reviews[-1].get("accepted") is False
    if last_action == "rejected" or (has_rejection and last_action not in ACTIONS_AFTER_REJECTION):
        return Status.REJECTED
    return Status.GOLD if annotation.get("ground_truth") else Status.SUBMITTED
