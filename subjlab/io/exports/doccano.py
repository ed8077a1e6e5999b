"""The importer for doccano's export: one file per project member, alone or in the zip."""

from collections.abc import Sequence
from statistics import fmean

from subjlab.core.errors import InputError
from subjlab.core.text import format_count, format_name_list
from subjlab.io.exports.annotation_rows import (
    AnnotationFile,
    AnnotationRow,
    Answer,
    build_parts,
    find_field,
    format_scalar,
    is_declared_multilabel,
)
from subjlab.io.exports.doccano_files import (
    ANNOTATION_KEYS,
    Example,
    MemberFile,
    has_examples,
    has_rater_key,
    parse_source,
    read_archive,
)
from subjlab.io.exports.task_identity import assign_item_ids
from subjlab.io.formats import JSON_SUFFIXES
from subjlab.io.options import ReadOptions
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource

# The file of a project whose members edit one shared set of labels.
SHARED_STEM = "all"
# Translations, captions and transcripts are also under "label". Unlike classes, they rarely repeat
# and have several words.
MAX_DISTINCT_LABEL_FRACTION = 0.8
MAX_MEAN_LABEL_WORDS = 3


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Match a member's file, or a zip that holds one. A member without work may have no lines."""
    if source.suffix == ".zip":
        return any(has_examples(records, options) for _, records in read_archive(source))
    if source.suffix in JSON_SUFFIXES:
        is_empty = source.suffix == ".jsonl" and not source.records
        return is_empty or has_examples(source.records, options)
    if source.suffix != ".csv":
        return False
    names = list(source.tables[0].cells.columns)
    has_layout = names[:2] == ["id", "text"] and names[-2:] == ["label", "Comments"]
    return has_layout and not has_rater_key(list(map(str, names)), options)


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return one rating row per example that a member has labelled."""
    files = [file for source in sources for file in parse_source(source, options)]
    examples = [example for file in files for example in file.tasks]
    source_names = format_name_list(source.path.name for source in sources)
    check_labels(files, source_names)
    question = "cats" if any("cats" in example.record for example in examples) else "label"
    is_multilabel = is_declared_multilabel(question, options) or any(
        len(example.labels) > 1 for example in examples
    )
    identify_examples(files, options, is_one_source=len(sources) == 1)
    confirmed_files = find_confirmed_files(files)

    row_files, idle_members, empty_count = [], [], 0
    earlier_answers: dict[tuple[str, str | None], tuple[MemberFile, Answer]] = {}
    for file in files:
        rows = []
        for example in file.tasks:
            row = AnnotationRow(example.id, example.item_id, fields=example.record)
            rows.append(row)
            if not example.labels and not (is_multilabel and file in confirmed_files):
                empty_count += any(other.labels for other in file.tasks)
                continue
            answer = example.labels if is_multilabel else example.labels[0]
            rater_id = get_rater_id(file, example, options)
            earlier = earlier_answers.setdefault((row.item_id, rater_id), (file, answer))
            if earlier[0] is file:
                row.rater_id, row.answers = rater_id, {question: answer}
            elif earlier[1] != answer:
                raise InputError(
                    f"{earlier[0].name} and {file.name} have different labels by {file.stem} for "
                    f"item {row.item_id}. Pass only the later export or, if these are two people, "
                    "pass each .jsonl file under its rater's name."
                )
        if not any(example.labels for example in file.tasks) and not any(r.answers for r in rows):
            idle_members.append(file.stem)
        row_files.append(AnnotationFile(file.name, file.stem, "example", rows))

    clauses = ["a doccano export", f"items in {files[0].id_field or 'id'}"]
    if any(file.stem == SHARED_STEM for file in files):
        clauses.append("shared annotations, read as one rater's")
    if is_multilabel and confirmed_files:
        clauses.append("only confirmed examples are listed, so no label means that none applies")
    if empty_count:
        reason = ", as unseen and 'none applies' look the same" if is_multilabel else ""
        clauses.append(f"{format_count(empty_count, 'empty label list')} left out{reason}")
    options.log.add_note("; ".join(clauses) + ".", source=source_names)
    options.log.add_exclusion(source_names, idle_members, "members without labels")
    options.log.add_exclusion(source_names, list_region_keys(examples), "regions are not read")
    return build_parts(row_files, {}, options)


def list_region_keys(examples: list[Example]) -> list[str]:
    """Return the keys under which any example has spans, relations or boxes."""
    return [
        key
        for key in ANNOTATION_KEYS
        if any(
            isinstance(entries := example.record.get(key), list)
            and any(isinstance(entry, list | dict) for entry in entries)
            for example in examples
        )
    ]


def check_labels(files: list[MemberFile], source_names: str) -> None:
    """Raise ``InputError`` with the cause unless ``files`` hold raters' class labels."""
    examples = [example for file in files for example in file.tasks]
    labels = [label for example in examples for label in example.labels]
    stems = {file.stem for file in files}
    if not examples:
        raise InputError(f"{source_names} is empty. It must have one JSON object on each line.")
    if not labels and list_region_keys(examples):
        cause = "has only spans or regions, which are not read; class labels are"
    elif not labels:
        cause = "has no labels. Label an example first"
    elif (
        len(set(labels)) > MAX_DISTINCT_LABEL_FRACTION * len(labels)
        and fmean(len(label.split()) for label in labels) > MAX_MEAN_LABEL_WORDS
    ):
        cause = "has free text as its labels, which is not read; class labels are"
    elif SHARED_STEM in stems and len(stems) > 1:
        cause = (
            f"has members' files and the file {SHARED_STEM!r}, whose shared annotations have no "
            "rater. Pass one or the other"
        )
    else:
        return
    raise InputError(f"{source_names}: this doccano export {cause}.")


