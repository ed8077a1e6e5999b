"""The public functions that read ratings and features from files or DataFrames."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from subjlab.core.candidates import add_candidate_features, separate_candidates
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel, make_panel
from subjlab.core.question_inference import Thresholds
from subjlab.encoders.columns import EncoderChoice
from subjlab.io.cells import (
    Cells,
    detect_ambiguous_separators,
    is_numeric_column,
    normalize_category_names,
)
from subjlab.io.codebook import Codebook, read_codebook
from subjlab.io.columns import get_header_names
from subjlab.io.content import (
    attach_content,
    get_source_directory,
    join_content_features,
    read_content_columns,
    resolve_image_paths,
)
from subjlab.io.features import (
    NON_FEATURE_NAMES,
    FeatureTable,
    join_features,
    parse_features,
    read_feature_table,
    read_groups,
)
from subjlab.io.formats import Source
from subjlab.io.gold import encode_gold, extract_gold, join_gold
from subjlab.io.ids import check_ids, exclude_raters_by_name, merge_id_variants, unify_item_ids
from subjlab.io.importers import import_ratings
from subjlab.io.merge import join_ratings
from subjlab.io.options import ReadOptions, format_option
from subjlab.io.ratings import Ratings, format_table_names
from subjlab.io.sources import RatingSource
from subjlab.io.summaries import drop_summary_ids
from subjlab.io.tables import normalize_column_name

# In read_features, up to this many distinct non-numeric values in a numeric column are reported as
# typing errors. A column with more is kept as text, because the model may not use it.
MAX_DISTINCT_TYPOS = 2


def read_panel(
    ratings: Source | Sequence[Source],
    features: Source | None = None,
    group: Hashable = None,
    *,
    item: Hashable = None,
    rater: Hashable = None,
    ignore: str | Iterable[Hashable] = (),
    named: str | Iterable[Hashable] = (),
    rater_columns: str | None = None,
    item_columns: str | None = None,
    questions: str | Iterable[Hashable] = (),
    missing_values: Hashable | Iterable[Hashable] = (),
    exclude_raters: Hashable | Iterable[Hashable] = (),
    encoding: str | None = None,
    codebook: Codebook | None = None,
    present_above: Thresholds = None,
    gold: Source | None = None,
    candidates: Hashable | Iterable[Hashable] = (),
    candidate_features: bool = False,
    anonymous: bool = False,
    text: str | Iterable[Hashable] = (),
    image: str | Iterable[Hashable] = (),
    encoder: EncoderChoice = None,
    cache_directory: str | PathLike[str] | None = None,
) -> Panel:
    """Read ratings, and optionally features, into a panel.

    Each table's layout is detected from its columns. ``Panel.describe`` reports the result.

    Parameters
    ----------
    ratings : path, DataFrame or list of these
        The sources that together form one panel.
    features : path or DataFrame, optional
        A table with an item column and one column per feature.
    group : hashable, optional
        The column of ``ratings`` or ``features`` that identifies each item's person or source.
    item, rater : hashable, optional
        The id columns, if their names are not recognized.
    ignore : str or iterable of hashable
        Columns to exclude.
    named : str or iterable of hashable
        Questions or features whose numbers are class codes.
    rater_columns : str, optional
        The name of the only question, for a table with one column per rater.
    item_columns : str, optional
        The name of the only question, for a table with a row per rater and a column per item.
    questions : str or iterable of hashable
        The only columns to read as questions.
    missing_values : value or iterable of values
        Codes that mean "not rated", besides blanks and words such as ``n/a``.
    exclude_raters : hashable or iterable of hashable
        Raters whose ratings are left out.
    encoding : str, optional
        The encoding of text files that are not in UTF-8, Windows-1252 or UTF-16.
    codebook : path or dict, optional
        A TOML file or a dictionary that declares any of each question's ``type``, ``range``,
        ``levels``, ``present_above``, ``separator``, ``missing_values`` and ``blank_is_absent``.
    present_above : float or dict, optional
        The highest score that means absent, for all ordered questions or for each by name. The
        default is a floor of 0 or 1 that is the most common score, or else the scale's midpoint.
    gold : path, DataFrame or str, optional
        The truth of some items: a table with an item column and a column per question, or the
        name of a column or a rater that holds it.
    candidates : hashable or iterable of hashable
        Raters, usually models, who are evaluated and have no vote.
    candidate_features : bool
        Whether the candidates' ratings are also features, named ``candidate: question``.
    anonymous : bool
        Whether rater ids denote readings rather than people, and may be blank.
    text, image : str or iterable of hashable
        Columns of raw text and of image paths, which are embedded as features. A relative path
        starts from the directory of its file, or from the working directory for a DataFrame.
    encoder : str, path or dict, optional
        A hub name or a directory, or a dictionary of these by column. The defaults are those of
        ``embed_texts`` and ``embed_images``.
    cache_directory : path, optional
        Where to keep embeddings for later calls. By default none are written.

    Returns
    -------
    Panel
        The merged ratings, features and groups, with notes on how they were interpreted.

    Raises
    ------
    InputError
        For invalid input. The message gives the file, the location and the remedy.

    Examples
    --------
    >>> table = pd.DataFrame({"item": [7, 7], "rater": ["ann", "bo"], "sweet": [0, 3]})
    >>> read_panel(table).states
    ['sweet']
    """
    options = ReadOptions(
        item=item,
        rater=rater,
        group=group,
        ignore=convert_to_names(ignore, "ignore"),
        named=convert_to_names(named, "named"),
        rater_columns=rater_columns,
        item_columns=item_columns,
        questions=convert_to_names(questions, "questions"),
        missing_values=convert_to_values(missing_values),
        exclude_raters=convert_to_values(exclude_raters),
        text=convert_to_names(text, "text"),
        image=convert_to_names(image, "image"),
        encoding=encoding,
        anonymous=anonymous,
        present_above=present_above,
        codebook=frozendict(read_codebook(codebook)),
    )
    sources = list(ratings) if isinstance(ratings, list | tuple) else [ratings]
    parts = read_ratings(sources, options)
    feature_table = None if features is None else read_feature_table(features, options)
    options.check_columns_exist()
    gold_parts = extract_gold(gold, parts, feature_table, options)

    # A ratings table can also have feature and group columns.
    feature_tables = [] if feature_table is None else [feature_table]
    feature_tables += [
        FeatureTable(part.table, part.table_item_ids, part.feature_columns, part.group_columns)
        for part in parts
    ]
    unify_item_ids([*feature_tables, *parts, *gold_parts])
    merge_id_variants([*parts, *gold_parts], feature_tables, options)
    drop_summary_ids(parts, options)
    check_ids(parts, feature_table)
    exclude_raters_by_name(parts, options)

    scores, typed_questions = join_ratings(parts, options)
    gold_parts += [part for part in parts if part.is_gold]
    typed_questions, truths = encode_gold(gold_parts, typed_questions, options)
    groups = read_groups(feature_tables, options)
    feature_frames = [
        parse_features(table, options, has_groups=groups is not None)
        for table in feature_tables
        if table.feature_columns
    ]
    joined_features = join_features(feature_frames, options)
    directories = [] if features is None else [get_source_directory(features)]
    directories += [find_ratings_directory(part, sources) for part in parts]
    content_columns = read_content_columns(
        list(zip(feature_tables, directories, strict=True)), options, encoder, cache_directory
    )
    panel = make_panel(
        scores,
        join_content_features(joined_features, content_columns),
        groups,
        questions=typed_questions,
        present_above=present_above,
        anonymous=anonymous,
    )
    panel = attach_content(panel, content_columns)
    gold_scores = join_gold(truths, panel, options)
    panel = replace(panel, gold=gold_scores, notes=tuple(options.log.format_notes()))
    if candidate_names := convert_to_values(candidates):
        panel = separate_candidates(panel, candidate_names)
    elif candidate_features:
        raise InputError("candidate_features (--candidate-features) needs candidates; got none.")
    return add_candidate_features(panel) if candidate_features else panel


def read_features(
    source: Source,
    *,
    item: Hashable = None,
    text: str | Iterable[Hashable] = (),
    image: str | Iterable[Hashable] = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read the features of new items for a fitted model.

    Parameters
    ----------
    source : path or DataFrame
        A table with one row per item.
    item : hashable, optional
        The column of item ids, if its name is not recognized.
    text : str or iterable of hashable
        Columns to read as strings even if their values are numeric.
    image : str or iterable of hashable
        Columns of image paths, which are made absolute as in ``read_panel``.
    encoding : str, optional
        As in ``read_panel``.

    Returns
    -------
    DataFrame
        The column ``item``, numbered from 1 if ``source`` has no ids, followed by the features as
        floats or strings.

    Raises
    ------
    InputError
        For invalid input. The message gives the file, the location and the remedy.

    Examples
    --------
    >>> table = pd.DataFrame({"size": [0.5, 2.0], "site": [1, 2]})
    >>> read_features(table, text="site").to_dict("list")
    {'item': [1, 2], 'size': [0.5, 2.0], 'site': ['1', '2']}
    """
    options = ReadOptions(item=item, encoding=encoding)
    part = read_feature_table(source, options, require_item_column=False)
    options.check_columns_exist()
    text_names = set(map(str, convert_to_names(text, "text")))
    image_names = set(map(str, convert_to_names(image, "image")))
    content_names = text_names | image_names
    ambiguous_separators = detect_ambiguous_separators(part.table)
    features = {"item": part.item_ids.array}
    for name, column in part.table.cells.items():
        if name not in part.feature_columns + part.group_columns or str(name) == "item":
            continue
        cells = Cells(part.table, column)
        is_non_feature = (
            name in part.group_columns or normalize_column_name(name) in NON_FEATURE_NAMES
        )
        max_typo_count = 0 if is_non_feature else MAX_DISTINCT_TYPOS
        is_text = str(name) in content_names or cells.non_numeric_text.nunique() > max_typo_count
        if is_text or not is_numeric_column([cells], "Or delete the column."):
            features[str(name)] = normalize_category_names(cells.text).array
        else:
            features[str(name)] = cells.parse_numbers(part.item_ids, ambiguous_separators)
    for name, column in part.table.cells.items():
        # The item column can also hold the texts or the image paths.
        if str(name) in content_names and str(name) not in features:
            features[str(name)] = Cells(part.table, column).text.array
        if str(name) in image_names:
            paths = Cells(part.table, column).text
            features[str(name)] = resolve_image_paths(paths, get_source_directory(source)).array
    return pd.DataFrame(features)


