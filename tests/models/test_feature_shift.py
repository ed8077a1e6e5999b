"""Blank and shifted columns are named and cost their answers; ordinary data costs almost none."""

import numpy as np
import pandas as pd
import pytest

from subjlab import PanelClassifier
from subjlab.core.features import FeatureEncoder
from subjlab.core.panel import make_panel
from subjlab.models.feature_shift import FeatureProfile, FeatureShiftWarning
from tests.conftest import run_cli

pytestmark = pytest.mark.filterwarnings("error")


def simulate_features(item_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "centered": rng.normal(size=item_count),
            "height": rng.normal(170, 10, item_count),
            "skewed": rng.lognormal(0, 1.5, item_count),
            "count": rng.poisson(0.3, item_count),
            "flag": rng.random(item_count) < 0.05,
            "optional": np.where(rng.random(item_count) < 0.6, np.nan, rng.random(item_count)),
            "site": rng.choice(["a", "b"], item_count),
        }
    )


FEATURES, NEW_FEATURES = simulate_features(200, 0), simulate_features(200, 1)


@pytest.fixture(scope="module")
def model():
    ratings = pd.DataFrame({"level": (3 + 1.5 * FEATURES["centered"]).round().clip(1, 5)})
    panel = make_panel(pd.concat(dict.fromkeys("ab", ratings)).swaplevel(), FEATURES)
    return PanelClassifier(per_rater=False).fit(panel)


@pytest.mark.parametrize(
    ("name", "factor", "offset"),
    [
        ("centered", 1000, 0),
        ("centered", 5, 0),
        ("centered", 0.01, 0),
        ("centered", 0, 0),
        ("centered", 1, 3),
        ("height", 1 / 2.54, 0),
        ("skewed", 0.001, 0),
        ("skewed", 1000, 0),
        ("height", np.nan, 0),
        ("optional", np.nan, 0),
        ("site", None, None),
    ],
)
def test_changed_column_is_named_and_its_items_are_unsure(model, name, factor, offset):
    values = None if factor is None else factor * NEW_FEATURES[name] + offset
    features = NEW_FEATURES.assign(**{name: values})
    with pytest.warns(FeatureShiftWarning, match=f" in {name}, so"):
        answers = model.predict(features)
    assert (answers == "unsure").all(axis=None)
    scores = model.predict_scores(features, warn=False)
    assert (scores["low"] == 1).all() and (scores["high"] == 5).all()


def test_outlier_costs_only_its_own_answer_and_is_named_in_a_one_row_table(model):
    features = NEW_FEATURES[:20].assign(height=[1700, *NEW_FEATURES["height"][1:20]])
    expected, answers = model.predict(NEW_FEATURES[:20]), model.predict(features)
    assert answers["level"][0] == "unsure" != expected["level"][0]
    assert answers[1:].equals(expected[1:])
    with pytest.warns(FeatureShiftWarning, match="height"):
        model.predict_proba(features[:1])


@pytest.mark.parametrize("batch_size", [1, 3, 10, 50, 2000])
def test_ordinary_batches_keep_their_answers(model, batch_size):
    affected = [
        model.profile_.compare(model.learner_.encoder, simulate_features(batch_size, seed))
        for seed in range(1, 60)
    ]
    assert np.mean([shift.is_affected for shift in affected]) < 0.01


def test_visits_of_one_new_patient_are_not_a_shift():
    rng = np.random.default_rng(0)
    groups = np.arange(130).repeat(10)
    table = pd.DataFrame(rng.normal(size=(130, 8))[groups] + rng.normal(0, 0.1, (1300, 8)))
    encoder = FeatureEncoder.fit(table[:300])
    profile = FeatureProfile.fit(encoder, table[:300], groups[:300])
    shifts = [profile.compare(encoder, table[groups == group]) for group in range(30, 130)]
    assert np.mean([shift.is_affected for shift in shifts]) <= 0.02


def test_predict_command_names_columns_on_standard_error(model, tmp_path):
    model.save(tmp_path / "model.npz")
    features = NEW_FEATURES.assign(height=NEW_FEATURES["height"] / 100, skewed=np.nan)
    features.astype({"flag": int}).to_csv(tmp_path / "new.csv", index_label="item")
    result = run_cli("predict", tmp_path / "model.npz", tmp_path / "new.csv")
    assert "units) in height" in result.stderr and "training in skewed" in result.stderr
    assert "Warning" not in result.stderr
    assert result.stdout.count("unsure") == len(features)
