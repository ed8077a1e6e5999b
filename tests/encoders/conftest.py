import numpy as np
import pytest
from PIL import Image

from subjlab.encoders import backends
from subjlab.encoders.images import read_image
from tests.encoders.helpers import build_text_encoder, make_ratings


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    return build_text_encoder(tmp_path_factory.mktemp("encoders") / "tiny")


@pytest.fixture
def image_encoder(tmp_path, monkeypatch):
    """An encoder directory whose network is replaced by the mean color, so it needs no torch."""
    directory = tmp_path / "colors"
    directory.mkdir()
    (directory / "model.safetensors").write_bytes(b"weights")
    (directory / "preprocessor_config.json").write_text("{}")

    def encode_images(paths):
        return backends.normalize_rows([np.mean(read_image(path), axis=(0, 1)) for path in paths])

    monkeypatch.setattr(backends, "load_image_model", lambda directory: encode_images)
    return directory


@pytest.fixture
def photo_study(tmp_path):
    """A directory with 40 photos whose stars follow their redness."""
    directory = tmp_path / "study"
    (directory / "photos").mkdir(parents=True)
    redness = np.linspace(0, 4, 40)
    lines = ["item,photo"]
    for item, value in enumerate(redness):
        Image.new("RGB", (32, 24), (round(60 * value), 90, 90)).save(
            directory / f"photos/{item}.png"
        )
        lines.append(f"{item},photos/{item}.png")
    (directory / "features.csv").write_text("\n".join(lines))
    make_ratings(redness).to_csv(directory / "ratings.csv", index=False)
    return directory
