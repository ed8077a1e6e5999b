"""Read the features and groups of items."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from subjlab.core.errors import InputError
from subjlab.core.features import MAX_CATEGORIES
from subjlab.core.text import format_count, format_name_list
from subjlab.io.cells import (
    Cells,
    convert_to_text,
    detect_ambiguous_separators,
    is_date_column,
    is_numeric_column,
    normalize_category_names,
)
from subjlab.io.columns import (
    METADATA_NAMES,
    check_has_header,
    get_header_names,
    make_missing_item_error,
    pop_item_column,
    read_item_ids,
    select_group_columns,
    select_usable_columns,
)
from subjlab.io.formats import Source, read_tables
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.tables import Table, check_size, normalize_column_name

NON_FEATURE_NAMES = METADATA_NAMES | {"label", "reason"}
ID_VALUE_PATTERN = r"[^0-9]{1,20}[0-9][0-9_\-]*"  # Such as P07 or scan-12.
IMAGE_PATH_PATTERN = r".+\.(?:jpe?g|png|gif|bmp|tiff?|webp|avif)"
# Fewer distinct values that match ID_VALUE_PATTERN are read as categories, such as T1 to T4.
MIN_DISTINCT_ID_VALUES = 8
# In a column this short, categories can all be distinct without being ids.
MAX_ALL_DISTINCT_CATEGORIES = 10
# Free text has several words per value and rarely repeats, unlike long category names.
MIN_FREE_TEXT_MEAN_SPACES = 3
FREE_TEXT_DISTINCT_FRACTION = 0.5
# Enough values to show the format of an id in an error message.
EXAMPLE_ID_COUNT = 3


class ColumnType(StrEnum):
    """The content of a candidate feature column. The value is its description in notes."""

    NUMERIC = "numbers"
    CATEGORICAL = "categories"
    METADATA = "labels or record keeping"
    DATETIME = "dates or times"
    FREE_TEXT = "free text"
    IMAGE_PATHS = "image paths"
    UNIQUE_IDS = "a different value for every item"
    REPEATING_IDS = "repeating ids"


@dataclass(eq=False)
class FeatureTable:
    """A table, the item id of each row, and its candidate feature and group columns."""

    table: Table
    item_ids: pd.Series
    feature_columns: list[Hashable]
    group_columns: list[Hashable]


def read_feature_table(
    source: Source,
    options: ReadOptions,
    *,
    require_item_column: bool = True,
    frame_name: str = "features",
) -> FeatureTable:
    """Read ``source`` and assign its columns' roles.

    Of a workbook, read the sheet called ``features``, or else the largest sheet, preferring those
    with a known column name.
    """
    header_names = get_header_names(options)

    def rank_sheet(table: Table) -> tuple[bool, bool, int]:
        has_known_name = not header_names.isdisjoint(
            map(normalize_column_name, table.cells.columns)
        )
        is_features_sheet = normalize_column_name(table.sheet_name) == "features"
        return is_features_sheet, has_known_name, table.cells.size

    tables = read_tables(source, frame_name, header_names, options.encoding)
    table = max(tables, key=rank_sheet)
    if options.item is None:
        check_has_header(table)
    names = select_usable_columns(table, options)
    item_column = pop_item_column(table, names, options, allow_fallback=True)
    if item_column is None and require_item_column:
        raise make_missing_item_error(table)
    check_size(table.name, len(names), "features")
    clauses = ["features", f"items in {item_column or 'column 1'}", *table.remarks]
    options.log.add_note("; ".join(clauses) + ".", source=table.name)
    other_sheet_names = [other.sheet_name for other in tables if other is not table]
    options.log.add_exclusion(table.name, other_sheet_names, "other sheets")
    group_columns = select_group_columns(names, options)
    feature_columns = [name for name in names if name not in group_columns]
    return FeatureTable(table, read_item_ids(table, item_column), feature_columns, group_columns)


def select_group_name(parts: Sequence[FeatureTable], options: ReadOptions) -> Hashable:
    """Return the group column's name or None, and log the other candidates as excluded."""
    candidates = {
        normalize_column_name(name): name for part in parts for name in part.group_columns
    }
    if options.group is not None:
        key = normalize_column_name(options.group)
    elif len(candidates) > 1:
        table_names = format_name_list(part.table.name for part in parts if part.group_columns)
        raise InputError(
            f"{table_names}: each of {format_name_list(candidates.values())} could be the group "
            f"column. Select one with {format_option('group')}."
        )
    else:
        key = next(iter(candidates), "")
    group_name = candidates.pop(key, None)
    options.log.add_exclusion("Ids of people", candidates.values(), "never features or ratings")
    if group_name is None and options.group is not None:
        raise InputError(
            f"{format_option('group', options.group)} is the item column, the rater column or an "
            "ignored column. Pass the column that identifies which person or source each item "
            "came from."
        )
    return group_name


