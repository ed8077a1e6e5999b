"""The saved-model file: round trips, invalid files and backward compatibility."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression

from subjlab import InputError, PanelClassifier, load_model
from subjlab.core.panel import make_panel
from subjlab.models import serialization
from subjlab.models.feature_shift import FeatureShiftWarning

pytestmark = pytest.mark.filterwarnings("error")

DATA_DIRECTORY = Path(__file__).parent.parent / "data"
X = np.random.default_rng(0).normal(size=60)
FEATURES = pd.DataFrame({"größe": X, 7: X**2, "site": ["a", "b", None] * 20})
RATINGS = pd.DataFrame({3: np.ceil(X).clip(0), "kind": pd.Categorical(np.where(X > 0, 10, 2))})
PANEL = make_panel(pd.concat({1: RATINGS, 2: RATINGS, 3: RATINGS[:4]}).swaplevel(), FEATURES)


@pytest.fixture(scope="module")
def model():
    return PanelClassifier(max_error=0.2).fit(PANEL)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def modify_archive(path, header_updates, **arrays):
    with np.load(path) as archive:
        header = np.array(json.dumps(json.loads(archive["header"].item()) | header_updates))
        arrays = dict(archive) | {"header": header} | arrays
    np.savez(path, **arrays)


def test_round_trip_preserves_panel_and_rater_predictions(model, path):
    loaded = load_model(path)
    assert loaded.get_params() == model.get_params()
    assert set(vars(loaded)) == set(vars(model))
    assert loaded.questions_ == model.questions_
    assert_frame_equal(loaded.predict_scores(FEATURES), model.predict_scores(FEATURES))
    assert_frame_equal(loaded.zones_, model.zones_)
    assert_frame_equal(loaded.predict(FEATURES), model.predict(FEATURES))
    for rater in (None, 1, 3):
        expected = model.predict_proba(FEATURES, rater)
        assert_frame_equal(loaded.predict_proba(FEATURES, rater), expected, check_exact=True)


def test_loaded_model_names_shifted_column(path):
    with pytest.warns(FeatureShiftWarning, match="größe"):
        answers = load_model(path).predict(FEATURES.assign(größe=100 * X))
    assert (answers == "unsure").all(axis=None)


def test_file_has_no_minimum_or_maximum_of_a_feature(model, path):
    encoder = model.learner_.encoder
    values = encoder.compress(encoder.scale_numeric_columns(FEATURES))
    with np.load(path) as archive:
        limits = archive["profile_limits"]
    assert np.abs(limits[:, None] - values).min() > 1e-6


def test_save_without_heads_uses_exact_file_name(tmp_path):
    model = PanelClassifier(per_rater=False).fit(PANEL)
    model.save(str(tmp_path / "no_suffix"))
    assert [file.name for file in tmp_path.iterdir()] == ["no_suffix"]
    assert_frame_equal(
        load_model(tmp_path / "no_suffix").predict(FEATURES), model.predict(FEATURES)
    )


def test_file_has_plain_arrays_and_is_reproducible(path):
    with np.load(path, allow_pickle=False) as archive:
        assert {array.dtype.kind for array in archive.values()} == {"f", "U"}
        assert json.loads(archive["header"].item())["version"] == serialization.FORMAT_VERSION
    content = path.read_bytes()
    load_model(path).save(path)
    assert path.read_bytes() == content


def test_save_rejects_custom_estimator_and_keeps_existing_file(path):
    content = path.read_bytes()
    with pytest.raises(InputError, match="Only the default estimator"):
        PanelClassifier(LogisticRegression(), per_rater=False).fit(PANEL).save(path)
    assert path.read_bytes() == content


def test_error_names_missing_file_or_directory(model, tmp_path):
    with pytest.raises(InputError, match="Cannot open the model missing.npz"):
        load_model(tmp_path / "missing.npz")
    with pytest.raises(InputError, match="Cannot write the model to .*missing"):
        model.save(tmp_path / "missing" / "model.npz")


def test_newer_format_version_requests_upgrade(path):
    modify_archive(
        path, {"version": serialization.FORMAT_VERSION + 1, "questions": "another layout"}
    )
    with pytest.raises(InputError, match="Upgrade subjlab"):
        load_model(path)


@pytest.mark.parametrize(
    "header_updates", [{"format": "other"}, {"version": "one"}, {"features": {}}]
)
def test_load_rejects_invalid_header(path, header_updates):
    modify_archive(path, header_updates)
    with pytest.raises(InputError, match="not a subjlab model"):
        load_model(path)


def test_load_rejects_pickled_arrays(path):
    modify_archive(path, {}, cuts=np.array([{}], object))
    with pytest.raises(InputError, match="not a subjlab model"):
        load_model(path)


@pytest.mark.parametrize("end_offset", [0, 10, 5000, -30])
def test_load_rejects_truncated_file(path, end_offset):
    path.write_bytes(path.read_bytes()[:end_offset])
    with pytest.raises(InputError, match="model.npz is not a subjlab model, or is damaged"):
        load_model(path)


def test_corrupt_byte_is_rejected_or_has_no_effect(model, path):
    content, rejected_count = path.read_bytes(), 0
    for offset in [*range(0, len(content), 499), *range(len(content) - 90, len(content))]:
        damaged = bytearray(content)
        damaged[offset] ^= 255
        path.write_bytes(damaged)
        try:
            loaded = load_model(path)
        except InputError as error:
            rejected_count += 1
            assert "damaged" in str(error)
        else:
            assert (loaded.learner_.coefficients == model.learner_.coefficients).all()
    assert rejected_count > 20


def test_format_1_fixture_predicts_stored_answers():
    """Never regenerate these fixtures: they represent the models that users have saved."""
    model = load_model(DATA_DIRECTORY / "model_v1.npz")
    expected = json.loads((DATA_DIRECTORY / "model_v1.json").read_text(encoding="utf-8"))
    features = pd.DataFrame(expected["features"])
    assert model.states_ == expected["states"]
    assert model.predict(features).to_numpy().tolist() == expected["answers"]
    np.testing.assert_allclose(model.predict_proba(features), expected["panel"], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(features, 1), expected["rater 1"], atol=1e-6)


def test_format_1_model_has_no_scores_and_is_not_saved_with_its_training_rows(tmp_path):
    model = load_model(DATA_DIRECTORY / "model_v1.npz")
    scores = model.predict_scores(FEATURES)
    assert scores["question"].tolist() == [3] * 60
    assert scores[["score", "low", "high"]].isna().all(axis=None)
    assert model.present_above_ == 0
    with pytest.raises(InputError, match="Fit it again"):
        model.save(tmp_path / "model.npz")


def test_format_2_fixture_predicts_stored_answers_and_scores():
    model = load_model(DATA_DIRECTORY / "model_v2.npz")
    expected = json.loads((DATA_DIRECTORY / "model_v2.json").read_text(encoding="utf-8"))
    features = pd.DataFrame(expected["features"])
    assert model.states_ == expected["states"]
    assert [question.type for question in model.questions_] == expected["types"]
    assert model.predict(features).to_numpy().tolist() == expected["answers"]
    np.testing.assert_allclose(model.predict_proba(features), expected["panel"], atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(features, "ann"), expected["ann"], atol=1e-6)
    scores = model.predict_scores(features)[["score", "low", "high"]]
    np.testing.assert_allclose(scores, expected["scores"], atol=1e-6)


@pytest.mark.parametrize("visit_count", [1, 6])
def test_file_has_no_training_row_even_if_groups_hold_near_copies(tmp_path, visit_count):
    rng = np.random.default_rng(0)
    people = rng.normal(size=(60, 12))
    features = pd.DataFrame(people.repeat(visit_count, axis=0))
    features += rng.normal(0, 1e-3, features.shape)
    ratings = pd.DataFrame({"s": np.ceil(features[0]).clip(0)})
    groups = pd.Series(np.arange(60).repeat(visit_count))
    panel = make_panel(pd.concat({"a": ratings, "b": ratings}).swaplevel(), features, groups)
    PanelClassifier().fit(panel).save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as archive:
        for prefix in ("panel", "private"):
            landmarks = archive[f"{prefix}_landmarks"] / archive[f"{prefix}_weights"]
            rows = (
                np.sinh(landmarks) / 4 * archive[f"{prefix}_spread"] + archive[f"{prefix}_centre"]
            )
            assert np.linalg.norm(rows[:, None] - people, axis=2).min() > 0.5
