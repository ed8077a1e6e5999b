"""Unify and validate item and rater ids across tables."""

from collections.abc import Sequence

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.core.scale_words import fold_text
from subjlab.core.text import format_name_list
from subjlab.io.cells import convert_to_text, unify_id_dtypes
from subjlab.io.columns import make_missing_item_error
from subjlab.io.features import EXAMPLE_ID_COUNT, FeatureTable
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.ratings import Ratings, format_table_names


def unify_item_ids(holders: Sequence[FeatureTable | Ratings]) -> None:
    """Cast the ``item_ids`` of all ``holders`` to one dtype, in place."""
    id_columns = unify_id_dtypes([holder.item_ids for holder in holders])
    for holder, item_ids in zip(holders, id_columns, strict=True):
        holder.item_ids = item_ids


def fold_ids(ids: pd.Series) -> pd.Series:
    """Return text ``ids`` without differences of case, spacing, Unicode form or a final ``.0``."""
    is_ascii = ids.str.isascii()
    ids = ids.mask(~is_ascii, ids[~is_ascii].str.normalize("NFC"))
    ids = ids.str.lower().str.replace("[\\s\xa0]+", " ", regex=True)
    return ids.str.replace(r"^([0-9]+)\.0+$", r"\1", regex=True)


def find_id_merges(ids: pd.Series, contexts: pd.Series) -> dict[str, str]:
    """Map each variant of an id to its most frequent spelling, unless one context has both."""
    distinct = pd.Series(ids.unique())
    keys = fold_ids(distinct).set_axis(distinct)
    keys = keys[keys.duplicated(keep=False)]
    if keys.empty:
        return {}
    uses = pd.DataFrame({"id": ids, "context": contexts})[ids.isin(keys.index)]
    uses["key"] = uses["id"].map(keys)
    has_both = uses.groupby(["key", "context"])["id"].transform("nunique") > 1
    uses = uses[~uses["key"].isin(uses["key"][has_both])]
    counts = uses.groupby(["key", "id"]).size().sort_values(ascending=False, kind="stable")
    spellings = counts.reset_index()
    spellings["main"] = spellings.groupby("key")["id"].transform("first")
    variants = spellings[spellings["id"] != spellings["main"]]
    return dict(zip(variants["id"], variants["main"], strict=True))


def merge_id_variants(
    parts: Sequence[Ratings], feature_tables: Sequence[FeatureTable], options: ReadOptions
) -> None:
    """Give one spelling to ids that differ only in form, in place, and log them.

    Two items stay apart if one rater or one features table has both, and two raters if they share
    an item.
    """
    id_columns = [part.item_ids for part in parts] + [table.item_ids for table in feature_tables]
    id_columns += [part.rater_ids for part in parts if part.rater_ids is not None]
    if all(column.dtype.kind in "iu" for column in id_columns):
        return
    raters = [
        pd.Series(
            [] if part.rater_ids is None else convert_to_text(part.rater_ids), dtype="str"
        ).reindex(range(len(part.item_ids)))
        for part in parts
    ]
    rater_ids = pd.concat(raters, ignore_index=True)
    holders: list[Ratings | FeatureTable] = [*parts]
    holders += [table for table in feature_tables if table.feature_columns]
    item_ids = pd.concat([holder.item_ids for holder in holders], ignore_index=True)
    item_merges = {}
    if item_ids.dtype == "str":
        # The rows of a features table have no rater, and share the context "".
        item_merges = find_id_merges(item_ids, rater_ids.reindex(item_ids.index).fillna(""))
    if item_merges:
        item_ids = item_ids.map(item_merges).fillna(item_ids)
        holders[len(parts) :] = feature_tables
        for holder in holders:
            holder.item_ids = holder.item_ids.map(item_merges).fillna(holder.item_ids)
    rater_ids = rater_ids.dropna()
    rater_merges = find_id_merges(rater_ids, item_ids[rater_ids.index])
    for part, ids in zip(parts, raters, strict=True) if rater_merges else ():
        if part.rater_ids is not None:
            part.rater_ids = ids.dropna().replace(rater_merges)
        part.declared_raters = [rater_merges.get(str(name), name) for name in part.declared_raters]
    for role, merges in (("items", item_merges), ("raters", rater_merges)):
        if merges:
            pairs = format_name_list(f"{variant} as {main}" for variant, main in merges.items())
            options.log.add_note(f"These {role} differ only in spelling, so it read {pairs}.")