def read_groups(parts: Sequence[FeatureTable], options: ReadOptions) -> pd.Series | None:
    """Return group ids indexed by item id, or None if there is no group column."""
    group_name = select_group_name(parts, options)
    if group_name is None:
        return None
    columns = [
        (part, part.table.cells[name])
        for part in parts
        for name in part.group_columns
        if normalize_column_name(name) == normalize_column_name(group_name)
    ]
    groups = pd.Series([], dtype="str")
    for part, column in columns:
        is_filled = column.notna()
        new_groups = normalize_category_names(convert_to_text(column[is_filled]))
        new_groups = new_groups.set_axis(part.item_ids[is_filled])
        groups = pd.concat([groups, new_groups]) if len(groups) else new_groups
        groups = groups[~groups.index.duplicated()]
        is_conflict = groups.reindex(new_groups.index) != new_groups
        if is_conflict.any():
            template = (
                "{} is a second group for this item. If the column holds the raters, pass "
                f"{format_option('rater', group_name)}; otherwise correct it or pass "
                f"{format_option('ignore', group_name)}."
            )
            raise part.table.make_cell_error(column[is_filled], is_conflict.to_numpy(), template)
    options.log.add_note(
        f"The column {group_name} is the group: its items stay together in a split."
    )
    return groups


def parse_features(part: FeatureTable, options: ReadOptions, *, has_groups: bool) -> pd.DataFrame:
    """Return the features of ``part`` indexed by item id, as floats or category strings."""
    table = part.table
    ambiguous_separators = detect_ambiguous_separators(table)
    check_size(table.name, len(part.feature_columns), "features")
    features = {}
    excluded_columns: dict[ColumnType, list[Hashable]] = {}
    for name in part.feature_columns:
        cells = Cells(table, table.cells[name])
        remedy = (
            f"Or exclude the column with {format_option('ignore', name)}, "
            f"or read it as categories with {format_option('named', name)}."
        )
        if options.is_named(name):
            column_type = ColumnType.CATEGORICAL
        else:
            column_type = infer_column_type(cells, remedy)
        if column_type is ColumnType.NUMERIC:
            features[str(name)] = cells.parse_numbers(part.item_ids, ambiguous_separators)
        elif column_type is ColumnType.CATEGORICAL:
            features[str(name)] = normalize_category_names(cells.text).array
        elif column_type is ColumnType.REPEATING_IDS and not has_groups:
            examples = format_name_list(cells.text.dropna().unique(), EXAMPLE_ID_COUNT)
            raise InputError(
                f"{table.name}, column {name!r}: {examples} look like repeating ids. If items "
                "with the same id come from the same person or source, pass "
                f"{format_option('group', name)}. {remedy}"
            )
        else:
            excluded_columns.setdefault(column_type, []).append(name)
    for column_type, names in excluded_columns.items():
        reason = f"{column_type}, not features"
        if column_type is ColumnType.FREE_TEXT:
            reason = f"{column_type}; to learn from it, pass {format_option('text', names[0])}"
        elif column_type is ColumnType.IMAGE_PATHS:
            reason = f"{column_type}; to learn from them, pass {format_option('image', names[0])}"
        options.log.add_exclusion(table.name, names, reason)
    return drop_duplicate_items(pd.DataFrame(features, index=pd.Index(part.item_ids)), part)


