"""Read and write ``codebook.toml``."""

import os
import tomllib
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from subjlab.core.codebook import QuestionSpec, build_codebook, parse_codebook_entry
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.io.formats import read_text

type Codebook = str | os.PathLike[str] | Mapping[Hashable, Mapping[str, Any]]

CODEBOOK_HEADER = (
    "# How each question is read. Correct it if needed, and pass it with --codebook so that\n"
    "# later rounds are read the same way.\n\n"
)


def read_codebook(codebook: Codebook | None) -> dict[Hashable, QuestionSpec]:
    """Return the validated entries of a TOML file or a dictionary, keyed by question."""
    source_name = "codebook"
    entries: Any = {} if codebook is None else codebook
    if isinstance(codebook, str | os.PathLike):
        source_name = Path(codebook).name
        try:
            entries = tomllib.loads(read_text(Path(codebook))[0])
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source_name} is not valid TOML: {error}.") from error
    if not isinstance(entries, Mapping):
        raise InputError(f"codebook must be a path or a dictionary; got codebook={codebook!r}.")
    return {
        name: parse_codebook_entry(entry, f"{source_name}, question {name!r}")
        for name, entry in entries.items()
    }


def format_codebook(panel: Panel) -> str:
    """Return the TOML text that declares the questions of ``panel`` as they were read."""
    return CODEBOOK_HEADER + tomli_w.dumps(build_codebook(panel.questions))
