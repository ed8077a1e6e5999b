"""Reuse the arrays of an expensive pure function across the notebooks and the runs of a report."""

import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

import joblib
import numpy as np
import scipy

from subjlab.core.arrays import Array

# The report sets this for its kernels. Without it nothing is stored.
CACHE_VARIABLE = "SUBJLAB_ARRAY_CACHE"


@cache
def compute_code_digest() -> str:
    """Return a digest of all that a result depends on besides its arguments."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return joblib.hash(
        [np.__version__, scipy.__version__, *(path.read_bytes() for path in sources)]
    )


def call_with_cache(
    function: Callable[..., tuple[Array, ...]], *arguments: Array | int
) -> tuple[Array, ...]:
    """Return ``function(*arguments)``, from a file of plain arrays if it was computed before."""
    directory = os.environ.get(CACHE_VARIABLE)
    if not directory:
        return function(*arguments)
    key = joblib.hash([compute_code_digest(), function.__qualname__, arguments], "sha1")
    path = Path(directory, f"{key}.npz")
    # An entry that is absent or damaged is computed again.
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), np.load(path) as entry:
        path.touch()
        return tuple(entry.values())
    results = function(*arguments)
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=directory, delete=False) as file:
        np.savez(file, *results)
    Path(file.name).replace(path)
    return results


def remove_unused_entries(directory: Path, start_time: float) -> None:
    """Remove the entries that no call has written or read since ``start_time``."""
    for path in directory.glob("*"):
        if path.stat().st_mtime < start_time:
            path.unlink()
