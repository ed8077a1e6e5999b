"""Identify the items of crowd tasks from their input fields."""

import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.io.columns import ITEM_ROLE, has_role
from subjlab.io.exports.personal_data import has_addresses, split_words
from subjlab.io.exports.stacking import format_short_names, shorten_name
from subjlab.io.options import format_option

# These match an input's name after split_words. Keys are tried in this order.
KEY_PATTERNS = (
    re.compile(r"(?:.* )?(?:id|uid|uuid|key)"),
    re.compile(r"(?:.* )?(?:file ?name|file|path|name)"),
    re.compile(r"(?:.* )?(?:url|link|image|img|audio|video|text|sentence)"),
)
# The known truth can be unique in a small batch, but is the last choice for a key.
TRUTH_PATTERN = re.compile(r"\b(?:label|gold|golden|truth|answer|correct|class|prediction)\b")
# An input with such a name identifies a page of several items, not any one of them.
PAGE_PATTERN = re.compile(r"(?:hit|batch|page|row|set|list)(?: ?\w+)?|id|index")
# An input with such a name, and one value in each file, describes the batch.
BATCH_PATTERN = re.compile(r"\b(?:batch|pool|round|wave|run|date|version)\b")
KEY_SEPARATOR = " | "

# For each slot number, the original name of each name that has had the number removed.
type Slots = dict[int, dict[str, str]]


def find_numbered_families(names: Iterable[str]) -> dict[tuple[str, str], dict[int, str]]:
    """Group the names that differ in one number, keyed by the text before and after it."""
    families: dict[tuple[str, str], dict[int, str]] = {}
    for name in names:
        for match in reversed(list(re.finditer("[0-9]{1,9}", name))):
            affixes = name[: match.start()], name[match.end() :]
            families.setdefault(affixes, {})[int(match[0])] = name
    return {affixes: family for affixes, family in families.items() if len(family) > 1}


def assign_slots(names: Iterable[str], numbers: Collection[int], default_name: str) -> Slots:
    """Assign each family that has exactly these ``numbers`` to the slots, a name at most once."""
    slots: Slots = {number: {} for number in sorted(numbers)}
    assigned_names: set[str] = set()
    families = find_numbered_families(names)
    # If two numbers in a name fit, as in q1_2, the later one is the slot.
    for (prefix, suffix), family in sorted(families.items(), key=lambda pair: len(pair[0][1])):
        if family.keys() != slots.keys() or not assigned_names.isdisjoint(family.values()):
            continue
        assigned_names.update(family.values())
        stem = (prefix.rstrip("_-. ") + suffix).strip("_-. ") or default_name
        for number, name in family.items():
            slots[number][stem] = name
    return slots


def find_slot_numbers(input_names: Iterable[str], answer_names: Iterable[str]) -> set[int]:
    """Return the largest set of numbers that a family of inputs and one of answers both have."""
    input_sets = [set(family) for family in find_numbered_families(input_names).values()]
    answer_sets = [set(family) for family in find_numbered_families(answer_names).values()]
    return max(
        (numbers for numbers in input_sets if numbers in answer_sets), key=len, default=set()
    )


def rank_key(name: str) -> int:
    """Return the priority of the input ``name`` as an item key. The lowest is tried first."""
    words = split_words(name)
    if has_role([name], ITEM_ROLE):
        return -1
    if TRUTH_PATTERN.search(words):
        return len(KEY_PATTERNS) + 1
    ranks = (rank for rank, pattern in enumerate(KEY_PATTERNS) if pattern.fullmatch(words))
    return next(ranks, len(KEY_PATTERNS))


def is_key(inputs: pd.DataFrame, names: list[str]) -> bool:
    """Return whether the columns ``names`` distinguish all the distinct rows of ``inputs``."""
    return len(inputs[names].drop_duplicates()) == len(inputs.drop_duplicates())


def is_row_number(name: str, inputs: pd.DataFrame, frames: Sequence[pd.DataFrame]) -> bool:
    """Return whether ``name`` is a redundant whole number that each file uses for other inputs."""
    if not PAGE_PATTERN.fullmatch(split_words(name)) or not inputs[name].str.isdigit().all():
        return False
    other_names = [other for other in inputs if other != name]
    if not other_names or is_key(inputs, [name]):
        return False
    return all(is_key(frame, [name]) and is_key(frame, other_names) for frame in frames)


def select_key_names(frames: Sequence[pd.DataFrame], source_names: str) -> list[str]:
    """Return the inputs that identify an item in all ``frames``, or an empty list if none do.

    ``frames`` has one table of inputs per file. ``source_names`` names the files in errors.
    """
    inputs = pd.concat(frames, join="inner", keys=range(len(frames)))
    names = [name for name in inputs if inputs[name].count()]
    for name in names:
        if has_role([name], ITEM_ROLE[:1]) and not inputs[name].hasnans:
            return [name]
        # The signature of a URL changes with each upload.
        inputs[name] = inputs[name].str.replace(
            r"(?i)^(https?://[^?]*)\?.*\b(?:x-amz-|x-goog-)?sig(?:nature)?=.*", r"\1", regex=True
        )
    batch_names = [
        name
        for name in names
        if BATCH_PATTERN.search(split_words(name))
        and inputs[name].groupby(level=0).nunique().max() == 1
    ]
    inputs = inputs[[name for name in names if name not in batch_names]]
    candidates = sorted((name for name in inputs if not has_addresses(inputs[name])), key=rank_key)
    if not candidates or not is_key(inputs, candidates):
        return []
    row_number_names = [name for name in candidates if is_row_number(name, inputs, frames)]
    if len(row_number_names) < len(candidates):
        candidates = [name for name in candidates if name not in row_number_names]
        inputs = inputs.drop(columns=row_number_names)
    # A key must also distinguish the inputs that only some of the files have.
    if not all(is_key(frame, names) for frame in frames):
        return []
    for name in (name for name in candidates if not inputs[name].hasnans):
        if is_key(inputs, [name]):
            return [name]
        is_file_key = all(is_key(frame, [name]) for frame in frames)
        if rank_key(name) <= 0 and is_file_key:
            others = format_short_names(other for other in candidates if other != name)
            raise InputError(
                f"{source_names}: one {shorten_name(name)} has different inputs in different "
                f"files. If it is the same item, pass {format_option('item', name)}; otherwise "
                f"select the input that identifies an item, among {others}."
            )
    for name in candidates[::-1]:
        remaining_names = [other for other in candidates if other != name]
        if remaining_names and is_key(inputs, remaining_names):
            candidates = remaining_names
    return candidates


def join_key_values(inputs: pd.DataFrame) -> pd.Series:
    """Return the item ids made of all the columns of ``inputs``, with NaN for a blank row."""
    first_column, *other_columns = (column.fillna("") for _, column in inputs.items())
    for column in other_columns:
        first_column = first_column + KEY_SEPARATOR + column
    return first_column.where(inputs.notna().any(axis=1))
