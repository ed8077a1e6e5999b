"""The columns and allowed answers of the rating workbooks and of the rating widget's file."""

import json
import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from subjlab.core.questions import (
    EMPTY_LABEL_SET,
    BinaryQuestion,
    GradedQuestion,
    MultilabelQuestion,
    NominalQuestion,
    OrdinalQuestion,
    Question,
    simplify_number,
)

ITEM_COLUMN, RATER_COLUMN = "item", "rater"
# The header of an empty column is this prefix and the layout as JSON. Unlike a file name or a
# document property, a header survives renaming and conversion to another format.
LAYOUT_PREFIX = "subjlab_sheet "
ANSWERS_SHEET_NAME = "allowed answers"
TEXT_SUFFIX, IMAGE_SUFFIX = " (text)", " (image)"
CONTENT_HEADER_PATTERN = re.compile(r" \((?:text|image)\)_*$")
TICKED, UNTICKED = "yes", "no"


@dataclass(frozen=True)
class SheetLayout:
    """The headers of each question's columns, and the separator of each multilabel question."""

    questions: dict[str, list[str]]
    separators: dict[str, str]

    @property
    def answer_headers(self) -> list[str]:
        """The headers of all answer columns, in order."""
        return [header for headers in self.questions.values() for header in headers]

    def format_header(self) -> str:
        """Return the header that stores this layout."""
        return LAYOUT_PREFIX + json.dumps(asdict(self))


def build_layout(questions: Sequence[Question], max_label_columns: int = 1) -> SheetLayout:
    """Return a layout with a column per question, or up to ``max_label_columns`` if multilabel."""
    layout = SheetLayout({}, {})
    used_headers = {ITEM_COLUMN, RATER_COLUMN}
    for question in questions:
        name = str(question.name)
        headers = [name]
        if isinstance(question, MultilabelQuestion):
            layout.separators[name] = question.separator
            if (column_count := min(len(question.labels), max_label_columns)) > 1:
                headers = [f"{name} ({number})" for number in range(1, column_count + 1)]
        layout.questions[name] = [make_unique_header(header, used_headers) for header in headers]
        used_headers.update(layout.questions[name])
    return layout


def parse_layout(header: str) -> SheetLayout | None:
    """Return the layout that ``format_header`` wrote, or None if ``header`` is malformed."""
    try:
        layout = SheetLayout(**json.loads(header.removeprefix(LAYOUT_PREFIX)))
        strings = [*layout.answer_headers, *layout.separators.values()]
    except ValueError, TypeError, AttributeError:
        return None
    is_valid = all(isinstance(string, str) and string for string in strings) and all(
        len(headers) == 1 or (headers and name in layout.separators)
        for name, headers in layout.questions.items()
    )
    return layout if is_valid and layout.questions else None


def make_unique_header(header: str, used_headers: Collection[str]) -> str:
    """Return the stripped ``header``, with underscores appended until it is unused."""
    header = header.strip()
    while header in used_headers:
        header += "_"
    return header


def is_tick_question(question: Question) -> bool:
    """Return whether a blank answer to ``question`` means absent."""
    return isinstance(question, BinaryQuestion) and question.blank_is_absent


def list_choices(question: Question) -> list[Hashable]:
    """Return the answers or labels that a rater can select. A continuous question has none."""
    match question:
        case MultilabelQuestion():
            return [*question.labels, EMPTY_LABEL_SET]
        case NominalQuestion():
            return list(map(str, question.answers))
        case OrdinalQuestion():
            return question.format_scores(np.array(question.levels)).tolist()
        case BinaryQuestion(blank_is_absent=True):
            return [TICKED, UNTICKED]
        case BinaryQuestion():
            return [simplify_number(question.low), simplify_number(question.high)]
    return []


def describe_answer_format(question: Question) -> str:
    """Return a sentence that tells a rater how to answer. It omits the presence threshold."""
    if isinstance(question, MultilabelQuestion):
        return f"Select every label that applies, or {EMPTY_LABEL_SET}."
    if is_tick_question(question):
        return f"Select {TICKED} or {UNTICKED}. Beside another answer, a blank means {UNTICKED}."
    if isinstance(question, BinaryQuestion):
        return f"Select one: {question.describe_scale()}."
    if list_choices(question):
        return "Select one answer."
    low, high = get_bounds(question)
    if np.isfinite([low, high]).any():
        return f"Enter a number from {simplify_number(low)} to {simplify_number(high)}."
    return "Enter a number."


def get_bounds(question: Question) -> tuple[float, float]:
    """Return the lowest and highest score, which are infinite if ``question`` has no range."""
    if isinstance(question, GradedQuestion):
        return question.low, question.high
    return -np.inf, np.inf
