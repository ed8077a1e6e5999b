"""The importer for Prodigy's JSON Lines export, which has one object per decision."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.questions import QuestionType
from subjlab.core.text import format_name_list
from subjlab.io.exports.annotation_rows import (
    AnnotationFile,
    AnnotationRow,
    Answer,
    build_parts,
    find_field,
    format_counts,
    format_scalar,
    is_declared_multilabel,
)
from subjlab.io.exports.task_identity import make_unique_stems
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.ratings import Ratings
from subjlab.io.sources import RatingSource

ANSWERS = ("accept", "reject", "ignore")
# The questions of a choice task and of a binary task without a label, named after their keys.
CHOICE_QUESTION = "accept"
BINARY_QUESTION = "answer"
BINARY_SPEC = QuestionSpec(type=QuestionType.BINARY, range=(0, 1))
# In these interfaces, and in those that end in "_manual", accepting only submits the work.
EDITING_VIEWS = ("relations", "text_input", "blocks")
# A session that was started without a name is identified by its start time.
UNNAMED_SESSION_PATTERN = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")


@dataclass(eq=False)
class Decision:
    """One line of an export. ``question`` is None if the line holds only spans or text."""

    number: int
    record: dict[str, Any]
    fields: dict[str, Any]
    item_id: str
    rater_id: str | None
    question: str | None
    choices: list[str] | None


def matches(source: RatingSource, options: ReadOptions) -> bool:
    """Match JSON objects that have Prodigy's input hash and an answer."""
    return any("_input_hash" in record and "answer" in record for record in source.records)


def read(sources: Sequence[RatingSource], options: ReadOptions) -> list[Ratings]:
    """Return one rating row per item and rater, with one question per label."""
    decisions_by_file = [
        [
            parse_decision(record, number, source.path.name, options)
            for number, record in enumerate(source.records, 1)
        ]
        for source in sources
    ]
    decisions = [decision for file in decisions_by_file for decision in file]
    if not any(decision.question for decision in decisions):
        raise InputError(
            f"{format_name_list(source.path.name for source in sources)}: this Prodigy export has "
            "only spans, relations or text, which are not read. Choice tasks and accept-or-reject "
            "tasks are."
        )
    separate_subtasks(decisions, options)
    is_multilabel = has_multiple_choices(decisions, options)
    stems = make_unique_stems([source.path for source in sources])
    files = []
    earlier_keys: set[Hashable] = set()
    for source, stem, file_decisions in zip(sources, stems, decisions_by_file, strict=True):
        counts: Counter[str] = Counter()
        new_decisions = drop_copies(file_decisions, earlier_keys)
        counts["repeated decision"] = len(file_decisions) - len(new_decisions)
        name_unnamed_sessions(new_decisions, stem, options)
        rows = build_rows(new_decisions, counts, is_multilabel=is_multilabel)
        files.append(AnnotationFile(source.path.name, stem, "record", rows))
        item_field = find_field(file_decisions[0].fields, options.item) or "_input_hash"
        excluded = f"; {listed} left out" if (listed := format_counts(counts)) else ""
        options.log.add_note(
            f"a Prodigy export; items in {item_field}{excluded}.", source=source.path.name
        )
    if not any(row.answers for file in files for row in file.rows):
        raise InputError(
            f"{format_name_list(file.name for file in files)}: every task in this Prodigy export "
            "was ignored, rejected or left without a choice."
        )
    log_shared_session_names(decisions, options)
    specs = {
        decision.question: BINARY_SPEC
        for decision in decisions
        if decision.question and decision.choices is None
    }
    return build_parts(files, specs, options)


