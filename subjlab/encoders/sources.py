"""Find an encoder's files in a local directory or on the hub, and identify them by content."""

import hashlib
from fnmatch import fnmatch
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from types import ModuleType

from subjlab.core.embeddings import Encoder, Modality
from subjlab.core.errors import InputError

type EncoderSource = str | PathLike[str]

# docs/text-and-images.md has the comparisons behind these.
DEFAULT_ENCODERS = {
    Modality.TEXT: "minishlab/potion-base-32M",
    Modality.IMAGE: "facebook/dinov2-small",
}
# The extra that each modality's default encoder needs.
DEFAULT_EXTRAS = {Modality.TEXT: "text", Modality.IMAGE: "pretrained"}
# Weights, configuration and vocabularies: no Python source and no pickle. Saved models depend on
# both lists, since they select the files of the checksum.
INCLUDED_PATTERNS = ("*.safetensors", "*.json", "*.txt", "*.model")
# Exports for other runtimes, and the metadata of version control and download tools.
EXCLUDED_PATTERNS = ("onnx/*", "openvino/*", ".*")


def make_missing_extra_error(module_name: str, extra: str) -> InputError:
    return InputError(
        f"This encoder needs {module_name}, which is not installed. Install the extra {extra!r}: "
        f'pip install "subjlab[{extra}]", or ".[{extra}]" in a checkout.'
    )


def import_optional_module(module_name: str, extra: str) -> ModuleType:
    """Import a module that ``extra`` installs, or raise ``InputError`` with the remedy."""
    if find_spec(module_name) is None:
        raise make_missing_extra_error(module_name, extra)
    return import_module(module_name)


def resolve_encoder(source: EncoderSource | None, modality: Modality) -> Encoder:
    """Return the encoder in the directory or hub repository ``source``, by default the modality's.

    A hub name may end in ``@revision``.
    """
    source = DEFAULT_ENCODERS[modality] if source is None else source
    if not isinstance(source, str | PathLike) or source == "":
        raise InputError(f"encoder must be a hub name or a directory; got encoder={source!r}.")
    path = Path(source).expanduser()
    if path.is_dir():
        directory = path.resolve()
        name, revision = directory.name, None
    elif not isinstance(source, str) or path.is_absolute() or source[0] == "." or path.exists():
        raise InputError(
            f"The encoder {source} is not a directory. Give a directory or a hub name."
        )
    else:
        name, _, requested_revision = source.partition("@")
        directory = fetch_snapshot(name, requested_revision or None, modality)
        revision = directory.name
    if not has_weights(directory):
        raise InputError(
            f"The encoder {source} has no .safetensors file. Weights in other formats can run "
            "code, so they are not read. Choose another encoder, or save this one as safetensors."
        )
    checksum = compute_directory_checksum(directory)
    return Encoder(name=name, revision=revision, checksum=checksum, directory=directory)


def fetch_snapshot(name: str, revision: str | None, modality: Modality) -> Path:
    """Return the directory of a hub repository. The hub is contacted only if none is cached."""
    hub = import_optional_module("huggingface_hub", DEFAULT_EXTRAS[modality])
    arguments = {
        "repo_id": name,
        "revision": revision,
        "allow_patterns": list(INCLUDED_PATTERNS),
        "ignore_patterns": list(EXCLUDED_PATTERNS),
    }
    try:
        directory = Path(hub.snapshot_download(**arguments, local_files_only=True))
        if has_weights(directory):
            return directory
    except OSError, ValueError:
        pass
    if modality is Modality.IMAGE and find_spec("transformers") is None:
        raise make_missing_extra_error("transformers", "pretrained")
    try:
        return Path(hub.snapshot_download(**arguments))
    # The client raises its own types and those of its HTTP library, which share no base class.
    except Exception as error:
        raise InputError(
            f"The encoder {name} is not a directory, and cannot be downloaded "
            f"({type(error).__name__}). Check the name and the connection. To work offline, run "
            f"`hf download {name} --local-dir DIR` on a connected machine, copy DIR here, and "
            "pass encoder=DIR (--encoder DIR)."
        ) from error


def list_encoder_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the files that determine an encoder's output."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return sorted(
        name
        for name in (path.relative_to(directory).as_posix() for path in paths)
        if any(fnmatch(name, pattern) for pattern in INCLUDED_PATTERNS)
        and not any(fnmatch(name, pattern) for pattern in EXCLUDED_PATTERNS)
    )


def has_weights(directory: Path) -> bool:
    return any(name.endswith(".safetensors") for name in list_encoder_files(directory))


def compute_directory_checksum(directory: Path) -> str:
    """Return the SHA-256 digest of the names and contents of an encoder's files."""
    digest = hashlib.sha256()
    for name in list_encoder_files(directory):
        status = (directory / name).stat()
        digest.update(name.encode())
        digest.update(compute_file_digest(directory / name, status.st_size, status.st_mtime_ns))
    return digest.hexdigest()


@cache
def compute_file_digest(path: Path, size: int, modified_time: int) -> bytes:
    """Return a file's SHA-256 digest. ``size`` and ``modified_time`` invalidate the memo."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
