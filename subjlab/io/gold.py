"""Collect the known truth from a file, a table, a column or a rater, and encode it as scores."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.codebook import QuestionSpec
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.questions import (
    BinaryQuestion,
    MultilabelQuestion,
    NominalQuestion,
    OrderedQuestion,
    Question,
    split_label_sets,
)
from subjlab.core.scale_words import fold_text, is_negative_answer, list_spellings
from subjlab.core.text import format_count, format_name_list
from subjlab.io.cells import Cells, normalize_category_names
from subjlab.io.features import FeatureTable, read_feature_table
from subjlab.io.formats import Source
from subjlab.io.options import ReadLog, ReadOptions, fold_case, format_option
from subjlab.io.ratings import Ratings, build_wide_ratings

# With this many truths, none above 1, a longer scale from 0 is not the scale that they use.
MIN_PRESENCE_TRUTH_COUNT = 10


def extract_gold(
    gold: Source | None, parts: list[Ratings], features: FeatureTable | None, options: ReadOptions
) -> list[Ratings]:
    """Return the gold that the user named, and remove it from ``parts`` and ``features``."""
    if gold is None:
        return []
    if isinstance(gold, str) and not Path(gold).is_file():
        extracted = extract_gold_column(gold, parts, features) or extract_gold_rater(gold, parts)
        if not extracted:
            raise InputError(f"{format_option('gold', gold)} is not a file, a column or a rater.")
        return extracted
    gold_options = ReadOptions(item=options.item, encoding=options.encoding, log=ReadLog())
    table = read_feature_table(gold, gold_options, frame_name="gold")
    if not table.feature_columns:
        raise InputError(f"{table.table.name} has no column of truths. Add one for each question.")
    return [build_gold(table, table.feature_columns)]


def build_gold(table: FeatureTable, columns: list[Hashable]) -> Ratings:
    """Return the ``columns`` of a table with a row for each item as gold."""
    return replace(build_wide_ratings(table.table, table.item_ids, None, columns), is_gold=True)


def extract_gold_column(
    name: str, parts: list[Ratings], features: FeatureTable | None
) -> list[Ratings]:
    """Move the column ``name`` out of the questions and the features."""
    extracted = []
    tables = [] if features is None else [features]
    for part in parts:
        tables.append(FeatureTable(part.table, part.table_item_ids, part.feature_columns, []))
        for key in [key for key in part.answers if fold_case(key) == fold_case(name)]:
            answers = {key: part.answers.pop(key)}
            extracted.append(replace(part, answers=answers, rater_ids=None, is_gold=True))
    for table in tables:
        for key in [key for key in table.feature_columns if fold_case(key) == fold_case(name)]:
            table.feature_columns.remove(key)
            extracted.append(build_gold(table, [key]))
    return extracted


def extract_gold_rater(name: str, parts: list[Ratings]) -> list[Ratings]:
    """Move the answers of the rater ``name`` out of the ratings."""
    extracted = []
    for part in parts:
        rater_ids = pd.Series([] if part.rater_ids is None else part.rater_ids.unique())
        is_gold = (rater_ids.map(fold_case) == fold_case(name)).to_numpy()
        if is_gold.any():
            copy = replace(part)
            copy.drop_raters(rater_ids[~is_gold].tolist())
            extracted.append(replace(copy, rater_ids=None, is_gold=True))
            part.drop_raters(rater_ids[is_gold].tolist())
    return extracted


def match_gold_columns(part: Ratings, questions: Sequence[Question]) -> dict[Hashable, int]:
    """Return the index of the question that each gold column is the truth of.

    A column has its question's name, or contains it. A lone column belongs to a lone question.
    """
    names = [fold_text(question.name) for question in questions]
    matches = {key: names.index(fold_text(key)) for key in part.answers if fold_text(key) in names}
    if not matches and len(part.answers) == len(names) == 1:
        return dict.fromkeys(part.answers, 0)
    for key in part.answers.keys() - matches.keys():
        contained = [
            index
            for index, name in enumerate(names)
            if name in fold_text(key).replace("_", " ").split()
        ]
        if len(contained) == 1 and contained[0] not in matches.values():
            matches[key] = contained[0]
    return matches


def extend_question(question: Question, text: pd.Series) -> Question:
    """Return a named question with the true answers that no rater gave, if it has any of them."""
    if not isinstance(question, NominalQuestion | MultilabelQuestion):
        return question
    is_unknown = np.isnan(question.encode_answers(text)[:, 0])
    if isinstance(question, NominalQuestion):
        # If no truth is an answer, the gold is probably coded differently.
        is_miscoded = is_unknown.all() and len(question.answers) > 1
        new_answers = () if is_miscoded else list_spellings(text[is_unknown])
        return replace(question, answers=(*question.answers, *new_answers))
    known = set(map(fold_text, question.labels))
    labels = list_spellings(split_label_sets(text[is_unknown], question.separator))
    new_labels = [label for label in labels if fold_text(label) not in known]
    return replace(question, labels=(*question.labels, *new_labels))


def encode_presence(text: pd.Series) -> Array:
    """Return 1 for present and 0 for absent if ``text`` has two such values, and otherwise NaN."""
    folded = text.map(fold_text)
    is_absent = folded.map(is_negative_answer).to_numpy(bool)
    if folded.nunique() > 2 or folded[is_absent].nunique() != 1:
        return np.full(len(text), np.nan)
    return np.where(is_absent, 0.0, 1.0)


def encode_truths(question: Question, cells: Cells, text: pd.Series) -> Array:
    """Return the (rows, variables) scores of the non-blank ``text`` of ``cells``.

    A score may lie between the levels. A yes-or-no truth of an ordered question is infinite.
    """
    scores = question.encode_answers(text)
    if isinstance(question, BinaryQuestion) and np.isnan(scores).any():
        return question.low + (question.high - question.low) * encode_presence(text)[:, None]
    if not isinstance(question, OrderedQuestion):
        return scores
    numbers = cells.numbers[cells.text.notna().to_numpy()]
    is_zero_or_one = np.isin(numbers, (0, 1)).all() and question.high > 1
    is_presence = is_zero_or_one and (question.low > 0 or len(text) >= MIN_PRESENCE_TRUTH_COUNT)
    if is_presence or (np.isnan(scores).all() and np.isnan(numbers).all()):
        presence = encode_presence(text)
        if not np.isnan(presence).any():
            return np.where(presence, np.inf, -np.inf)[:, None]
    # A truth can lie beyond the scores that anyone gave, but not as far as a missing-value code.
    span = question.high - question.low
    is_in_range = (numbers > question.low - span) & (numbers < question.high + span)
    return np.where(np.isnan(scores[:, 0]) & is_in_range, numbers, scores[:, 0])[:, None]


def read_truth_text(cells: Cells, question: Question) -> tuple[Cells, pd.Series]:
    """Return ``cells`` without the question's missing values, and their text where not blank."""
    levels = question.answers if isinstance(question, NominalQuestion) else ()
    spec = cells.table.specs.get(cells.raw.name)
    cells = cells.apply_spec(QuestionSpec(levels=levels, missing_values=question.missing_values))
    text = normalize_category_names(cells.text.dropna())
    if isinstance(question, MultilabelQuestion) and spec and spec.separator:
        text = text.str.replace(spec.separator, question.separator, regex=False)
    return cells, text


