"""Embed texts and images, each distinct one once."""

import hashlib
from collections.abc import Iterable
from itertools import batched
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.embeddings import Encoder, Modality
from subjlab.core.errors import InputError
from subjlab.core.parallel import show_progress
from subjlab.encoders.backends import load_encode_function
from subjlab.encoders.cache import EmbeddingCache
from subjlab.encoders.images import compute_image_digest
from subjlab.encoders.sources import EncoderSource, resolve_encoder

# A transformer takes a few seconds for such a batch on one core, which is all that an interrupted
# run loses, since each batch is cached at once.
BATCH_SIZES = {Modality.TEXT: 256, Modality.IMAGE: 8}

# Each row's digest and its text or path, or None for a blank row.
type Contents = list[tuple[bytes, Any] | None]


def embed_texts(
    texts: Iterable[str | None],
    encoder: EncoderSource | None = None,
    *,
    cache_directory: str | PathLike[str] | None = None,
) -> Array:
    """Embed texts, as features for ``suggest``, ``PoolClassifier`` or any estimator.

    Parameters
    ----------
    texts : iterable of str
        A missing or blank text gets a row of NaN. At least one must not be blank.
    encoder : str or path-like, optional
        The hub name or the directory of a model2vec or sentence-transformers model. The default
        is ``minishlab/potion-base-32M``, which needs the extra ``text``.
    cache_directory : str or path-like, optional
        Where to keep embeddings for later calls. By default none are written.

    Returns
    -------
    ndarray of shape (texts, dimensions)
        Rows of unit length, as float32.

    Examples
    --------
    With a model of two words in place of a pretrained one:

    >>> from tempfile import TemporaryDirectory
    >>> from model2vec import StaticModel
    >>> from tokenizers import Tokenizer, models
    >>> tokenizer = Tokenizer(models.WordLevel({"?": 0, "good": 1, "bad": 2}, unk_token="?"))
    >>> with TemporaryDirectory() as directory:
    ...     StaticModel(np.eye(3, dtype="float32"), tokenizer).save_pretrained(directory)
    ...     embed_texts(["good", "bad", None], directory).tolist()
    [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [nan, nan, nan]]
    """
    return embed_values(texts, "texts", Modality.TEXT, encoder, cache_directory)


def embed_images(
    paths: Iterable[str | PathLike[str] | None],
    encoder: EncoderSource | None = None,
    *,
    cache_directory: str | PathLike[str] | None = None,
) -> Array:
    """Embed image files, as features for ``suggest``, ``PoolClassifier`` or any estimator.

    Parameters
    ----------
    paths : iterable of str or path-like
        A missing or blank path gets a row of NaN. At least one must not be blank.
    encoder : str or path-like, optional
        The hub name or the directory of a transformers vision model. The default is
        ``facebook/dinov2-small``. All need the extra ``pretrained``.
    cache_directory : str or path-like, optional
        Where to keep embeddings for later calls. By default none are written.

    Returns
    -------
    ndarray of shape (images, dimensions)
        Rows of unit length, as float32.

    Raises
    ------
    InputError
        If an image cannot be read. The message names it.

    Examples
    --------
    ``embed_images(Path("photos").glob("*.jpg"))`` embeds a directory. Files are checked before
    any encoder is downloaded:

    >>> try:
    ...     embed_images(["absent.jpg"])
    ... except InputError as error:
    ...     "absent.jpg" in str(error)
    True
    """
    return embed_values(paths, "paths", Modality.IMAGE, encoder, cache_directory)


def embed_values(
    values: Iterable[Any],
    parameter_name: str,
    modality: Modality,
    source: EncoderSource | None,
    cache_directory: str | PathLike[str] | None,
) -> Array:
    """Validate the arguments of a public function, and return the embeddings of ``values``."""
    if isinstance(values, str | bytes | pd.DataFrame) or not isinstance(values, Iterable):
        raise InputError(
            f"{parameter_name} must be a list or a Series; got {type(values).__name__}."
        )
    directory = resolve_cache_directory(cache_directory)
    contents = identify_contents(values, modality, parameter_name)
    if not any(contents):
        raise InputError(f"{parameter_name} must have at least one value that is not blank.")
    return embed_contents(contents, modality, resolve_encoder(source, modality), directory)


def resolve_cache_directory(directory: str | PathLike[str] | None) -> Path | None:
    """Return ``directory`` as an absolute path, or None for no cache."""
    if directory is None:
        return None
    if not isinstance(directory, str | PathLike):
        raise InputError(f"cache_directory must be a path; got cache_directory={directory!r}.")
    return Path(directory).expanduser().absolute()


def identify_contents(values: Iterable[Any], modality: Modality, source_name: str) -> Contents:
    """Validate ``values``, and pair each with the digest of its text or of its file's bytes."""
    contents: Contents = []
    for value in values:
        is_missing = pd.api.types.is_scalar(value) and pd.isna(value)
        if is_missing or isinstance(value, str) and not value.strip():
            contents.append(None)
        elif modality is Modality.IMAGE and isinstance(value, str | PathLike):
            contents.append((compute_image_digest(Path(value)), Path(value)))
        elif isinstance(value, str):
            # A tokenizer rejects the lone surrogates that a JSON export can contain.
            encoded = value.strip().encode(errors="replace")
            contents.append((hashlib.sha256(encoded).digest(), encoded.decode()))
        else:
            expected = "strings" if modality is Modality.TEXT else "paths"
            raise InputError(f"{source_name} must hold {expected}; got {type(value).__name__}.")
    return contents


def embed_contents(
    contents: Contents, modality: Modality, encoder: Encoder, cache_directory: Path | None
) -> Array:
    """Return a row for each of ``contents``, of which at least one is not None.

    The encoder is loaded only if the cache lacks an embedding.
    """
    values = dict(filter(None, contents))
    cache = EmbeddingCache(cache_directory, encoder.checksum)
    vectors = cache.read_vectors(values)
    new_digests = [digest for digest in values if digest not in vectors]
    batches = list(batched(new_digests, BATCH_SIZES[modality], strict=False))
    for batch in show_progress(batches, f"embedding {modality}s", len(batches)):
        embeddings = load_encode_function(encoder, modality)([values[key] for key in batch])
        new_vectors = dict(zip(batch, embeddings, strict=True))
        cache.write_vectors(new_vectors)
        vectors |= new_vectors
    blank = np.full_like(next(iter(vectors.values())), np.nan)
    return np.array([vectors[content[0]] if content else blank for content in contents], np.float32)
