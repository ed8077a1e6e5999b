"""Natural sorting of ids, and formatting of counts and name lists for messages."""

import re
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

# Digit runs are zero-padded to this width, which holds any 64-bit integer.
PADDED_DIGIT_COUNT = 20
# Keeps a list of names short when one of them is a paragraph of text.
MAX_NAME_LENGTH = 60


def sort_naturally(ids: pd.Index) -> pd.Index:
    """Return the distinct ids in natural order: ``s2`` before ``s10``.

    ``natsort`` is about as fast, but its order differs: it puts ``a1`` before ``a-1``, and leaves
    ``s2`` and ``s02`` in input order. Folds depend on this order, which must not depend on the
    order of the input rows.
    """
    ids = ids.unique()
    if pd.api.types.is_numeric_dtype(ids):
        return ids.sort_values()
    text = pd.Series(ids.astype(str))
    padded = text.str.replace(r"(\d+)", "0" * PADDED_DIGIT_COUNT + r"\1", regex=True)
    padded = padded.str.replace(rf"0*(\d{{{PADDED_DIGIT_COUNT}}})", r"\1", regex=True)
    keys = pd.DataFrame({"padded": padded, "text": text})
    return ids[keys.sort_values(["padded", "text"]).index]


def format_count(number: Any, noun: str) -> str:
    """Return a count with its noun: ``1 rater``, ``1,200 raters``."""
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"


def format_name_list(names: Iterable[Hashable], max_count: int = 5) -> str:
    """Return the first ``max_count`` names, followed by the number of omitted names."""
    names = list(names)
    # Listing one extra name replaces "and 1 more".
    listed = names if len(names) <= max_count + 1 else names[:max_count]
    texts = (re.sub(r"\s+", " ", str(name)) for name in listed)
    text = ", ".join(re.sub(rf"^(.{{{MAX_NAME_LENGTH}}}).+", r"\1…", text) for text in texts)
    omitted_count = len(names) - len(listed)
    return f"{text} and {omitted_count:,} more" if omitted_count else text
