"""A cache of embeddings by encoder and content, which concurrent processes can share."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.errors import InputError

CACHE_FILE_NAME = "embeddings.sqlite3"
# A write takes milliseconds, so a lock that is held for this long will not be released.
LOCK_TIMEOUT_SECONDS = 60
# Little-endian, so that a cache can be copied between machines.
VECTOR_DTYPE = "<f4"
SCHEMA = """CREATE TABLE IF NOT EXISTS embeddings (
    encoder TEXT, content BLOB, vector BLOB NOT NULL, PRIMARY KEY (encoder, content)
)"""


@dataclass(frozen=True)
class EmbeddingCache:
    """One encoder's embeddings by the digest of their content. ``directory=None`` stores none."""

    directory: Path | None
    encoder_checksum: str

    def read_vectors(self, digests: Iterable[bytes]) -> dict[bytes, Array]:
        """Return the stored embeddings of those ``digests`` that have one."""
        if self.directory is None:
            return {}
        query = "SELECT vector FROM embeddings WHERE encoder = ? AND content = ?"
        with open_database(self.directory) as database:
            return {
                digest: np.frombuffer(vector, VECTOR_DTYPE)
                for digest in digests
                for (vector,) in database.execute(query, (self.encoder_checksum, digest))
            }

    def write_vectors(self, vectors: Mapping[bytes, Array]) -> None:
        """Store ``vectors`` in one transaction."""
        if self.directory is None:
            return
        rows = [
            (self.encoder_checksum, digest, vector.astype(VECTOR_DTYPE).tobytes())
            for digest, vector in vectors.items()
        ]
        with open_database(self.directory) as database:
            database.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?)", rows)


@contextmanager
def open_database(directory: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the cache, creating it if needed, and commit on success."""
    path = directory / CACHE_FILE_NAME
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as database, database:
            database.execute(SCHEMA)
            yield database
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot use the cache {path}: {getattr(error, 'strerror', None) or error}. Delete "
            "the file, or choose another cache_directory (--cache-directory)."
        ) from error