def parse_decision(
    record: dict[str, Any], number: int, file_name: str, options: ReadOptions
) -> Decision:
    """Validate one line, and identify its item, rater and question."""
    location = f"{file_name}, record {number}"
    if "versions" in record and ("sessions" in record or record.get("_view_id") == "review"):
        raise InputError(
            f"{location} is the output of a Prodigy review, which merges several raters' "
            "decisions. Export the datasets that were reviewed with `prodigy db-out`."
        )
    if record.get("answer") not in ANSWERS:
        raise InputError(
            f"{location}: 'answer' must be accept, reject or ignore. Correct or delete the line."
        )
    meta = record.get("meta")
    fields = (meta if isinstance(meta, dict) else {}) | record
    item_field = find_field(fields, options.item) or "_input_hash"
    if (item_id := format_scalar(fields.get(item_field))) is None:
        raise InputError(
            f"{location}: {item_field!r} is blank. Select a key that every line has with "
            f"{format_option('item', 'KEY')}."
        )
    rater_fields = [find_field(fields, options.rater), "_annotator_id", "_session_id"]
    rater_ids = (format_scalar(fields.get(name)) for name in rater_fields if name)
    rater_id = next(filter(None, rater_ids), None)

    choices = None
    if record.get("options") or record.get("accept"):
        accepted = record.get("accept") or []
        if not isinstance(accepted, list) or any(isinstance(v, list | dict) for v in accepted):
            raise InputError(
                f"{location}: 'accept' must be a list of option ids. Correct or delete the line."
            )
        choices = sorted(set(filter(None, map(format_scalar, accepted))))
    question = CHOICE_QUESTION if choices is not None else get_binary_question(record)
    return Decision(number, record, fields, item_id, rater_id, question, choices)


def get_binary_question(record: dict[str, Any]) -> str | None:
    """Return the question that ``answer`` answers, or None if it only submits spans or text."""
    view = str(record.get("_view_id") or "")
    label = format_scalar(record.get("label"))
    if view == "blocks" and label and not record.keys() & {"spans", "user_input"}:
        return label
    if view.endswith("_manual") or view in EDITING_VIEWS:
        return None
    has_regions = bool(record.keys() & {"spans", "audio_spans", "relations", "tokens"})
    return label or (None if has_regions and not view else BINARY_QUESTION)


def describe_subtask(decision: Decision) -> str:
    """Return the spans that a decision was asked about, without scores or other varying keys."""
    record = decision.record
    spans = record.get("spans")
    # In a combination of interfaces, the spans are the rater's own work.
    if record.get("_view_id") == "blocks" or not isinstance(spans, list):
        return ""
    keys = ("start", "end", "points", "label")
    return "".join(
        sorted(str([span.get(key) for key in keys]) for span in spans if isinstance(span, dict))
    )


def list_option_ids(decision: Decision) -> tuple[str, ...]:
    """Return the sorted ids of the options that were offered."""
    offered = decision.record.get("options")
    entries = offered if isinstance(offered, list) else []
    return tuple(sorted(str(entry.get("id")) for entry in entries if isinstance(entry, dict)))


def separate_subtasks(decisions: list[Decision], options: ReadOptions) -> None:
    """Make one item per task where one input has tasks about different spans or options."""
    groups: dict[Hashable, dict[Hashable, list[Decision]]] = defaultdict(lambda: defaultdict(list))
    for decision in decisions:
        if decision.question and not find_field(decision.fields, options.item):
            subtask = describe_subtask(decision), list_option_ids(decision)
            groups[decision.item_id, decision.question][subtask].append(decision)
    split_groups = [list(group.values()) for group in groups.values() if len(group) > 1]
    for subtasks in split_groups:
        hashes = [format_scalar(subtask[0].record.get("_task_hash")) for subtask in subtasks]
        has_hashes = all(hashes) and len(set(hashes)) == len(hashes)
        for index, subtask_decisions in enumerate(subtasks):
            for decision in subtask_decisions:
                decision.item_id += f":{hashes[index] if has_hashes else index + 1}"
    if split_groups:
        options.log.add_note(
            "Tasks about different spans or options of one input are separate items, such as "
            f"{split_groups[0][0][0].item_id}."
        )


