"""Embedding, the cache, image files, and the messages for an encoder that is unavailable."""

import shutil

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from subjlab import InputError, embed_images, embed_texts
from subjlab.core.embeddings import Modality
from subjlab.encoders import backends, embedding, sources
from subjlab.encoders.images import read_image
from tests.encoders.helpers import build_text_encoder


@pytest.fixture
def encoded_values(monkeypatch):
    """The values that reach an encoder."""
    values = []

    def load_recording_function(encoder, modality):
        encode = backends.load_encode_function(encoder, modality)
        return lambda batch: values.extend(batch) or encode(batch)

    monkeypatch.setattr(embedding, "load_encode_function", load_recording_function)
    return values


@pytest.fixture
def offline_hub(tmp_path, monkeypatch):
    """An empty hub cache, with the client in offline mode."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


def test_embed_texts_returns_unit_rows_and_nan_for_blanks(text_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = embed_texts(pd.Series(["fresh", None, " ", "fresh ", "rude", "unknown"]), text_encoder)
    assert np.isnan(X).all(axis=1).tolist() == [False, True, True, False, False, False]
    np.testing.assert_array_equal(X[0], X[3])
    np.testing.assert_allclose(np.linalg.norm(X[[0, 4]], axis=1), 1, rtol=1e-6)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("texts", "message"), [("fresh", "list or a Series"), ([3], "strings"), ([], "at least one")]
)
def test_embed_texts_rejects_invalid_input(text_encoder, texts, message):
    with pytest.raises(InputError, match=message):
        embed_texts(texts, text_encoder)


def test_cache_is_keyed_by_content_and_encoder(text_encoder, encoded_values, tmp_path):
    cache = tmp_path / "cache"
    first = embed_texts(["fresh", "rude", "fresh"], text_encoder, cache_directory=cache)
    copy = shutil.copytree(text_encoder, tmp_path / "copy")
    second = embed_texts(["rude", "stale"], copy, cache_directory=cache)
    assert encoded_values == ["fresh", "rude", "stale"]
    np.testing.assert_array_equal(first[1], second[0])
    other = embed_texts(["rude"], build_text_encoder(tmp_path / "other", 1), cache_directory=cache)
    assert not np.allclose(other[0], first[1])
    assert b"fresh" not in (cache / "embeddings.sqlite3").read_bytes()


def test_damaged_cache_is_named(text_encoder, tmp_path):
    (tmp_path / "embeddings.sqlite3").write_text("not a database, but long enough for a header")
    with pytest.raises(InputError, match=r"embeddings\.sqlite3.*Delete the file"):
        embed_texts(["fresh"], text_encoder, cache_directory=tmp_path)


def test_modified_image_is_embedded_again(image_encoder, encoded_values, tmp_path):
    path, results = tmp_path / "a.png", []
    for color in ("red", "red", "blue"):
        Image.new("RGB", (4, 4), color).save(path)
        results += embed_images([path], image_encoder, cache_directory=tmp_path / "cache").tolist()
    assert results == [[1, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert len(encoded_values) == 2


@pytest.mark.parametrize("fault", ["absent", "text", "truncated"])
def test_unreadable_image_is_named(image_encoder, tmp_path, fault):
    path = tmp_path / "scan 7.png"
    if fault == "text":
        path.write_text("hello")
    elif fault == "truncated":
        Image.effect_noise((64, 64), 50).save(path)
        path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match=r"Cannot read the image .*scan 7\.png"):
        embed_images([path], image_encoder)


def test_read_image_applies_orientation_depth_and_transparency(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (4, 2)).save(tmp_path / "rotated.jpg", exif=exif)
    assert read_image(tmp_path / "rotated.jpg").size == (2, 4)
    Image.fromarray(np.array([[1000, 2000, 4000]], np.uint16)).save(tmp_path / "deep.png")
    assert np.asarray(read_image(tmp_path / "deep.png"))[0, :, 0].tolist() == [0, 85, 255]
    Image.new("RGBA", (1, 1), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)


def test_pool_layers_takes_class_token_at_quarter_depths():
    layers = [np.stack([np.eye(12)[[index]], np.ones((1, 12))], axis=1) for index in range(12)]
    pooled = backends.pool_layers(layers, has_class_token=True).reshape(4, 12)
    np.testing.assert_allclose(pooled, np.eye(12)[[2, 5, 8, 11]] / 2)


def test_offline_error_gives_remedy(offline_hub):
    with pytest.raises(InputError, match=r"hf download minishlab/.*--encoder DIR"):
        embed_texts(["fresh"])


def test_cached_hub_encoder_works_offline(offline_hub, text_encoder):
    repository, commit = offline_hub / "models--lab--tiny", "a" * 40
    shutil.copytree(text_encoder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    encoder = sources.resolve_encoder("lab/tiny", Modality.TEXT)
    assert (encoder.name, encoder.revision) == ("lab/tiny", commit)
    assert encoder.checksum == sources.resolve_encoder(text_encoder, Modality.TEXT).checksum


def test_missing_extra_is_named(offline_hub, photo_study, tmp_path, monkeypatch):
    find_spec = sources.find_spec
    absent = {"model2vec", "transformers"}
    monkeypatch.setattr(
        sources, "find_spec", lambda name: None if name in absent else find_spec(name)
    )
    with pytest.raises(InputError, match=r"subjlab\[text\]"):
        embed_texts(["fresh"], build_text_encoder(tmp_path / "unloaded"))
    with pytest.raises(InputError, match=r"subjlab\[pretrained\]"):
        embed_images([photo_study / "photos/0.png"])


def test_unsuitable_encoder_is_refused(text_encoder, photo_study, tmp_path):
    with pytest.raises(InputError, match="not an encoder for image columns"):
        embed_images([photo_study / "photos/0.png"], text_encoder)
    with pytest.raises(InputError, match="is not a directory"):
        embed_texts(["fresh"], tmp_path / "absent")
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(InputError, match="no .safetensors file"):
        embed_texts(["fresh"], tmp_path)