def identify_examples(
    files: list[MemberFile], options: ReadOptions, *, is_one_source: bool
) -> None:
    """Set each example's item id. Imported metadata may have replaced doccano's unique ids."""
    contents: dict[str, set[str]] = {}
    examples = [example for file in files for example in file.tasks]
    for example in examples:
        contents.setdefault(example.id, set()).add(str(example.data["content"]))
    has_shared_ids = is_one_source or len(contents) < len(examples)
    # Within one project, examples with equal content and different ids are different items.
    is_one_project = has_shared_ids and all(len(values) == 1 for values in contents.values())
    for file in files:
        file.id_field = find_field({key for e in file.tasks for key in e.record}, options.item)
        for example in file.tasks:
            if file.id_field is not None:
                example.data[file.id_field] = example.record.get(file.id_field)
            elif is_one_project:
                example.data["id"] = example.id
    assign_item_ids([file for file in files if file.tasks], options)


def find_confirmed_files(files: list[MemberFile]) -> list[MemberFile]:
    """Return the files of exports that list only confirmed examples.

    A full export lists the same examples for every member, even for one who has labelled none.
    """
    confirmed = []
    for archive_name in dict.fromkeys(file.archive_name for file in files):
        members = [file for file in files if file.archive_name == archive_name]
        example_sets = {frozenset(example.item_id for example in file.tasks) for file in members}
        is_one_export = archive_name or len({file.stem for file in members}) == len(members)
        has_unlabelled_file = any(
            file.tasks and not any(example.labels for example in file.tasks) for file in members
        )
        if len(example_sets) > 1 and is_one_export and (archive_name or not has_unlabelled_file):
            confirmed += members
    return confirmed


def get_rater_id(file: MemberFile, example: Example, options: ReadOptions) -> str | None:
    """Return the value of the ``rater`` key if the example has one, or else the member's name."""
    if (key := find_field(example.record, options.rater)) is not None:
        return format_scalar(example.record[key])
    return None if file.stem == SHARED_STEM else file.stem
