"""The ratings source that importers inspect and read."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from subjlab.io.formats import (
    JSON_SUFFIXES,
    Source,
    convert_records,
    get_format_suffix,
    parse_json_records,
    read_tables,
    read_text,
)
from subjlab.io.tables import Table


@dataclass(eq=False)
class RatingSource:
    """One file or DataFrame of ratings.

    The content is decoded on first access and cached, so any number of importers can inspect its
    columns or keys at the cost of one read.

    Attributes
    ----------
    value : path or DataFrame
        The source as passed to ``read_panel``.
    frame_name : str
        The source's name in messages if it is not a path.
    header_names : collection of str
        The normalized column names that identify a header row.
    encoding : str or None
        The user's text encoding.
    """

    value: Source
    frame_name: str
    header_names: Collection[str]
    encoding: str | None = None

    @property
    def path(self) -> Path:
        """The file's path. For a DataFrame, ``frame_name`` as a path without a suffix."""
        is_path = isinstance(self.value, str | os.PathLike)
        return Path(self.value if is_path else self.frame_name)

    @property
    def stem(self) -> str:
        """The file's name without its suffixes."""
        return Path(self.path.name.removesuffix(".gz")).stem

    @property
    def suffix(self) -> str:
        """The lowercase suffix without ``.gz``. Empty for a DataFrame."""
        return get_format_suffix(self.path)

    @cached_property
    def tables(self) -> list[Table]:
        """The content as one table, or one per worksheet."""
        if self.suffix in JSON_SUFFIXES:
            return [convert_records(self.records, self.path.name)]
        return read_tables(self.value, self.frame_name, self.header_names, self.encoding)

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """The objects of a JSON or JSON Lines file. Empty for any other source."""
        if self.suffix not in JSON_SUFFIXES:
            return []
        return parse_json_records(read_text(self.path, self.encoding)[0], self.path)
