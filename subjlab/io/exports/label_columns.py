"""Match a table's yes/no columns, such as ``tags: cat``, to the multilabel question ``tags``.

The rating sheets of release 0.1.0 have one such column per label.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.questions import EMPTY_LABEL_SET, QuestionType, split_label_sets
from subjlab.core.scale_words import fold_text
from subjlab.io.cells import Cells
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.question_types import TICK_SCORES
from subjlab.io.ratings import Ratings, format_table_names

# Between question and label: in a sheet of release 0.1.0, and in the name of a state.
NAME_SEPARATORS = (": ", "=")
BINARY_SPEC = QuestionSpec(type=QuestionType.BINARY, range=(0, 1))


def merge_label_columns(parts: list[Ratings], options: ReadOptions | None = None) -> list[Ratings]:
    """Return ``parts`` with yes/no columns counted as answers to their multilabel question.

    A multilabel cell cannot leave one label unanswered. If a row answers only some labels, each
    label becomes a binary question in every part, with the name of its state: ``tags=cat``.
    """
    options = options or ReadOptions()
    specs = {
        name: spec
        for part in parts
        for name, spec in part.table.specs.items()
        if spec.type == QuestionType.MULTILABEL and name in part.answers
    }
    for question, spec in specs.items():
        parts = merge_question(parts, question, spec, options)
    return parts


def merge_question(
    parts: list[Ratings], question: Hashable, spec: QuestionSpec, options: ReadOptions
) -> list[Ratings]:
    prefixes = [f"{question}{separator}" for separator in NAME_SEPARATORS]
    label_columns = {
        part: {
            name: str(name).removeprefix(prefix)
            for name in part.answers
            for prefix in prefixes
            if str(name).startswith(prefix)
        }
        for part in parts
        if question not in part.answers
    }
    if not any(label_columns.values()):
        return parts
    label_sets = {
        part: read_label_sets(part, question, part.table.specs.get(question, spec))
        for part in parts
        if question in part.answers
    }
    known_labels = {label for frame in label_sets.values() for label in frame.columns}
    ticks = {}
    for part, columns in label_columns.items():
        # Outside a sheet, a column such as "tags: comment" is a question of its own.
        label_columns[part] = {
            name: label
            for name, label in columns.items()
            if part.is_suggested or label in known_labels
        }
        if label_columns[part]:
            ticks[part] = pd.DataFrame(
                {
                    label: read_ticks(part, name, options)
                    for name, label in label_columns[part].items()
                }
            )
    labels = sorted(known_labels.union(*(frame.columns for frame in ticks.values())))
    ticks = {part: frame.reindex(columns=labels) for part, frame in ticks.items()}
    separator = spec.separator or ""
    is_complete = not any(separator in label for label in labels) and all(
        frame.count(axis=1).isin([0, len(labels)]).all() for frame in ticks.values()
    )
    if not is_complete and options.is_selected(question):
        raise InputError(
            f"{format_table_names(list(ticks))}: some rows answer only some labels of {question}. "
            f"Enter yes or no for every label, or omit {format_option('questions', question)}."
        )

    replacements = {}
    for part, frame in ticks.items():
        text = f"the yes/no columns of {question} count for its labels"
        if is_complete:
            joined = [
                None if np.isnan(row[0]) else separator.join(frame.columns[row == 1])
                for row in frame.to_numpy()
            ]
            column = pd.Series(joined, dtype="str").replace("", EMPTY_LABEL_SET)
            answers = pd.DataFrame({question: column})
        else:
            text += "; some are unanswered, so each label is a question of its own"
            answers = frame.add_prefix(f"{question}=")
        options.log.add_note(f"{text}.", source=part.table.name)
        new_spec = spec if is_complete else BINARY_SPEC
        replacements[part] = replace_answers(part, list(label_columns[part]), answers, new_spec)
    if not is_complete:
        for part, frame in label_sets.items():
            answers = frame.reindex(columns=labels, fill_value=0.0).add_prefix(f"{question}=")
            answers = answers.reindex(range(len(part.item_ids)))
            replacements[part] = replace_answers(part, [question], answers, BINARY_SPEC)
    return [replacements.get(part, part) for part in parts]


def read_label_sets(part: Ratings, question: Hashable, spec: QuestionSpec) -> pd.DataFrame:
    """Return 1 or 0 for each label, indexed by the rating rows that answer ``question``."""
    cells, rating_rows = part.answers[question]
    text = cells.text.set_axis(rating_rows).dropna()
    labels = split_label_sets(text, spec.separator or "")
    ticks = pd.get_dummies(labels, dtype=float).groupby(level=0).max()
    return ticks.reindex(text.index, fill_value=0.0)


def read_ticks(part: Ratings, name: Hashable, options: ReadOptions) -> pd.Series:
    """Return the column ``name`` as 1, 0 or NaN for every rating row."""
    cells, rating_rows = part.answers[name]
    cells = cells.apply_spec(QuestionSpec(missing_values=options.missing_values))
    scores = cells.text.map(lambda cell: TICK_SCORES.get(fold_text(cell)), na_action="ignore")
    is_invalid = cells.text.notna() & scores.isna()
    if is_invalid.any():
        template = "{} is neither yes nor no. Correct or clear the cell."
        raise cells.table.make_cell_error(cells.text, is_invalid, template)
    return scores.astype(float).set_axis(rating_rows).reindex(range(len(part.item_ids)))


def replace_answers(
    part: Ratings, old_names: list[Hashable], columns: pd.DataFrame, spec: QuestionSpec
) -> Ratings:
    """Return ``part`` with ``columns``, indexed by rating row, in place of ``old_names``."""
    table = replace(part.table, specs=part.table.specs | dict.fromkeys(columns.columns, spec))
    answers = {name: entry for name, entry in part.answers.items() if name not in old_names}
    for name, column in columns.items():
        answers[name] = Cells(table, column.set_axis(part.item_ids.index)), np.arange(len(column))
    return replace(part, table=table, answers=answers)
