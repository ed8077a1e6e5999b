"""Read the columns that hold the items' texts and image paths, and embed them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from subjlab.core.embeddings import EmbeddedColumn, Modality
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.encoders.columns import (
    EncoderChoice,
    assign_encoder_sources,
    embed_training_column,
)
from subjlab.encoders.embedding import resolve_cache_directory
from subjlab.io.cells import Cells
from subjlab.io.features import FeatureTable, drop_duplicate_items
from subjlab.io.options import ReadOptions, fold_case, format_option


@dataclass(frozen=True)
class ContentColumn:
    """A text or image column: its record, and its raw values and features by item id."""

    record: EmbeddedColumn
    values: pd.Series
    features: pd.DataFrame


def get_source_directory(source: Any) -> Path:
    """Return the directory that image paths are relative to: a file's, or else the working one."""
    return Path(source).absolute().parent if isinstance(source, str | PathLike) else Path.cwd()


def resolve_image_paths(paths: pd.Series, directory: Path) -> pd.Series:
    """Return ``paths`` as absolute paths. A backslash is a separator, as on Windows."""

    def resolve_path(path: str) -> str:
        return str(directory / path.replace("\\", "/"))

    return paths.map(resolve_path, na_action="ignore").astype("str")


def read_content_values(
    name: Hashable,
    modality: Modality,
    tables: Sequence[tuple[FeatureTable, Path]],
    options: ReadOptions,
) -> pd.Series:
    """Return each item's text or absolute image path, from the first table that gives one."""
    columns = []
    for part, directory in tables:
        cells = part.table.cells
        matches = [column for column in cells.columns if fold_case(column) == fold_case(name)]
        if len(matches) > 1:
            raise InputError(f"{part.table.name} has two columns called {name!r}. Rename one.")
        if not matches:
            continue
        text = Cells(part.table, cells[matches[0]]).text.reindex(part.item_ids.index)
        is_filled = text.str.strip().str.len() > 0
        values = text[is_filled]
        if modality is Modality.IMAGE:
            values = resolve_image_paths(values, directory)
        filled = replace(part, item_ids=part.item_ids[is_filled])
        frame = pd.DataFrame({str(matches[0]): values.array}, pd.Index(filled.item_ids))
        columns.append(drop_duplicate_items(frame, filled).iloc[:, 0])
        # The features table lists every item, including those whose cell is blank.
        if part is tables[0][0] and part.item_ids.is_unique:
            columns.append(pd.Series(index=pd.Index(part.item_ids[~is_filled]), dtype="str"))
    if not columns:
        raise InputError(
            f"No table with a row for each item has {format_option(modality, name)}. "
            "Put that column in the features file."
        )
    joined = pd.concat(columns).rename(columns[0].name)
    return joined.groupby(level=0, sort=False).first()


def read_content_columns(
    tables: Sequence[tuple[FeatureTable, Path]],
    options: ReadOptions,
    encoder: EncoderChoice,
    cache_directory: str | PathLike[str] | None,
) -> list[ContentColumn]:
    """Read and embed the columns ``options.text`` and ``options.image``.

    ``tables`` pairs each table with the directory that its image paths are relative to.
    """
    if not (options.text or options.image or encoder is not None):
        return []
    declared = [(name, Modality.TEXT) for name in options.text]
    declared += [(name, Modality.IMAGE) for name in options.image]
    columns = [(read_content_values(*entry, tables, options), entry[1]) for entry in declared]
    modalities = {str(values.name): modality for values, modality in columns}
    sources = assign_encoder_sources(encoder, modalities)
    directory = resolve_cache_directory(cache_directory)
    content_columns = []
    for values, modality in columns:
        source = sources[str(values.name)]
        record, features = embed_training_column(values, modality, source, directory)
        content_columns.append(ContentColumn(record, values, features))
    return content_columns


def join_content_features(
    features: pd.DataFrame | None, columns: Sequence[ContentColumn]
) -> pd.DataFrame | None:
    """Outer-join ``features`` and the embeddings on item id. A blank value's features are NaN."""
    if not columns:
        return features
    frames = [column.features.reindex(column.values.index) for column in columns]
    return pd.concat(frames if features is None else [features, *frames], axis=1, sort=False)


def attach_content(panel: Panel, columns: Sequence[ContentColumn]) -> Panel:
    """Return ``panel`` with the raw values and the records of ``columns``."""
    if not columns:
        return panel

    def collect_values(modality: Modality) -> pd.DataFrame:
        selected = [column for column in columns if column.record.modality is modality]
        return pd.DataFrame(
            {column.record.name: column.values.reindex(panel.items) for column in selected},
            panel.items,
        )

    return replace(
        panel,
        texts=collect_values(Modality.TEXT),
        images=collect_values(Modality.IMAGE),
        embedded_columns=tuple(column.record for column in columns),
        has_features=panel.features.notna().any(axis=1).to_numpy(),
    )
