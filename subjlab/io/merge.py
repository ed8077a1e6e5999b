"""Merge the ratings of several tables into one DataFrame of scores."""

from collections.abc import Hashable, Sequence
from itertools import chain, count

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError
from subjlab.core.questions import Question
from subjlab.core.text import format_count, sort_naturally
from subjlab.io.answer_checks import (
    check_declared_scale,
    check_no_missing_codes,
    check_suggested_scores,
    log_answer_notes,
    log_class_code_hint,
    log_similar_names,
)
from subjlab.io.cells import convert_to_text, detect_ambiguous_separators, unify_id_dtypes
from subjlab.io.options import ReadOptions
from subjlab.io.question_types import (
    AnswerChunk,
    ParsedQuestion,
    is_date_or_free_text,
    parse_question,
)
from subjlab.io.ratings import Ratings, format_table_names
from subjlab.io.tables import check_size

ANONYMOUS_RATER_PREFIX = "reading "


def join_ratings(
    parts: Sequence[Ratings], options: ReadOptions
) -> tuple[pd.DataFrame, list[Question]]:
    """Return the answers by (item, rater), and each column's question."""
    row_offsets = np.cumsum([0, *(len(part.item_ids) for part in parts)])
    item_ids = pd.concat([part.item_ids for part in parts], ignore_index=True)
    parsed_questions = parse_questions(parts, row_offsets, item_ids, options)
    questions = [parsed.question for parsed in parsed_questions]
    scores = join_answers(parsed_questions, item_ids.index)
    is_rated = scores.notna().any(axis=1).to_numpy()
    is_suggested = np.repeat([part.is_suggested for part in parts], np.diff(row_offsets))
    # Blank rows of suggested sheets are dropped, unless there is no other table.
    is_kept = is_rated | ~is_suggested | is_suggested.all()

    rater_ids, declared_raters = join_rater_ids(parts, row_offsets)
    rater_ids = rater_ids[is_kept[rater_ids.index]]
    check_size(format_table_names(parts), rater_ids.nunique(), "raters")
    has_rater = np.bincount(rater_ids.index.to_numpy(int), minlength=len(item_ids)) > 0
    unattributed_rows = np.flatnonzero(is_rated & ~has_rater)
    if unattributed_rows.size:
        if not options.anonymous:
            raise make_blank_rater_error(parts, row_offsets, int(unattributed_rows[0]))
        rater_ids = assign_anonymous_raters(item_ids, rater_ids, unattributed_rows, is_rated)
    if rater_ids.empty:
        rater_ids = pd.Series(declared_raters.tolist()[:1] or ["rater"])
    # A row without scores only declares an item or a rater, so the other id is arbitrary.
    rater_ids = rater_ids.reindex(item_ids.index, fill_value=rater_ids.iloc[0])
    ratings = scores.set_axis(pd.MultiIndex.from_arrays([item_ids, rater_ids]))

    if retest_count := count_retests(ratings):
        options.log.add_note(
            f"{format_count(retest_count, 'retest')} (the same rater and item again); "
            "every score is kept."
        )
    log_similar_names("raters", pd.Series(rater_ids.unique()), options)
    if declared_raters.empty:
        return ratings[is_kept], questions
    declared_index = pd.MultiIndex.from_product(
        [item_ids[:1], declared_raters.astype(rater_ids.dtype)]
    )
    return pd.concat([ratings[is_kept], scores.iloc[:0].reindex(declared_index)]), questions


def count_retests(ratings: pd.DataFrame) -> int:
    """Return the number of further times that a rater answered a question about an item."""
    keys = np.ravel_multi_index(ratings.index.codes, ratings.index.levshape)
    # Sorting is several times faster than hashing.
    ordered = np.sort(keys)
    is_repeated = pd.Index(keys).isin(ordered[1:][np.diff(ordered) == 0])
    answer_counts = ratings[is_repeated].notna().groupby(keys[is_repeated]).sum()
    return int((answer_counts.max(axis=1) - 1).clip(lower=0).sum())


def join_rater_ids(parts: Sequence[Ratings], row_offsets: Array) -> tuple[pd.Series, pd.Series]:
    """Return the rater ids indexed by merged rating row, and the declared raters, in one dtype."""
    id_columns = []
    for part, offset in zip(parts, row_offsets[:-1], strict=True):
        if part.rater_ids is None:
            id_columns.append(pd.Series([]))
        else:
            id_columns.append(part.rater_ids.set_axis(part.rater_ids.index + offset))
    declared_raters = pd.Series([rater for part in parts for rater in part.declared_raters])
    *id_columns, declared_raters = unify_id_dtypes([*id_columns, declared_raters])
    return pd.concat(id_columns), declared_raters


def make_blank_rater_error(
    parts: Sequence[Ratings], row_offsets: Array, rating_row: int
) -> InputError:
    """Return the error for a merged rating row that has scores but no rater."""
    part_index = int(np.searchsorted(row_offsets, rating_row, side="right")) - 1
    part = parts[part_index]
    # The empty name omits the column from the error's location.
    item_cell = part.item_ids.rename("").iloc[[rating_row - row_offsets[part_index]]]
    template = (
        "the rater of item {} is blank. Enter the rater's id or, if the raters are unknown, "
        "pass anonymous=True (--anonymous)."
    )
    return part.table.make_cell_error(item_cell, slice(None), template)


