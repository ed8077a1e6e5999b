"""Embed the text and image columns of a table, for training and for prediction."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from subjlab.core.embeddings import EmbeddedColumn, Encoder, Modality, find_embedding_blocks
from subjlab.core.errors import InputError
from subjlab.core.text import format_name_list
from subjlab.encoders.embedding import embed_contents, identify_contents, resolve_cache_directory
from subjlab.encoders.sources import EncoderSource, resolve_encoder

# One encoder for all columns, or one for each of some columns.
type EncoderChoice = EncoderSource | Mapping[Hashable, EncoderSource] | None


def assign_encoder_sources(
    encoder: EncoderChoice, modalities: Mapping[str, Modality]
) -> dict[str, EncoderSource | None]:
    """Return the encoder that the user chose, or None, for each column in ``modalities``."""
    if encoder is not None and not modalities:
        raise InputError("encoder (--encoder) needs a text or image column; got none.")
    if not isinstance(encoder, Mapping):
        if encoder is not None and len(set(modalities.values())) > 1:
            raise InputError(
                "With both text and image columns, encoder must name its column: "
                "encoder={COLUMN: NAME} (--encoder COLUMN=NAME)."
            )
        return dict.fromkeys(modalities, encoder)
    sources = {str(name).casefold(): source for name, source in encoder.items()}
    known_names = {name.casefold() for name in modalities}
    if unknown := [name for name in encoder if str(name).casefold() not in known_names]:
        raise InputError(
            f"encoder names {format_name_list(unknown)}, but the text and image columns are "
            f"{format_name_list(modalities)}."
        )
    return {name: sources.get(name.casefold()) for name in modalities}


def embed_training_column(
    values: pd.Series,
    modality: Modality,
    source: EncoderSource | None,
    cache_directory: Path | None,
) -> tuple[EmbeddedColumn, pd.DataFrame]:
    """Return the record of the column ``values``, and its features for the rows that are filled."""
    name = str(values.name)
    contents = identify_contents(values, modality, f"The column {name}")
    if not any(contents):
        raise InputError(f"The {modality} column {name} is blank for every item.")
    encoder = resolve_encoder(source, modality)
    vectors = embed_contents(contents, modality, encoder, cache_directory)
    column = EmbeddedColumn(
        name=name,
        modality=modality,
        encoder=encoder,
        dimension=vectors.shape[1],
        cache_directory=cache_directory,
    )
    return column, pd.DataFrame(vectors, values.index, column.feature_names).dropna()


def attach_encoders(
    columns: Sequence[EmbeddedColumn],
    encoder: EncoderChoice,
    cache_directory: str | PathLike[str] | None,
) -> tuple[EmbeddedColumn, ...]:
    """Return a loaded model's ``columns`` with the chosen copies of their encoders, and a cache."""
    sources = assign_encoder_sources(encoder, {column.name: column.modality for column in columns})
    directory = resolve_cache_directory(cache_directory)
    attached = []
    for column in columns:
        if (source := sources[column.name]) is not None:
            column = replace(column, encoder=locate_encoder(column, source))
        attached.append(replace(column, cache_directory=directory))
    return tuple(attached)


def locate_encoder(column: EmbeddedColumn, source: EncoderSource | None = None) -> Encoder:
    """Return the column's encoder with its directory. Raise ``InputError`` for another encoder."""
    expected = column.encoder
    if source is None and expected.directory is not None and expected.directory.is_dir():
        source = expected.directory
    if source is None and expected.revision is None:
        raise InputError(
            f"The model embeds {column.name} with {expected}. Give its directory: "
            "load_model(path, encoder=DIR) (--encoder DIR)."
        )
    if source is None:
        source = f"{expected.name}@{expected.revision}"
    actual = resolve_encoder(source, column.modality)
    if actual.checksum != expected.checksum:
        raise InputError(
            f"The model embeds {column.name} with {expected}; got {actual}, whose files differ. "
            "Use the model's encoder, or fit a new model."
        )
    return replace(expected, directory=actual.directory)


def add_embedding_features(table: pd.DataFrame, columns: Sequence[EmbeddedColumn]) -> pd.DataFrame:
    """Return ``table`` with the features of each of ``columns`` that it has only in raw form."""
    for column in columns:
        names = column.feature_names
        if pd.Index(names).isin(table.columns).all():
            continue
        vectors = embed_new_values(select_raw_column(table, column), column)
        features = pd.DataFrame(vectors, table.index, names)
        table = pd.concat([table.drop(columns=names, errors="ignore"), features], axis=1)
    return table


def select_raw_column(table: pd.DataFrame, column: EmbeddedColumn) -> pd.Series:
    """Return the texts or paths of ``column`` in ``table``."""
    matches = table.loc[:, table.columns.astype(str) == column.name]
    if matches.shape[1] > 1:
        raise InputError(f"The features have more than one column named {column.name}.")
    if matches.shape[1]:
        return matches.iloc[:, 0]
    if column.name in find_embedding_blocks(table.columns):
        raise InputError(
            f"The model embeds {column.name} with {column.encoder}, but the features are from "
            f"another encoder, or incomplete. Pass the raw column {column.name}."
        )
    raise InputError(f"The features lack the model's {column.modality} column, {column.name}.")


def embed_new_values(values: pd.Series, column: EmbeddedColumn) -> np.ndarray:
    contents = identify_contents(values, column.modality, f"The column {column.name}")
    if not any(contents):
        return np.full((len(values), column.dimension), np.nan, np.float32)
    return embed_contents(contents, column.modality, locate_encoder(column), column.cache_directory)
