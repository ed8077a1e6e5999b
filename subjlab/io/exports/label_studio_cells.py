"""Interpret the cells of Label Studio's flat exports."""

from typing import Any

from subjlab.io.exports.label_studio_tasks import Value, parse_value

# A value with one of these keys belongs to a region, or to a control that is not read.
REGION_KEYS = {"x", "start", "points", "rle", "sequence", "ranges"}
UNREAD_KEYS = {"text", "datetime", "ranker"}


def is_path(cell: Any) -> bool:
    """Return whether ``cell`` is a list of strings, as one nested choice is."""
    return isinstance(cell, list) and bool(cell) and all(isinstance(node, str) for node in cell)


def parse_cell_value(cell: Any, *, allow_plain: bool = False) -> Value | None:
    """Return the answer in a JSON-valued cell. ``allow_plain`` also accepts one bare choice."""
    if allow_plain and (is_path(cell) or not isinstance(cell, list | dict)):
        return parse_value({"choices": [cell]})
    return parse_value(cell[0] if isinstance(cell, list) and len(cell) == 1 else cell)


def count_regions(cell: Any) -> int:
    """Return the number of regions in ``cell``."""
    entries = cell if isinstance(cell, list) else [cell]
    return sum(isinstance(entry, dict) and not REGION_KEYS.isdisjoint(entry) for entry in entries)


def is_unread_value(cell: Any) -> bool:
    """Return whether ``cell`` holds regions, one answer per region, or another control's value."""
    entries = cell if isinstance(cell, list) else [cell]
    return (
        count_regions(cell) > 0
        or (len(entries) > 1 and any(map(parse_value, entries)))
        or (len(entries) == 1 and isinstance(entries[0], dict) and has_unread_key(entries[0]))
    )


def has_unread_key(value: dict[str, Any]) -> bool:
    """Return whether the only key of ``value`` is that of a control that is not read."""
    return len(value) == 1 and value.keys() <= UNREAD_KEYS


def has_region_choices(name: str, rows: list[dict[str, Any]]) -> bool:
    """Return whether the column ``name``, which ``rows`` all have, holds one choice per region.

    Such choices are in a list only if there are several, whereas a path is always a list.
    """
    if not any(is_path(row[name]) and len(row[name]) > 1 for row in rows):
        return False
    return any(isinstance(row[name], str) for row in rows) or all(
        is_path(row[name]) and 1 < len(row[name]) <= max(map(count_regions, row.values()))
        for row in rows
    )
