"""The importer for Label Studio's JSON, JSON-MIN and CSV exports."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.questions import QuestionType
from subjlab.core.text import format_name_list
from subjlab.io.exports.annotation_rows import (
    AnnotationFile,
    AnnotationRow,
    Answer,
    build_parts,
    format_counts,
    is_declared_multilabel,
)
from subjlab.io.exports.label_studio_flat import is_flat_export, parse_flat_exports
from subjlab.io.exports.label_studio_identity import resolve_annotations, select_id_field
from subjlab.io.exports.label_studio_tasks import (
    Annotation,
    Export,
    Status,
    Value,
    is_task_record,
    parse_json_export,
)
from subjlab.io.exports.task_identity import assign_item_ids, make_unique_stems
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource

UNREAD_REASON = "regions, text and other controls are not read"
# A control whose only choice is selected this often, and otherwise omitted, is a checkbox.
MIN_CHECKBOX_COUNT = 3


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Match a list of tasks with annotations, or a table with the flat exports' columns."""
    return any(map(is_task_record, source.records)) or is_flat_export(source)


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return one rating row per annotation, with a separate part for each export's ground truth."""
    exports = parse_exports(sources, options)
    options.log.seen_column_names.extend(("id", "annotator", "completed_by"))
    for export in exports:
        export.id_field = select_id_field(export, options)
    # With a rater field, each rater may have been given a copy of the task.
    merge_duplicates = any(export.has_rater_field for export in exports)
    assign_item_ids(exports, options, merge_duplicates=merge_duplicates)

    values_by_export = [collect_values(export) for export in exports]
    check_answers_exist(exports)
    multilabel_names = find_multilabel_controls(exports, values_by_export, options)
    resolve_annotations(exports, options)
    files = []
    for export, values in zip(exports, values_by_export, strict=True):
        log_export(export, options)
        # An export without a control may come from a project that does not have it.
        own_names = multilabel_names & values.keys() if values else multilabel_names
        files += convert_export(export, own_names)
    specs = {
        name: QuestionSpec(type=QuestionType.ORDINAL)
        for values in values_by_export
        for name in values
        if any(value and value.kind == "rating" for value in values[name])
    }
    return build_parts(files, specs, options)


def parse_exports(sources: Sequence[RatingSource], options: ReadOptions) -> list[Export]:
    """Parse ``sources``, in their order."""
    stems = dict(zip(sources, make_unique_stems([source.path for source in sources]), strict=True))
    exports = {
        source: parse_json_export(source.records, source.path.name, stems[source], options)
        for source in sources
        if any(map(is_task_record, source.records))
    }
    if flat_sources := [source for source in sources if source not in exports]:
        flat_stems = [stems[source] for source in flat_sources]
        flat_exports = parse_flat_exports(flat_sources, flat_stems, options)
        exports.update(zip(flat_sources, flat_exports, strict=True))
    return [exports[source] for source in sources]


def collect_values(export: Export) -> dict[str, list[Value | None]]:
    """Return each control's values in the annotations that were not cancelled."""
    values = defaultdict(list)
    for annotation in export.list_annotations():
        if annotation.status is not Status.CANCELLED:
            for name, value in annotation.values.items():
                values[name].append(value)
    return dict(values)


def check_answers_exist(exports: Sequence[Export]) -> None:
    """Raise ``InputError`` with the cause if no export has an answer that can be read."""
    annotations = [annotation for export in exports for annotation in export.list_annotations()]
    usable = [entry for entry in annotations if entry.status in (Status.SUBMITTED, Status.GOLD)]
    if any(value and value.labels for entry in usable for value in entry.values.values()):
        return
    unread = {name for entry in usable for name, value in entry.values.items() if value is None}
    cause = "Annotate a task first."
    if unread:
        cause = f"It has only {format_name_list(sorted(unread))}: {UNREAD_REASON}."
    elif annotations and not usable:
        cause = "Every annotation was cancelled or rejected."
    raise InputError(
        f"{format_name_list(export.name for export in exports)}: the export has no choices, "
        f"ratings, numbers, taxonomies or pairwise answers for a whole task. {cause}"
    )


