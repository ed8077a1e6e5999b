"""Read image files, and name those that cannot be read."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from subjlab.core.errors import InputError

# The largest value of an 8-bit channel.
MAX_CHANNEL_VALUE = 255


@contextmanager
def translate_image_errors(path: Path) -> Iterator[None]:
    """Convert a failure to read ``path`` into an ``InputError`` that names it."""
    try:
        yield
    # Pillow reports some damaged files with SyntaxError.
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        if isinstance(error, UnidentifiedImageError):
            reason = "not a known image format"
        raise InputError(
            f"Cannot read the image {path}: {reason}. Correct the file or its path, or leave the "
            "path blank. A relative path in a file starts from that file's directory."
        ) from error


def compute_image_digest(path: Path) -> bytes:
    """Return the SHA-256 digest of a file, after checking that its header is an image's."""
    with translate_image_errors(path), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").digest()
        Image.open(file)
    return digest


def read_image(path: Path) -> Image.Image:
    """Return the image as a viewer shows it: upright, in RGB, and on white where transparent."""
    with translate_image_errors(path), Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
        # Conversion to RGB would clip the values of a 16-bit or floating-point scan.
        if image.mode.startswith(("I", "F")):
            values = np.nan_to_num(np.asarray(image, float))
            scaled = (values - values.min()) / (np.ptp(values) or 1)
            image = Image.fromarray(np.round(MAX_CHANNEL_VALUE * scaled).astype(np.uint8))
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        return image.convert("RGB")
