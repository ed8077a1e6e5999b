"""Sentences that describe a panel."""

from collections.abc import Hashable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from subjlab.core.text import format_count, format_name_list

if TYPE_CHECKING:
    from subjlab.core.panel import Panel

# Lists every question of an ordinary study in its description. The codebook has them all.
MAX_DESCRIBED_NAMES = MAX_DESCRIBED_SCALES = 20


def describe_panel(panel: Panel) -> list[str]:
    """Return the counts, the scales, the features and the reader's notes."""
    raters = format_count(len(panel.raters), "anonymous reading" if panel.anonymous else "rater")
    ratings = format_count(panel.rating_count, "rating")
    counts = (
        f"{format_count(panel.rated.sum(), 'rated item')} and {(~panel.rated).sum():,} unrated; "
        f"{raters} ({format_name_list(panel.raters)}); {ratings}."
    )
    return [counts, *describe_questions(panel), *describe_features(panel), *panel.notes]


def describe_questions(panel: Panel) -> Iterator[str]:
    names_by_scale: dict[tuple[str, str], list[Hashable]] = {}
    for question in panel.questions:
        key = question.type.value, question.describe_states()
        names_by_scale.setdefault(key, []).append(question.name)
    entries = list(names_by_scale.items())
    for (question_type, scale), names in entries[:MAX_DESCRIBED_SCALES]:
        verb = "is" if len(names) == 1 else "are"
        yield f"{format_name_list(names, MAX_DESCRIBED_NAMES)} {verb} {question_type}: {scale}."
    if others := [name for _, names in entries[MAX_DESCRIBED_SCALES:] for name in names]:
        yield f"The report's codebook has the scales of {format_name_list(others)}."


def describe_features(panel: Panel) -> Iterator[str]:
    feature_count, group_count = panel.features.shape[1], len(np.unique(panel.groups))
    plain_count = feature_count - sum(column.dimension for column in panel.embedded_columns)
    parts = [format_count(plain_count, "feature")] if plain_count else []
    if panel.embedded_columns:
        parts.append(format_count(len(panel.embedded_columns), "embedded column"))
    features = " and ".join(parts) or "No features"
    is_grouped = group_count < len(panel.items)
    groups = f"{format_count(group_count, 'group')} of items" if is_grouped else "no groups"
    yield f"{features}; {groups}."
    for column in panel.embedded_columns:
        blank_count = panel.features.reindex(columns=column.feature_names[:1]).isna().sum().sum()
        blanks = f"; it is blank for {format_count(blank_count, 'item')}" if blank_count else ""
        yield (
            f"The {column.modality} column {column.name} is embedded in {column.dimension:,} "
            f"dimensions by {column.encoder}{blanks}."
        )
    featureless_count = (panel.rated & ~panel.has_features).sum()
    if feature_count and featureless_count:
        yield (
            f"{format_count(featureless_count, 'rated item')} without features: "
            "counted for agreement and consensus, not for training."
        )
