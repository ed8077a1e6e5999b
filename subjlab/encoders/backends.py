"""Load an encoder's local files as a function from a batch of inputs to their embeddings."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from subjlab.core.arrays import Array
from subjlab.core.embeddings import Encoder, Modality
from subjlab.core.errors import InputError
from subjlab.encoders.images import read_image
from subjlab.encoders.sources import import_optional_module

type EncodeFunction = Callable[[list[Any]], Array]

# One text encoder and one image encoder stay in memory between calls.
MAX_LOADED_ENCODERS = 2
# An image is described at this many evenly spaced depths. Early layers keep the color and texture
# that the last one discards. Saved models depend on this value.
IMAGE_DEPTH_COUNT = 4
# The parameter that holds a vision transformer's class token has one of these names.
CLASS_TOKEN_NAMES = ("cls_token", "class_embedding")
# A configuration can name an attention kernel on the hub, which is code, so set the built-in one.
MODEL_OPTIONS = frozendict(use_safetensors=True, attn_implementation="eager")
LOADING_OPTIONS = frozendict(trust_remote_code=False, local_files_only=True)


@lru_cache(MAX_LOADED_ENCODERS)
def load_encode_function(encoder: Encoder, modality: Modality) -> EncodeFunction:
    """Return the function that embeds a list of texts or of image paths."""
    directory = encoder.directory
    assert directory is not None
    has_image_processor = (directory / "preprocessor_config.json").is_file()
    if has_image_processor != (modality is Modality.IMAGE):
        raise InputError(
            f"{encoder.name} is not an encoder for {modality} columns: it has "
            f"{'a' if has_image_processor else 'no'} preprocessor_config.json. Choose another."
        )
    try:
        if modality is Modality.IMAGE:
            return load_image_model(directory)
        if is_static_model(directory):
            return load_static_model(directory)
        return load_sentence_transformer(directory)
    except InputError:
        raise
    # Damaged or unsupported files raise many types, some of them from compiled code.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the encoder {encoder.name}. Its files must be complete, and it must "
            f"need no code of its own. {type(error).__name__}: {reason}"
        ) from error


def is_static_model(directory: Path) -> bool:
    """Return whether ``directory`` holds token vectors that model2vec reads without torch."""
    config_path, modules_path = directory / "config.json", directory / "modules.json"
    if modules_path.is_file():
        return json.loads(modules_path.read_bytes())[0]["type"].endswith(".StaticEmbedding")
    return json.loads(config_path.read_bytes()).get("model_type") == "model2vec"


def load_static_model(directory: Path) -> EncodeFunction:
    model = import_optional_module("model2vec", "text").StaticModel.from_pretrained(directory)
    return lambda texts: normalize_rows(model.encode(texts))


def load_sentence_transformer(directory: Path) -> EncodeFunction:
    library = import_optional_module("sentence_transformers", "pretrained")
    with hide_loading_progress(import_optional_module("transformers", "pretrained")):
        model = library.SentenceTransformer(
            str(directory), model_kwargs=dict(MODEL_OPTIONS), **LOADING_OPTIONS
        )
    return lambda texts: normalize_rows(model.encode(texts, show_progress_bar=False))


def load_image_model(directory: Path) -> EncodeFunction:
    torch = import_optional_module("torch", "pretrained")
    transformers = import_optional_module("transformers", "pretrained")
    with hide_loading_progress(transformers):
        processor = transformers.AutoImageProcessor.from_pretrained(directory, **LOADING_OPTIONS)
        model = transformers.AutoModel.from_pretrained(
            directory, dtype=torch.float32, **MODEL_OPTIONS, **LOADING_OPTIONS
        )
    # A joint text and image model, such as CLIP, has the image encoder as a submodule.
    model = getattr(model, "vision_model", model).eval()
    has_class_token = any(name.endswith(CLASS_TOKEN_NAMES) for name, _ in model.named_parameters())

    def encode_images(paths: list[Path]) -> Array:
        # One at a time, so that only one full-size image is in memory.
        pixels = [processor(read_image(path), return_tensors="pt").pixel_values for path in paths]
        with torch.inference_mode():
            output = model(pixel_values=torch.cat(pixels), output_hidden_states=True)
        layers = [*output.hidden_states[1:-1], output.last_hidden_state]
        return pool_layers([layer.numpy() for layer in layers], has_class_token)

    return encode_images


def pool_layers(layers: list[Array], has_class_token: bool) -> Array:
    """Concatenate a unit vector from each of ``IMAGE_DEPTH_COUNT`` layers, ending with the last.

    A layer has shape (images, tokens, channels) or (images, channels, height, width).
    """
    fractions = np.arange(1, IMAGE_DEPTH_COUNT + 1) / IMAGE_DEPTH_COUNT
    vectors = []
    for index in np.unique(np.ceil(fractions * len(layers)).astype(int) - 1):
        layer = layers[index]
        if layer.ndim == 4:
            vectors.append(layer.mean(axis=(2, 3)))
        else:
            vectors.append(layer[:, 0] if has_class_token else layer.mean(axis=1))
    return normalize_rows(np.hstack([normalize_rows(vector) for vector in vectors]))


def normalize_rows(vectors: Array) -> Array:
    """Scale each row to unit length. A row of zeros, as for a text of unknown words, is kept."""
    vectors = np.asarray(vectors, np.float32)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


@contextmanager
def hide_loading_progress(transformers: ModuleType) -> Iterator[None]:
    """Disable the library's progress bars inside the block, since they ignore ``SUBJLAB_QUIET``."""
    logging = transformers.utils.logging
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()
