"""The record of an embedded column, and the names of its features."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

# Enough hexadecimal digits of an encoder's checksum to tell encoders apart in a name or a message.
SHORT_CHECKSUM_LENGTH = 8
# Such as review[3fa9c1d2:17]. Saved models depend on this pattern.
FEATURE_NAME_PATTERN = re.compile(rf"(.*)\[[0-9a-f]{{{SHORT_CHECKSUM_LENGTH}}}:[0-9]+\]", re.DOTALL)


class Modality(StrEnum):
    """What a column holds. The value is the name of the option that declares it."""

    TEXT = "text"
    IMAGE = "image"


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """The identity of a pretrained encoder.

    Attributes
    ----------
    name : str
        Its hub name, or the last component of its local directory.
    revision : str or None
        Its commit on the hub, or None if it is local.
    checksum : str
        The SHA-256 digest of its weights and configuration, which is equal for every copy.
    directory : Path or None
        Its files on this machine. A saved model omits it.
    """

    name: str
    revision: str | None
    checksum: str
    directory: Path | None = None

    def __str__(self) -> str:
        if self.revision is None:
            return f"{self.name} (local, checksum {self.checksum[:SHORT_CHECKSUM_LENGTH]})"
        return f"{self.name} (revision {self.revision[:SHORT_CHECKSUM_LENGTH]})"


@dataclass(frozen=True, kw_only=True)
class EmbeddedColumn:
    """A column of texts or image paths that ``dimension`` features represent.

    ``cache_directory`` holds its embeddings on this machine. A saved model omits it.
    """

    name: str
    modality: Modality
    encoder: Encoder
    dimension: int
    cache_directory: Path | None = None

    @property
    def feature_names(self) -> list[str]:
        """The features' names. They identify the encoder, so another's features cannot match."""
        short_checksum = self.encoder.checksum[:SHORT_CHECKSUM_LENGTH]
        return [f"{self.name}[{short_checksum}:{index}]" for index in range(self.dimension)]


def find_embedding_blocks(feature_names: Iterable[Hashable]) -> dict[str, list[int]]:
    """Return the indices in ``feature_names`` of each embedded column's features."""
    blocks: dict[str, list[int]] = {}
    for index, name in enumerate(feature_names):
        if match := FEATURE_NAME_PATTERN.fullmatch(str(name)):
            blocks.setdefault(match[1], []).append(index)
    return blocks


def is_embedding_feature(name: Hashable) -> bool:
    """Return whether ``name`` is one of an embedded column's ``feature_names``."""
    return FEATURE_NAME_PATTERN.fullmatch(str(name)) is not None