def exclude_raters_by_name(parts: Sequence[Ratings], options: ReadOptions) -> None:
    """Remove the ratings of ``options.exclude_raters``, who must all exist."""
    if not options.exclude_raters:
        return
    rater_ids = {
        rater_id: None
        for part in parts
        if part.rater_ids is not None
        for rater_id in [*part.rater_ids.unique(), *part.declared_raters]
    }
    excluded = []
    for name in options.exclude_raters:
        matches = [rater_id for rater_id in rater_ids if str(rater_id) == str(name)]
        matches = matches or [rater for rater in rater_ids if fold_text(rater) == fold_text(name)]
        if not matches:
            raise InputError(
                f"No file has the rater given as {format_option('exclude_raters', name)}. "
                f"The raters are {format_name_list(rater_ids)}."
            )
        excluded += matches
    if len(set(excluded)) == len(rater_ids):
        raise InputError("exclude_raters (--exclude-raters) names every rater. Keep at least one.")
    options.log.add_exclusion("Raters", options.exclude_raters, "exclude_raters")
    for part in parts:
        part.drop_raters(excluded)


def check_ids(parts: list[Ratings], features: FeatureTable | None) -> None:
    """Raise ``InputError`` if the tables' ids cannot refer to the same items and raters."""
    has_feature_rows = features is not None and len(features.item_ids) > 0
    if not has_feature_rows and all(part.item_ids.empty for part in parts):
        raise InputError(
            f"{format_table_names(parts)} has no rows below the header. Add the ratings."
        )
    original_parts = [part for part in parts if not part.is_suggested]
    # Generated row numbers, which have no column name, can be joined with suggested sheets only.
    numbered_parts = [part for part in parts if part.table_item_ids.name is None]
    if numbered_parts and (features is not None or len(original_parts) > 1):
        raise make_missing_item_error(numbered_parts[0].table)

    known_id_columns = [part.item_ids for part in original_parts]
    if features is not None:
        known_id_columns.append(features.item_ids)
    for part in parts:
        if part.is_suggested and known_id_columns:
            check_suggested_items(part, pd.concat(known_id_columns))
            check_suggested_raters(part, original_parts)
    if features is not None:
        check_items_overlap(parts, features)


def check_suggested_items(sheet: Ratings, known_item_ids: pd.Series) -> None:
    """Raise ``InputError`` if a suggested ``sheet`` has an item that no other table has."""
    is_unknown = ~sheet.item_ids.isin(known_item_ids)
    if is_unknown.any():
        template = (
            "no other file has the item {}. A spreadsheet may have changed it, as Excel turns "
            "007 into 7: restore the id, with the column formatted as text. If this is not a "
            f"suggested sheet, pass {format_option('ignore', 'reason')}."
        )
        raise sheet.table.make_cell_error(sheet.item_ids, is_unknown, template)


def check_suggested_raters(sheet: Ratings, original_parts: list[Ratings]) -> None:
    """Raise ``InputError`` if a new rater in ``sheet`` is a known id without its leading zeros."""
    if sheet.rater_ids is None:
        return
    known_ids = {
        str(rater_id)
        for part in original_parts
        if part.rater_ids is not None
        for rater_id in part.rater_ids.unique()
    }
    stripped_ids = {rater_id.lstrip("0") or "0" for rater_id in known_ids if rater_id.isdigit()}
    table_rows = sheet.item_ids.index[sheet.rater_ids.index]
    rater_ids = convert_to_text(sheet.rater_ids).set_axis(table_rows)
    is_stripped = rater_ids.isin(stripped_ids - known_ids)
    if is_stripped.any():
        template = (
            "the rater {} has lost its leading zeros, as Excel turns 007 into 7. "
            "Restore the id, with the column formatted as text."
        )
        raise sheet.table.make_cell_error(rater_ids, is_stripped, template)


def check_items_overlap(parts: list[Ratings], features: FeatureTable) -> None:
    """Raise ``InputError`` if ``parts`` has items and none of them is in ``features``."""
    item_ids = pd.concat([part.item_ids for part in parts])
    if len(item_ids) and pd.Index(item_ids).intersection(features.item_ids).empty:
        rating_examples = format_name_list(item_ids.unique(), EXAMPLE_ID_COUNT)
        feature_examples = format_name_list(features.item_ids, EXAMPLE_ID_COUNT) or "none"
        raise InputError(
            f"{format_table_names(parts)} and {features.table.name} have no item in common: the "
            f"ratings have {rating_examples}, and the features {feature_examples}. Use identical "
            f"ids (Excel turns 007 into 7), or select their column with {format_option('item')}."
        )
