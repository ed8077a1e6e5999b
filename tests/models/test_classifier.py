"""``PanelClassifier``: calibrated probabilities, bounded errors, and features matched by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from subjlab import InputError, PanelClassifier, read_panel
from subjlab.core.panel import make_panel

pytestmark = pytest.mark.filterwarnings("error")


def simulate_items(item_count, seed):
    """Return features, and true answers to a predictable, a random and a named question."""
    rng = np.random.default_rng(seed)
    features = pd.DataFrame(rng.normal(size=(item_count, 3)), columns=["x", "y", "z"])
    truth = {
        "predictable": (rng.random(item_count) < expit(3 * features["x"])).astype(float),
        "random": (rng.random(item_count) < 0.5).astype(float),
        "size": pd.cut(features["y"], [-9, -0.5, 0.5, 9], labels=["s", "m", "l"]).astype(str),
    }
    return features, pd.DataFrame(truth)


FEATURES, TRUTH = simulate_items(300, 0)
TEST_FEATURES, TEST_TRUTH = simulate_items(3000, 1)
RATINGS = pd.concat(
    dict.fromkeys(["ann", "bo", "cy"], TRUTH)
    | {
        "dissenter": TRUTH.assign(predictable=(FEATURES["z"] > 0).astype(float)),
        "infrequent": TRUTH[:3],
    }
).swaplevel()
PANEL = make_panel(RATINGS, FEATURES)


@pytest.fixture(scope="module")
def model():
    return PanelClassifier().fit(PANEL)


def test_probabilities_are_calibrated_on_test_items(model):
    probabilities = model.predict_proba(TEST_FEATURES)
    assert probabilities.columns.tolist() == PANEL.states
    bins = pd.cut(probabilities["predictable"], [0, 0.2, 0.5, 0.8, 1])
    residuals = (TEST_TRUTH["predictable"] - probabilities["predictable"]).groupby(bins).mean()
    assert residuals.abs().max() < 0.1
    assert probabilities["random"].between(0.3, 0.7).mean() > 0.95
    assert_allclose(probabilities.filter(like="size=").sum(axis=1), 1)


def test_max_error_bounds_both_error_rates_and_controls_coverage():
    coverages = []
    for max_error in (0.05, 0.1, 0.2):
        model = PanelClassifier(max_error=max_error, per_rater=False).fit(PANEL)
        answers, truth = model.predict(TEST_FEATURES)["predictable"], TEST_TRUTH["predictable"]
        for answer, wrong_label in (("present", 0), ("absent", 1)):
            labels = truth[answers == answer]
            assert (labels == wrong_label).sum() <= (max_error + 0.02) * len(labels)
        coverages.append((answers != "unsure").mean())
    assert coverages[0] < coverages[1] < coverages[2]
    assert coverages[2] > 0.6


def test_unpredictable_state_is_always_unsure_with_note(model):
    assert set(model.predict(TEST_FEATURES)["random"]) == {"unsure"}
    notes = model.zones_.set_index("state")["note"]
    assert "no answer" in notes["random"] and notes["predictable"] == ""


def test_at_most_one_named_answer_is_present(model):
    assert (model.predict(TEST_FEATURES).filter(like="size=") == "present").sum(axis=1).max() == 1


def test_dissenting_rater_gets_separate_head(model):
    probabilities = model.predict_proba(TEST_FEATURES, rater="dissenter")["predictable"]
    assert roc_auc_score(TEST_FEATURES["z"] > 0, probabilities) > 0.85
    for rater in ("ann", "infrequent"):
        assert (
            roc_auc_score(
                TEST_FEATURES["x"] > 0,
                model.predict_proba(TEST_FEATURES, rater=rater)["predictable"],
            )
            > 0.9
        )


def test_predict_matches_columns_by_name_and_preserves_item_ids(model):
    table = TEST_FEATURES[:4].set_axis(["d", "a", "a", "007"])
    shuffled = table[["z", "x", "y"]].assign(extra="text").rename_axis("item").reset_index()
    assert_frame_equal(model.predict_proba(shuffled), model.predict_proba(table))
    assert model.predict(shuffled).index.tolist() == ["d", "a", "a", "007"]


def test_prediction_does_not_depend_on_batch(model):
    assert_frame_equal(
        model.predict_proba(TEST_FEATURES[5:6]), model.predict_proba(TEST_FEATURES)[5:6]
    )
    assert model.predict(TEST_FEATURES[:0]).shape == (0, 5)


def test_predict_imputes_nan_and_abstains_if_all_features_are_missing(model):
    answers = model.predict(pd.DataFrame({"x": [2, np.nan], "y": np.nan, "z": np.nan}))
    assert answers["predictable"][0] == "present"
    assert set(answers.iloc[1]) == {"unsure"}


def test_invalid_arguments_raise_descriptive_errors(model):
    with pytest.raises(InputError, match="lack columns.*y"):
        model.predict(TEST_FEATURES.drop(columns="y"))
    with pytest.raises(InputError, match="must be a DataFrame"):
        model.predict(TEST_FEATURES.to_numpy())
    with pytest.raises(InputError, match="no rater 'di'.*ann"):
        model.predict_proba(TEST_FEATURES, rater="di")
    with pytest.raises(NotFittedError):
        PanelClassifier().predict(TEST_FEATURES)
    with pytest.raises(InputError, match="max_error"):
        PanelClassifier(max_error=10).fit(PANEL)
    with pytest.raises(InputError, match="needs features"):
        PanelClassifier().fit(make_panel(RATINGS))


def test_anonymous_panel_has_no_rater_heads():
    model = PanelClassifier().fit(make_panel(RATINGS, FEATURES, anonymous=True))
    with pytest.raises(InputError, match="anonymous"):
        model.predict_proba(TEST_FEATURES, rater="ann")


@pytest.mark.parametrize(
    "estimator",
    [Ridge(), make_pipeline(StandardScaler(), LogisticRegression())],
    ids=["regressor", "pipeline"],
)
def test_custom_estimator_handles_state_that_is_never_present(estimator):
    model = PanelClassifier(estimator).fit(make_panel(RATINGS.assign(never=0), FEATURES))
    for rater in (None, "ann"):
        probabilities = model.predict_proba(TEST_FEATURES, rater)
        assert roc_auc_score(TEST_TRUTH["predictable"], probabilities["predictable"]) > 0.88
        assert probabilities["never"].max() < 0.05


def test_predict_never_marks_all_named_answers_absent():
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"item": range(300), "x": rng.normal(size=300)})
    ratings = pd.DataFrame({"item": range(300), "genre": rng.choice(list("abcdefghij"), 300)})
    model = PanelClassifier(max_error=0.2).fit(read_panel(ratings, features))
    model.thresholds_[0] = 0.5
    answers = model.predict(features)
    assert (answers == "absent").sum(axis=1).max() == 9


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_error", "0.1"),
        ("max_error", 0),
        ("max_error", np.nan),
        ("random_state", -1),
        ("random_state", "seed"),
        ("estimator", Ridge),
    ],
)
def test_fit_error_names_invalid_parameter(name, value):
    with pytest.raises(InputError, match=name):
        PanelClassifier(**{name: value}).fit(PANEL)


def test_fit_rejects_dataframe():
    with pytest.raises(InputError, match="panel must be a Panel; got DataFrame"):
        PanelClassifier().fit(FEATURES)
