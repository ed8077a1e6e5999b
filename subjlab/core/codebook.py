"""The codebook: what a user or a source declares about each question."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from math import isfinite, isnan
from numbers import Real
from typing import Any

import numpy as np

from subjlab.core.errors import InputError
from subjlab.core.questions import Question, QuestionType


@dataclass(frozen=True, kw_only=True)
class QuestionSpec:
    """One codebook entry. A field that is None or empty is inferred from the answers."""

    type: QuestionType | None = None
    range: tuple[float, float] | None = None
    levels: tuple[Hashable, ...] = ()
    present_above: float | str | None = None
    separator: str | None = None
    missing_values: tuple[Hashable, ...] = ()
    blank_is_absent: bool | None = None


def is_number(value: Any) -> bool:
    """Return whether ``value`` is a real number, and neither a boolean nor NaN."""
    return isinstance(value, Real) and not isinstance(value, bool) and not isnan(value)


def is_threshold(value: Any) -> bool:
    """Return whether ``value`` is a finite number or could be a level's name."""
    return isinstance(value, str) or (is_number(value) and isfinite(value))


def is_value_list(value: Any) -> bool:
    """Return whether ``value`` is a list of strings, numbers or booleans."""
    scalar_types = str | Real | np.generic
    return isinstance(value, list | tuple) and all(isinstance(v, scalar_types) for v in value)


def is_range(value: Any) -> bool:
    """Return whether ``value`` is a list of two ascending numbers."""
    is_pair = is_value_list(value) and len(value) == 2 and all(map(is_number, value))
    return is_pair and value[0] < value[1]


# Each key's validator, and the description of its valid values.
KEY_VALIDATORS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "type": (lambda value: value in list(QuestionType), f"one of {', '.join(QuestionType)}"),
    "range": (is_range, "[lowest, highest]"),
    "levels": (
        lambda value: is_value_list(value) and 0 < len(value) == len(set(value)),
        "a list of distinct answers",
    ),
    "present_above": (is_threshold, "a number or a level"),
    "separator": (lambda value: isinstance(value, str) and value != "", "a non-empty string"),
    "missing_values": (is_value_list, "a list of values"),
    "blank_is_absent": (lambda value: isinstance(value, bool), "true or false"),
}
# The keys that apply to each type, besides type and missing_values.
TYPE_KEYS = {
    QuestionType.BINARY: {"range", "levels", "present_above", "blank_is_absent"},
    QuestionType.NOMINAL: {"levels"},
    QuestionType.MULTILABEL: {"levels", "separator"},
    QuestionType.ORDINAL: {"range", "levels", "present_above"},
    QuestionType.CONTINUOUS: {"range", "present_above"},
}


def parse_codebook_entry(entry: Any, location: str) -> QuestionSpec:
    """Validate one question's table of a codebook. ``location`` starts each error message."""
    keys = ", ".join(KEY_VALIDATORS)
    if not isinstance(entry, Mapping):
        raise InputError(f"{location}: expected a table with keys among {keys}; got {entry!r}.")
    for key, value in entry.items():
        if key not in KEY_VALIDATORS:
            raise InputError(f"{location}: there is no key {key!r}. The keys are {keys}.")
        is_valid, expected = KEY_VALIDATORS[key]
        if not is_valid(value):
            raise InputError(f"{location}: {key} must be {expected}; got {value!r}.")
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()
    }
    if "type" in entry:
        fields["type"] = QuestionType(entry["type"])
        unused_keys = entry.keys() - TYPE_KEYS[fields["type"]] - {"type", "missing_values"}
        if unused_keys:
            raise InputError(
                f"{location}: {min(unused_keys)} does not apply to a {entry['type']} question."
            )
    return QuestionSpec(**fields)


def build_codebook(questions: Iterable[Question]) -> dict[str, dict[str, Any]]:
    """Return the codebook that declares ``questions``, keyed by name."""
    codebook = {}
    for question in questions:
        entry = question.to_codebook_entry()
        if question.missing_values:
            entry["missing_values"] = list(question.missing_values)
        codebook[str(question.name)] = entry
    return codebook