def find_ratings_directory(part: Ratings, sources: Sequence[Source]) -> Path:
    """Return the directory that the image paths in a ratings table are relative to."""
    paths = (Path(source) for source in sources if isinstance(source, str | PathLike))
    matches = (path for path in paths if part.table.name.startswith(path.name))
    return get_source_directory(next(matches, None))


def convert_to_names(
    value: str | Iterable[Hashable] | None, parameter_name: str
) -> tuple[Hashable, ...]:
    """Convert None, one string or an iterable to a tuple of column names."""
    if value is None:
        return ()
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, Iterable):
        raise InputError(
            f"{parameter_name} must be a string or a list of column names; "
            f"got {parameter_name}={value!r}."
        )
    return tuple(value)


def convert_to_values(value: Hashable | Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Convert None, one string or number, or an iterable of them, to a tuple."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(value)
    return () if value is None else (value,)


def read_ratings(values: list[Source], options: ReadOptions) -> list[Ratings]:
    """Read each source with the first importer that matches it."""
    if not values:
        raise InputError("ratings must contain at least one file or DataFrame; got no ratings.")
    header_names = get_header_names(options)
    sources, seen_paths = [], set()
    for number, value in enumerate(values, 1):
        frame_name = "ratings" if len(values) == 1 else f"ratings {number}"
        source = RatingSource(value, frame_name, header_names, options.encoding)
        resolved_path = source.path.resolve()
        if resolved_path in seen_paths:
            raise InputError(f"{source.path.name} is given twice. Pass each file once.")
        seen_paths.add(resolved_path)
        sources.append(source)
    parts = import_ratings(sources, options)
    if not options.anonymous:
        assign_raters_from_paths(
            [part for part in parts if part.rater_ids is None and not part.is_gold]
        )
    is_applied = (
        options.log.has_rater_columns or options.rater_columns in options.log.question_names
    )
    if options.rater_columns is not None and not is_applied:
        raise InputError(
            f"{format_table_names(parts)} has a rater column, so its other columns are not "
            f"raters. Omit {format_option('rater_columns', options.rater_columns)}."
        )
    return parts


def assign_raters_from_paths(parts: list[Ratings]) -> None:
    """Name each part's rater after its file's stem, or ``rater`` if there is only one part."""
    stems = [part.file_stem for part in parts]
    if len(set(stems)) < len(stems):
        raise InputError(
            f"{format_table_names(parts)} have no rater column and share a file name. "
            "Name each file after its rater, or add a rater column."
        )
    for part, stem in zip(parts, stems, strict=True):
        part.assign_rater(stem if len(parts) > 1 else "rater")