def encode_gold(
    parts: Sequence[Ratings], questions: Sequence[Question], options: ReadOptions
) -> tuple[list[Question], list[pd.DataFrame]]:
    """Return the questions with any new true answers, and each one's scores indexed by item."""
    questions, columns = list(questions), []
    for part in parts:
        matches = match_gold_columns(part, questions)
        unmatched = [key for key in part.answers if key not in matches]
        if (
            not matches
            and not options.questions
            and any(len(rows) for _, rows in part.answers.values())
        ):
            raise InputError(
                f"{part.table.name}: the gold in {format_name_list(unmatched)} names no question. "
                f"Name each column after one of {format_name_list(q.name for q in questions)}."
            )
        options.log.add_exclusion(part.table.name, unmatched, "gold of no question")
        for key, index in matches.items():
            cells, rows = part.answers[key]
            cells, text = read_truth_text(cells, questions[index])
            spec = options.get_spec(questions[index].name)
            if len(text) and not (spec and spec.levels):
                questions[index] = extend_question(questions[index], text)
            item_ids = part.item_ids.iloc[rows[cells.text.notna().to_numpy()]]
            columns.append((index, cells, text, item_ids))
    frames = [pd.DataFrame() for _ in questions]
    for index, cells, text, item_ids in columns:
        question = questions[index]
        scores = encode_truths(question, cells, text)
        if np.isnan(scores).any():
            template = (
                f"the gold {{}} is not an answer to {question.name}: {question.describe_scale()}."
            )
            raise cells.table.make_cell_error(text, np.isnan(scores[:, 0]), template)
        frame = pd.DataFrame(scores, pd.Index(item_ids))
        frames[index] = pd.concat([frames[index], frame]) if len(frames[index]) else frame
    return questions, frames


def join_gold(frames: Sequence[pd.DataFrame], panel: Panel, options: ReadOptions) -> Array:
    """Return ``Panel.gold``, and log the truths that conflict or belong to no item."""
    columns, unknown_items, conflicting_items = [], set(), set()
    for question, frame in zip(panel.questions, frames, strict=True):
        by_item = (
            frame.reindex(columns=range(len(question.variables))).astype(float).groupby(level=0)
        )
        lowest = by_item.min()
        is_conflict = (lowest != by_item.max()).any(axis=1)
        conflicting_items.update(lowest.index[is_conflict])
        unknown_items.update(lowest.index[~lowest.index.isin(panel.items)])
        columns.append(lowest[~is_conflict].reindex(panel.items).to_numpy(float))
    gold = np.hstack(columns)
    item_count = np.count_nonzero(~np.isnan(gold).all(axis=1))
    if unknown_items and not item_count:
        raise InputError(
            f"The gold and the ratings have no item in common: the gold has "
            f"{format_name_list(sorted(unknown_items), 3)}, and the ratings "
            f"{format_name_list(panel.items, 3)}."
        )
    options.log.add_exclusion("Gold", sorted(unknown_items), "no other file has these items")
    options.log.add_exclusion("Gold", sorted(conflicting_items), "items with two different truths")
    if item_count:
        meaning = ", as present or absent" if np.isinf(gold).any() else ""
        options.log.add_note(f"The truth of {format_count(item_count, 'item')} is known{meaning}.")
    return gold
