"""The real encoders, which are downloaded. ``make test-encoders`` runs these."""

import json
import shutil

import numpy as np
import pytest

from subjlab import InputError, PanelClassifier, embed_images, embed_texts, load_model, read_panel
from subjlab.core.embeddings import Modality
from subjlab.encoders.sources import DEFAULT_ENCODERS, resolve_encoder
from tests.encoders.helpers import make_ratings, make_reviews

# A compiled dependency of transformers fails to import if its DeprecationWarning is an error.
pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("default::DeprecationWarning")]
SENTENCE_TRANSFORMER = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize("encoder", [None, SENTENCE_TRANSFORMER])
def test_paraphrases_are_closer_than_unrelated_texts(encoder):
    X = embed_texts(["The meal was tasty.", "We loved the food.", "My card has expired."], encoder)
    assert X[0] @ X[1] > X[0] @ X[2] + 0.2


@pytest.mark.parametrize("encoder", [None, "microsoft/resnet-50"])
def test_similar_images_are_closer(photo_study, encoder):
    X = embed_images([photo_study / f"photos/{item}.png" for item in (0, 1, 39)], encoder)
    np.testing.assert_allclose(np.linalg.norm(X, axis=1), 1, rtol=1e-5)
    assert X[0] @ X[1] > X[0] @ X[2]


def test_saved_model_finds_its_revision_and_refuses_another_encoder(tmp_path):
    features, truth = make_reviews()
    model = PanelClassifier().fit(read_panel(make_ratings(truth), features, text="review"))
    model.save(tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    encoder = loaded.embedded_columns_[0].encoder
    assert (encoder.name, len(encoder.revision)) == (DEFAULT_ENCODERS[Modality.TEXT], 40)
    assert loaded.predict_scores(features).equals(model.predict_scores(features))
    with pytest.raises(InputError, match="whose files differ"):
        load_model(tmp_path / "model.npz", encoder=SENTENCE_TRANSFORMER)


def test_encoder_with_its_own_code_is_refused(tmp_path):
    original = resolve_encoder(SENTENCE_TRANSFORMER, Modality.TEXT).directory
    directory = shutil.copytree(original, tmp_path / "custom")
    modules = json.loads((directory / "modules.json").read_text())
    modules[0]["type"] = "custom_module.Module"
    (directory / "modules.json").write_text(json.dumps(modules))
    (directory / "custom_module.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="no code of its own.*custom_module"):
        embed_texts(["fresh"], directory)
    assert not (tmp_path / "ran").exists()