def drop_duplicate_items(features: pd.DataFrame, part: FeatureTable) -> pd.DataFrame:
    """Keep each item's first row. Raise ``InputError`` if a later row has different values."""
    if not features.index.has_duplicates:
        return features
    is_repeated_item = features.index.duplicated()
    if features.shape[1]:
        # The integer name cannot collide with a feature name, which is a string.
        is_repeated_row = features.reset_index(names=[0]).duplicated().to_numpy()
        is_conflict = is_repeated_item & ~is_repeated_row
        if is_conflict.any():
            template = "the item {} is listed again with different features. Keep one row for it."
            raise part.table.make_cell_error(part.item_ids, is_conflict, template)
    return features[~is_repeated_item]


def is_id_column_name(name: str) -> bool:
    """Return whether ``name`` ends in an id suffix."""
    if name.isupper() and name.isalpha():  # Such as LIPID or ACID.
        return False
    return name.lower().endswith(("_id", " id", "-id", ".id")) or name.endswith(("Id", "ID"))


def infer_column_type(cells: Cells, remedy: str) -> ColumnType:
    """Infer the type of a candidate feature. ``remedy`` ends the error for mixed content."""
    name = str(cells.raw.name)
    if normalize_column_name(name) in NON_FEATURE_NAMES:
        return ColumnType.METADATA
    has_id_name = is_id_column_name(name)
    if not has_id_name and is_numeric_column([cells], remedy):
        return ColumnType.NUMERIC
    text = cells.text.dropna()
    distinct = pd.Series(text.unique(), dtype="str")
    if is_date_column(distinct):
        return ColumnType.DATETIME
    is_unique = len(distinct) == len(text) > 0
    if is_unique and distinct.str.fullmatch(IMAGE_PATH_PATTERN, case=False).all():
        return ColumnType.IMAGE_PATHS
    has_long_values = distinct.str.count(" ").mean() >= MIN_FREE_TEXT_MEAN_SPACES
    max_category_count = min(FREE_TEXT_DISTINCT_FRACTION * len(text), MAX_CATEGORIES)
    if has_long_values and len(distinct) > max_category_count:
        return ColumnType.FREE_TEXT
    has_id_values = (
        len(distinct) >= MIN_DISTINCT_ID_VALUES and distinct.str.fullmatch(ID_VALUE_PATTERN).all()
    )
    is_id = has_id_name or has_id_values
    if len(distinct) == len(text) and (is_id or len(text) > MAX_ALL_DISTINCT_CATEGORIES):
        return ColumnType.UNIQUE_IDS
    if len(distinct) > 1 and (is_id or len(distinct) > MAX_CATEGORIES):
        return ColumnType.REPEATING_IDS
    return ColumnType.CATEGORICAL


def join_features(frames: Sequence[pd.DataFrame], options: ReadOptions) -> pd.DataFrame | None:
    """Outer-join ``frames`` on item id, or return None without features. Earlier values win."""
    frames = [frame for frame in frames if frame.shape[1]]
    if not frames:
        return None
    features = frames[0]
    for frame in frames[1:]:
        for name in features.columns.intersection(frame.columns):
            if features[name].dtype != frame[name].dtype:
                features[name] = convert_to_text(features[name])
                frame[name] = convert_to_text(frame[name])
        features = features.combine_first(frame)
    log_preprocessing(features, options)
    return features


def log_preprocessing(features: pd.DataFrame, options: ReadOptions) -> None:
    """Log which features the models will encode, impute or drop."""

    def add_note(names: Collection[Hashable], description: str, action: str) -> None:
        if len(names):
            options.log.add_note(
                f"{format_count(len(names), 'feature')} {description} "
                f"({format_name_list(names)}): {action} inside each training fold."
            )

    constant_names = [
        name
        for name, column in features.items()
        if not column.count() or column.min() == column.max()
    ]
    add_note(features.columns[features.dtypes == "str"], "of categories", "encoded")
    add_note(features.columns[features.isna().any()], "with missing values", "imputed")
    add_note(constant_names, "with a constant value", "dropped")
