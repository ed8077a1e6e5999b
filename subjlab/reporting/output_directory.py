"""An output directory in which only unmodified files written by subjlab are replaced or removed."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import psutil

METADATA_DIRECTORY_NAME = ".subjlab"


def compute_checksum(path: str | PathLike[str]) -> str:
    """Return the file's SHA-256 digest in hexadecimal."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_path_occupied(path: Path) -> bool:
    """Return whether ``path`` exists, counting a dangling symbolic link as existing."""
    return path.exists() or path.is_symlink()


class OutputDirectory:
    """A directory that records each written file's checksum, to detect a user's modifications.

    A file that has no recorded checksum, has been modified, or is one of ``input_paths`` is
    preserved, and the new file gets a numeric suffix. Every ``name`` is a POSIX path relative to
    ``root``.
    """

    def __init__(
        self, root: str | PathLike[str], input_paths: Iterable[str | PathLike[str]] = ()
    ) -> None:
        self.root = Path(root)
        self.checksum_directory = self.root / METADATA_DIRECTORY_NAME / "checksums"
        self.input_paths = {Path(path).resolve() for path in input_paths}

    def list_files(self) -> list[str]:
        """Return the sorted names of the files that have a recorded checksum."""
        paths = (path for path in self.checksum_directory.rglob("*") if path.is_file())
        return sorted(path.relative_to(self.checksum_directory).as_posix() for path in paths)

    def is_replaceable(self, name: str) -> bool:
        """Return whether ``name`` matches its recorded checksum and is not a link or an input."""
        path, checksum_path = self.root / name, self.checksum_directory / name
        if path.is_symlink() or path.resolve() in self.input_paths:
            return False
        if not (path.is_file() and checksum_path.is_file()):
            return False
        return checksum_path.read_text() == compute_checksum(path)

    def find_available_name(self, name: str) -> str:
        """Return the first of ``name``, ``stem-2``, ``stem-3``... that is unused or replaceable."""
        path = PurePosixPath(name)
        candidate, suffix_number = name, 1
        while is_path_occupied(self.root / candidate) and not self.is_replaceable(candidate):
            suffix_number += 1
            candidate = str(path.with_stem(f"{path.stem}-{suffix_number}"))
        return candidate

    @contextmanager
    def create_staging_directory(self) -> Iterator[Path]:
        """Yield a temporary directory on the file system of ``root``, so that moves are atomic."""
        self.checksum_directory.mkdir(parents=True, exist_ok=True)
        parent = self.root / METADATA_DIRECTORY_NAME
        # A run that was killed could not remove its own.
        for stale_path in parent.glob("staging-[0-9]*-*"):
            if not psutil.pid_exists(int(stale_path.name.split("-")[1])):
                shutil.rmtree(stale_path, ignore_errors=True)
        with TemporaryDirectory(prefix=f"staging-{os.getpid()}-", dir=parent) as path:
            yield Path(path)

    def write_file(self, name: str, content: str | bytes) -> str:
        """Write ``content`` atomically, and return the file's final name."""
        with self.create_staging_directory() as staging_directory:
            path, checksum_path = staging_directory / "file", staging_directory / "checksum"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            checksum_path.write_text(compute_checksum(path))
            final_name = self.find_available_name(name)
            self._move_file(path, checksum_path, final_name)
        return final_name

    def replace_files(self, staged: OutputDirectory, final_names: Mapping[str, str]) -> None:
        """Move the files of ``staged`` to their ``final_names``; remove other replaceable files."""
        stale_names = [
            name
            for name in self.list_files()
            if name not in final_names.values() and self.is_replaceable(name)
        ]
        for name, final_name in final_names.items():
            self._move_file(staged.root / name, staged.checksum_directory / name, final_name)
        for name in stale_names:
            self.remove_file(name)

    def remove_file(self, name: str) -> None:
        """Remove the file ``name`` if subjlab wrote it and nobody has changed it."""
        if self.is_replaceable(name):
            (self.root / name).unlink()
            (self.checksum_directory / name).unlink()

    def _move_file(self, path: Path, checksum_path: Path, name: str) -> None:
        moves = [(path, self.root / name), (checksum_path, self.checksum_directory / name)]
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