def assign_anonymous_raters(
    item_ids: pd.Series, rater_ids: pd.Series, rating_rows: Array, is_rated: Array
) -> pd.Series:
    """Extend ``rater_ids`` to ``rating_rows``, each with the first id that has not rated its item.

    Existing ids are tried in natural order, then new ids that continue their numbering.
    """
    existing_ids = sort_naturally(pd.Index(rater_ids))
    has_integer_ids = rater_ids.dtype.kind in "iu" and len(existing_ids) > 0
    prefix = ANONYMOUS_RATER_PREFIX
    if not has_integer_ids:
        rater_ids = convert_to_text(rater_ids)
        existing_ids = pd.Index(convert_to_text(pd.Series(existing_ids)))
        if len(existing_ids):
            prefix = existing_ids[-1].rstrip("0123456789")
        if prefix in existing_ids:  # The ids are names without a common numbered prefix.
            prefix = ANONYMOUS_RATER_PREFIX
    generated_ids = (
        number if has_integer_ids else f"{prefix}{number}"
        for number in count(len(existing_ids) + 1)
    )
    new_ids = (rater_id for rater_id in generated_ids if rater_id not in existing_ids)

    rated_row_raters = rater_ids[is_rated[rater_ids.index]]
    pending_items = item_ids.iloc[rating_rows]
    assignments = [rater_ids]
    for rater_id in chain(existing_ids, new_ids):
        rated_items = item_ids[rated_row_raters.index[rated_row_raters == rater_id]]
        assigned_items = pending_items[~pending_items.isin(rated_items)].drop_duplicates()
        assignments.append(pd.Series(rater_id, assigned_items.index, dtype=rater_ids.dtype))
        pending_items = pending_items.drop(assigned_items.index)
        if pending_items.empty:
            break
    return pd.concat(assignments)


def collect_answer_chunks(
    parts: Sequence[Ratings], row_offsets: Array, options: ReadOptions
) -> tuple[dict[str, Hashable], dict[str, list[AnswerChunk]]]:
    """Return each question's first name and its chunks, both keyed by that name as a string.

    Names match across tables regardless of case, unless one table has both spellings.
    """
    names: dict[str, Hashable] = {}
    chunks: dict[str, list[AnswerChunk]] = {}
    for part, offset in zip(parts, row_offsets[:-1], strict=True):
        ambiguous_separators = detect_ambiguous_separators(part.table)
        part_keys = set(map(str, part.answers))
        unmatched_keys = {key.lower(): key for key in names if key not in part_keys}
        for name, (cells, rating_rows) in part.answers.items():
            if part.is_gold or not options.is_question(name):
                continue
            key = str(name)
            if key not in names:
                key = unmatched_keys.pop(key.lower(), key)
            names.setdefault(key, name)
            chunk = AnswerChunk(
                cells,
                rating_rows + offset,
                ambiguous_separators,
                part.is_suggested,
                bool(part.feature_columns),
            )
            chunks.setdefault(key, []).append(chunk)
    return names, chunks


def parse_questions(
    parts: Sequence[Ratings], row_offsets: Array, item_ids: pd.Series, options: ReadOptions
) -> list[ParsedQuestion]:
    """Return the validated questions in natural order, each with one type across all tables."""
    names, chunks = collect_answer_chunks(parts, row_offsets, options)
    table_names = format_table_names(parts)
    check_size(table_names, len(names), "states")
    check_size(table_names, len(item_ids), "rows of ratings")
    check_size(table_names, len(names) * len(item_ids), "cells of ratings, counting blanks")
    parsed_questions = []
    state_count = score_count = 0
    text_names: dict[str, list[Hashable]] = {}
    for key in sort_naturally(pd.Index(list(names), dtype="str")):
        name = names[key]
        first_table_name = chunks[key][0].cells.table.name
        parsed = parse_question(name, chunks[key], item_ids, options)
        if (
            len(names) > 1
            and not options.is_selected(name)
            and is_date_or_free_text(parsed, item_ids)
        ):
            text_names.setdefault(first_table_name, []).append(name)
            continue
        state_count += len(parsed.question.states)
        check_size(f"{first_table_name}, column {name!r}", state_count, "states")
        score_count += max(len(item_ids), len(parsed.answers) * len(parsed.question.states))
        check_size(table_names, score_count, "scores, counting each named answer")
        parsed_questions.append(parsed)
    for table_name, excluded in text_names.items():
        options.log.add_exclusion(table_name, excluded, "dates or free text, not answers")
    if not parsed_questions:
        raise InputError(f"{table_names}: no column of ratings. Add one for each question.")
    check_suggested_scores(parsed_questions, options)
    check_no_missing_codes(parsed_questions, item_ids)
    for parsed in parsed_questions:
        check_declared_scale(parsed)
    question_names = pd.Series([parsed.question.name for parsed in parsed_questions])
    log_similar_names("questions", question_names, options)
    log_answer_notes(parsed_questions, item_ids, options)
    log_class_code_hint(parsed_questions, options)
    return parsed_questions


def join_answers(parsed_questions: Sequence[ParsedQuestion], rows: pd.Index) -> pd.DataFrame:
    """Return one column of answers per question, with 0 for each box that was left unticked.

    A row without any answer is unrated, unless ticks are all there is and it is not in a sheet.
    """
    answers = pd.DataFrame(
        {parsed.question.name: parsed.answers.reindex(rows) for parsed in parsed_questions}
    )
    has_answer = answers.notna().any(axis=1).to_numpy()
    tick_questions = [parsed for parsed in parsed_questions if parsed.spec.blank_is_absent]
    for parsed in tick_questions:
        for chunk in parsed.chunks:
            is_seen = has_answer[chunk.rating_rows] | (
                len(tick_questions) == len(parsed_questions) and not chunk.is_suggested
            )
            is_blank = chunk.cells.raw.isna().to_numpy()
            answers.loc[chunk.rating_rows[is_seen & is_blank], parsed.question.name] = 0
    return answers
