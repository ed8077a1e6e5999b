"""Text and image columns, from the reader to a saved model and the command line."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subjlab
from subjlab import InputError, PanelClassifier, cli, load_model, read_panel
from subjlab.models.analysis import get_analysis
from subjlab.models.feature_shift import FeatureShiftWarning
from subjlab.reporting.inputs import add_default_cache, convert_reading_paths
from tests.encoders.helpers import build_text_encoder, make_ratings, make_reviews

FEATURES, TRUTH = make_reviews()
RATINGS = make_ratings(TRUTH)


@pytest.fixture(scope="module")
def panel(text_encoder):
    return read_panel(RATINGS[RATINGS["item"] < 100], FEATURES, text="review", encoder=text_encoder)


@pytest.fixture(scope="module")
def model(panel):
    return PanelClassifier().fit(panel)


def compute_held_out_correlation(panel, truth):
    return np.corrcoef(get_analysis(panel).predict_out_of_fold()[:, 0], truth)[0, 1]


def test_text_column_is_kept_embedded_and_described(panel):
    assert panel.texts["review"].tolist() == FEATURES["review"].tolist()
    assert panel.features.shape == (120, 24)
    assert "review is embedded in 24 dimensions by tiny (local" in repr(panel)


def test_undeclared_columns_point_to_their_option(photo_study):
    assert "text='review' (--text review)" in repr(read_panel(RATINGS, FEATURES))
    panel = read_panel(photo_study / "ratings.csv", photo_study / "features.csv")
    assert "image='photo' (--image photo)" in repr(panel)


def test_text_can_be_in_ratings_table_or_have_metadata_name(text_encoder, panel):
    table = RATINGS.merge(FEATURES.rename(columns={"review": "Comment"}))
    merged = read_panel(table, text="comment", encoder=text_encoder)
    assert merged.states == ["stars"]
    np.testing.assert_array_equal(merged.features, panel.features)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "reviw"}, "No file has the column"),
        ({"text": "review", "image": "review"}, "twice"),
        ({"text": "review", "ignore": "review"}, "omit it"),
        ({"encoder": "lab/tiny"}, "needs a text or image column"),
        ({"text": "review", "encoder": {"title": "lab/tiny"}}, "encoder names title"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        read_panel(RATINGS, FEATURES, **options)


def test_identical_texts_share_a_fold_and_blank_texts_do_not(text_encoder):
    features = FEATURES.assign(price=np.arange(120.0))
    features.loc[1, "review"] = features.loc[0, "review"]
    features.loc[[2, 3], "review"] = None
    groups = read_panel(RATINGS, features, text="review", encoder=text_encoder).split_groups
    assert groups[0] == groups[1]
    assert len(set(groups)) == 119


def test_item_with_only_a_blank_text_has_no_features(text_encoder):
    features = FEATURES.assign(review=FEATURES["review"].mask(FEATURES["item"] == 5))
    panel = read_panel(RATINGS, features, text="review", encoder=text_encoder)
    assert np.flatnonzero(~panel.has_features).tolist() == [5]
    assert "blank for 1 item" in repr(panel)


def test_wide_embedding_does_not_outweigh_informative_number(tmp_path):
    truth = np.random.default_rng(1).uniform(0, 4, 120)
    ratings, features = make_ratings(truth), FEATURES.assign(price=truth)
    encoder = build_text_encoder(tmp_path, dimension=512)
    combined = read_panel(ratings, features, text="review", encoder=encoder)
    expected = compute_held_out_correlation(read_panel(ratings, features), truth)
    assert compute_held_out_correlation(combined, truth) > expected - 0.01


def test_noise_features_do_not_outweigh_informative_embedding(text_encoder):
    noise = pd.DataFrame(np.random.default_rng(1).normal(0, 100, (120, 8))).add_prefix("x")
    correlations = [
        compute_held_out_correlation(
            read_panel(RATINGS, features, text="review", encoder=text_encoder), TRUTH
        )
        for features in (FEATURES, FEATURES.join(noise))
    ]
    assert correlations[1] > correlations[0] - 0.02 > 0.9


def test_assess_and_plan_use_the_text(panel):
    assert subjlab.assess(panel).states["verdict"].tolist() == ["usable"]
    assert (subjlab.plan(panel, 20)["item"] >= 100).any()


def test_model_predicts_raw_text_like_its_embedding(model, panel):
    pd.testing.assert_frame_equal(model.predict(FEATURES), model.predict(panel.features))
    scores = model.predict_scores(FEATURES[100:])["score"]
    assert np.corrcoef(scores, TRUTH[100:])[0, 1] > 0.9
    blank = pd.DataFrame({"review": [None]})
    assert model.predict(blank, warn=False)["stars"].tolist() == ["unsure"]
    with pytest.raises(InputError, match="lack the model's text column, review"):
        model.predict(FEATURES[["item"]])


def test_shifted_texts_warn_by_column_name(model):
    with pytest.warns(FeatureShiftWarning, match=r" in review, so"):
        answers = model.predict(pd.DataFrame({"review": ["texte dans une autre langue"] * 20}))
    assert set(answers["stars"]) == {"unsure"}


def test_saved_model_has_no_text_or_path_and_accepts_a_copy(model, text_encoder, tmp_path):
    model.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        assert [key for key in arrays if arrays[key].dtype.kind in "US"] == ["header"]
        header = arrays["header"].item()
    assert model.embedded_columns_[0].encoder.checksum in header
    assert "delicious" not in header and text_encoder.parent.name not in header
    loaded = load_model(
        tmp_path / "model.npz", encoder=shutil.copytree(text_encoder, tmp_path / "a")
    )
    pd.testing.assert_frame_equal(loaded.predict_scores(FEATURES), model.predict_scores(FEATURES))


def test_model_refuses_another_encoder(model, tmp_path):
    path, other = tmp_path / "model.npz", build_text_encoder(tmp_path / "tiny", seed=1)
    model.save(path)
    with pytest.raises(InputError, match="whose files differ"):
        load_model(path, encoder=other)
    with pytest.raises(InputError, match="--encoder DIR"):
        load_model(path).predict(FEATURES)
    with pytest.raises(InputError, match="from another encoder"):
        model.predict(read_panel(RATINGS, FEATURES, text="review", encoder=other).features)


def test_predict_command_reads_texts_and_relative_image_paths(
    photo_study, image_encoder, text_encoder, capsys, monkeypatch
):
    monkeypatch.setattr(cli, "install_signal_handlers", lambda: None)
    path, model_path = photo_study / "features.csv", photo_study / "model.npz"
    pd.read_csv(path).merge(FEATURES).to_csv(path, index=False)
    columns = {"text": "review", "image": "photo"}
    with pytest.raises(InputError, match="COLUMN=NAME"):
        read_panel(photo_study / "ratings.csv", path, encoder=text_encoder, **columns)
    encoders = {"review": text_encoder, "photo": image_encoder}
    panel = read_panel(photo_study / "ratings.csv", path, encoder=encoders, **columns)
    assert Path(panel.images["photo"]["3"]) == photo_study / "photos" / "3.png"
    model = PanelClassifier().fit(panel)
    model.save(model_path)
    flags = [f"--encoder={column}={directory}" for column, directory in encoders.items()]
    assert cli.main(["predict", str(model_path), str(path), *flags]) == 0
    output = capsys.readouterr()
    scores = pd.read_csv(io.StringIO(output.out))["score"]
    np.testing.assert_allclose(scores, model.predict_scores(panel.features)["score"], atol=0.01)
    assert np.corrcoef(scores, range(40))[0, 1] > 0.9
    assert "uses 2 features" in output.err


def test_image_column_can_be_the_item_column(photo_study, image_encoder):
    features = pd.read_csv(photo_study / "features.csv")
    ratings = pd.read_csv(photo_study / "ratings.csv").merge(features).drop(columns="item")
    ratings.to_csv(photo_study / "by_photo.csv", index=False)
    features[["photo"]].assign(size=1).to_csv(photo_study / "new.csv", index=False)
    panel = read_panel(
        photo_study / "by_photo.csv", item="photo", image="photo", encoder=image_encoder
    )
    new = subjlab.read_features(photo_study / "new.csv", item="photo", image="photo")
    model = PanelClassifier().fit(panel)
    np.testing.assert_allclose(model.predict_proba(new), model.predict_proba(panel.features))


def test_report_parameters_get_absolute_cache_and_encoder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny").mkdir()
    reading = {"text": ["a", "b"], "encoder": {"a": "tiny", "b": "lab/tiny"}}
    parameters = add_default_cache({"reading": reading}, "out")
    assert convert_reading_paths(parameters, Path.absolute)["reading"] == {
        "text": ["a", "b"],
        "encoder": {"a": str(tmp_path / "tiny"), "b": "lab/tiny"},
        "cache_directory": str(tmp_path / "out" / ".subjlab" / "cache"),
    }
    assert add_default_cache(parameters, "other") == parameters
    assert add_default_cache({"reading": {"item": "id"}}, "out") == {"reading": {"item": "id"}}