def has_multiple_choices(decisions: list[Decision], options: ReadOptions) -> bool:
    """Return whether the choice tasks allow several options, and note if their options differ."""
    choice_decisions = [decision for decision in decisions if decision.choices is not None]
    is_multilabel = is_declared_multilabel(CHOICE_QUESTION, options) or any(
        len(decision.choices or ()) > 1
        or (
            isinstance(config := decision.record.get("config"), dict)
            and config.get("choice_style") == "multiple"
        )
        for decision in choice_decisions
    )
    if is_multilabel and len(set(map(list_option_ids, choice_decisions))) > 1:
        options.log.add_note(
            "The Prodigy tasks offer different options. One that was not offered counts as not "
            "selected."
        )
    return is_multilabel


def drop_copies(decisions: list[Decision], earlier_keys: set[Hashable]) -> list[Decision]:
    """Return the decisions that no earlier file has, and add them to ``earlier_keys``.

    Equal lines with neither a rater nor a time may be those of two people who agree.
    """
    keys = [
        json.dumps(decision.record, sort_keys=True)
        if decision.rater_id or decision.record.get("_timestamp")
        else None
        for decision in decisions
    ]
    kept = [entry for entry, key in zip(decisions, keys, strict=True) if key not in earlier_keys]
    earlier_keys.update(filter(None, keys))
    return kept


def name_unnamed_sessions(decisions: list[Decision], stem: str, options: ReadOptions) -> None:
    """Attribute a file's unnamed sessions to one rater, unless two of them did the same task."""
    unnamed = [
        decision
        for decision in decisions
        if decision.rater_id is None or UNNAMED_SESSION_PATTERN.fullmatch(decision.rater_id)
    ]
    tasks = {(decision.item_id, decision.question) for decision in unnamed}
    has_overlap = len({(d.item_id, d.question, d.rater_id) for d in unnamed}) > len(tasks)
    has_named_raters = has_overlap or len(unnamed) < len(decisions)
    for decision in unnamed:
        if decision.rater_id is None or not has_overlap:
            decision.rater_id = stem if has_named_raters and not options.anonymous else None
    if any(decision.rater_id == stem for decision in unnamed):
        options.log.add_note(f"Decisions without a named session count as the rater {stem}.")


def build_rows(
    decisions: list[Decision], counts: Counter[str], *, is_multilabel: bool
) -> list[AnnotationRow]:
    """Merge each rater's decisions about an item into one row, and count those left out."""
    rows: dict[Hashable, AnnotationRow] = {}
    occurrences: Counter[Hashable] = Counter()
    for decision in decisions:
        verdict = decision.record["answer"]
        answer: Answer = None
        if decision.question is None:
            counts["span or text task"] += 1
        elif verdict == "ignore":
            counts["ignored task"] += 1
        elif decision.choices is None:
            answer = "1" if verdict == "accept" else "0"
        elif verdict == "reject":
            counts["rejected choice task"] += 1
        elif is_multilabel or decision.choices:
            answer = decision.choices if is_multilabel else decision.choices[0]
        else:
            counts["empty choice"] += 1
        rater_id = None if answer is None else decision.rater_id
        key = decision.item_id, rater_id
        row = rows.setdefault(
            (key, 0 if answer is None else occurrences[key, decision.question]),
            AnnotationRow(decision.number, decision.item_id, rater_id, fields=decision.fields),
        )
        if answer is not None:
            row.answers[str(decision.question)] = answer
            occurrences[key, decision.question] += 1
    return list(rows.values())


def log_shared_session_names(decisions: list[Decision], options: ReadOptions) -> None:
    """Note raters that may be one person in two datasets: a session is ``dataset-person``."""
    rater_ids = sorted({decision.rater_id for decision in decisions if decision.rater_id})
    people = {
        rater_id: rater_id.rpartition("-")[2]
        for rater_id in rater_ids
        if not UNNAMED_SESSION_PATTERN.fullmatch(rater_id)
    }
    counts = Counter(people.values())
    if listed := format_name_list(name for name, person in people.items() if counts[person] > 1):
        options.log.add_note(f"These sessions end in the same name but are kept apart: {listed}.")