def find_multilabel_controls(
    exports: Sequence[Export],
    values_by_export: list[dict[str, list[Value | None]]],
    options: ReadOptions,
) -> set[str]:
    """Return the controls that allow any number of choices, which an export does not declare."""
    selections: dict[str, list[tuple[str, ...]]] = defaultdict(list)
    omitted_names = set()
    for export, values in zip(exports, values_by_export, strict=True):
        count = sum(entry.status is not Status.CANCELLED for entry in export.list_annotations())
        for name in values:
            for value in values[name]:
                if value and value.kind in ("choices", "taxonomy"):
                    selections[name].append(value.labels)
            if sum(value is None or bool(value.labels) for value in values[name]) < count:
                omitted_names.add(name)
    names = set()
    for name, labels in selections.items():
        selected = list(filter(None, labels))
        is_checkbox = len(set(selected)) == 1 and len(selected) >= MIN_CHECKBOX_COUNT
        if (
            max(map(len, labels)) > 1
            or is_declared_multilabel(name, options)
            or (is_checkbox and name in omitted_names and options.get_spec(name) is None)
        ):
            names.add(name)
    omitted_names = set(filter(options.is_question, omitted_names & selections.keys()))
    if listed := format_name_list(sorted(omitted_names & names)):
        options.log.add_note(f"An annotation without {listed} counts as none ticked.")
    if listed := format_name_list(sorted(omitted_names - names)):
        options.log.add_note(
            f"An annotation without {listed} counts as no answer. If it means none ticked, "
            'declare type = "multilabel" in the codebook.'
        )
    return names


def log_export(export: Export, options: ReadOptions) -> None:
    """Note the source of the item ids, and the annotations and controls that are not ratings."""
    annotations = export.list_annotations()
    counts = Counter(annotation.status for annotation in annotations)
    clauses = ["a Label Studio export", f"items in {export.id_field or 'the task id'}"]
    excluded = {status.value: counts[status] for status in (Status.CANCELLED, Status.REJECTED)}
    if listed := format_counts(excluded):
        clauses.append(f"{listed} left out")
    if listed := format_counts({Status.GOLD.value: counts[Status.GOLD]}):
        clauses.append(f"{listed} kept aside as gold")
    options.log.add_note("; ".join(clauses) + ".", source=export.name)
    unread = {
        name for entry in annotations for name, value in entry.values.items() if value is None
    }
    options.log.seen_column_names.extend(sorted(unread))
    options.log.add_exclusion(
        export.name, sorted(filter(options.is_question, unread)), UNREAD_REASON
    )


def convert_export(export: Export, multilabel_names: set[str]) -> list[AnnotationFile]:
    """Return the ratings of ``export``, with a row for every task, and its ground truth."""
    rows, gold_rows = [], []
    for task in export.tasks:
        submitted_rows = []
        for annotation in task.annotations:
            answers = convert_answers(annotation, multilabel_names)
            if annotation.status is Status.GOLD:
                gold_rows.append(AnnotationRow(task.id, task.item_id, None, answers))
            elif annotation.status is Status.SUBMITTED:
                submitted_rows.append(
                    AnnotationRow(task.id, task.item_id, annotation.rater_id, answers, task.data)
                )
        rows += submitted_rows or [AnnotationRow(task.id, task.item_id, fields=task.data)]
    return [
        AnnotationFile(export.name, export.stem, "task", rows),
        AnnotationFile(export.name, export.stem, "task", gold_rows, is_gold=True),
    ]


def convert_answers(annotation: Annotation, multilabel_names: set[str]) -> dict[str, Answer]:
    """Return each control's answer. Label Studio omits a control in which nothing is ticked."""
    answers: dict[str, Answer] = {name: [] for name in sorted(multilabel_names)}
    for name, value in annotation.values.items():
        if value is None:
            answers[name] = None
        elif name in multilabel_names:
            answers[name] = list(value.labels)
        else:
            answers[name] = next(iter(value.labels), None)
    return answers
