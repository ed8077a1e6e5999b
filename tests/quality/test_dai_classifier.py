"""``QoSTDClassifier`` and its six retraining steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import pearsonr
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import parametrize_with_checks

from subjlab import InputError, QoSTDClassifier
from subjlab.models.estimators import compute_signed_scores, make_estimator


def simulate_separable_state():
    """Return three noisy copies of a bimodal latent variable, and its scores from 0 to 3."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=120) + np.repeat([-2, 2], 60)
    return latent[:, None] + rng.normal(size=(120, 3)), np.ceil(latent).clip(0, 3)


X, SCORES = simulate_separable_state()

EXPECTED_FAILED_CHECKS = {
    "check_classifiers_classes": "The target is a score, so it cannot be text.",
    "check_classifiers_regression_target": "Scores may be continuous.",
    "check_classifier_not_supporting_multiclass": "Several scores are degrees of one class.",
    "check_supervised_y_no_nan": "NaN means unrated.",
}


@parametrize_with_checks(
    [QoSTDClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_svm_signed_scores_match_decision_function():
    svm = make_estimator("svm").fit(X, SCORES > 0)
    assert_allclose(compute_signed_scores(svm, X), svm.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("estimator", ["svm", "discriminant", "tree", GaussianNB()], ids=str)
def test_each_estimator_learns_separable_state(estimator):
    model = QoSTDClassifier(estimator).fit(X, SCORES)
    assert model.history_["con_ori"][0] > 0.8
    assert model.predict([[-3, -3, -3], [4, 4, 4]]).tolist() == [0, 1]
    assert model.score(X, SCORES) > 0.9


def test_first_round_matches_equations_and_later_rounds_keep_assigned_items():
    model = QoSTDClassifier("discriminant").fit(X, SCORES)
    assert model.gave_up_ == ""
    history, eigenfeatures = model.history_, model.eigenfeatures_.transform(X)
    discriminant = make_estimator("discriminant").fit(eigenfeatures, SCORES > 0)
    margins = discriminant.decision_function(eigenfeatures)
    for weight, suffix in ((model.qostd_, ""), (1, "_ori")):
        likelihoods = expit(model.slope_ * weight * margins)
        is_assigned = abs(likelihoods - 0.5) > 0.49
        expected_con = pearsonr(SCORES[is_assigned], likelihoods[is_assigned]).statistic
        assert history["recall" + suffix][0] == is_assigned.mean()
        assert history["con" + suffix][0] == pytest.approx(expected_con)
    assert len(history) > 1
    assert_allclose(history["items"][1:], 120 * history["recall"][:-1])
    assert history["con"][model.best_round_ - 1] == pytest.approx(history["con"].max())


@pytest.mark.parametrize(
    ("parameters", "scores", "reason"),
    [
        ({"gate": 0.999}, SCORES, "below the gate"),
        ({"min_con": 0.999}, SCORES, "Con is too low"),
        ({"slope": 1e-6}, SCORES, "no round has a Con"),
        ({}, np.zeros_like(SCORES), "one class"),
        ({}, 1 + SCORES, "one class"),
        ({}, np.full_like(SCORES, np.nan), "one class"),
        ({}, np.where(np.arange(120) % 20 == 0, SCORES, np.nan), "too few"),
    ],
)
def test_abandoned_fit_records_reason_and_assigns_unsure(parameters, scores, reason):
    model = QoSTDClassifier("discriminant", **parameters).fit(X, scores)
    assert reason in model.gave_up_
    assert set(model.assign(X)) == {"unsure"}
    assert set(model.predict(X)) <= {0, 1}


def test_fit_stops_at_max_rounds():
    model = QoSTDClassifier("discriminant", max_rounds=1).fit(X, SCORES)
    assert (len(model.history_), model.stopped_) == (1, "the round limit was reached")


def test_fit_and_score_ignore_unrated_items():
    scores = np.where(np.arange(120) >= 90, np.nan, SCORES)
    model = QoSTDClassifier("discriminant").fit(X, scores)
    assert model.history_["items"][0] == 90
    assert model.score(X, scores) == pytest.approx(model.score(X[:90], scores[:90]))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"estimator": "forest"}, "no model 'forest'"),
        ({"t_min": 0.6}, "t_min"),
        ({"t_max": 1}, "t_max"),
        ({"assigned": 85}, "assigned"),
        ({"slope": -1}, "slope"),
        ({"weights": 0.5}, "weights"),
        ({"max_rounds": 2.5}, "max_rounds"),
        ({"min_recall": None}, "min_recall"),
        ({"min_con": "high"}, "min_con"),
    ],
)
def test_invalid_parameter_raises_input_error(parameters, message):
    with pytest.raises(InputError, match=message):
        QoSTDClassifier(**parameters).fit(X, SCORES)


def test_invalid_arrays_raise_input_error():
    model = QoSTDClassifier("discriminant")
    with pytest.raises(InputError, match="NaN"):
        model.fit(np.full_like(X, np.nan), SCORES)
    with pytest.raises(InputError, match="one score per row"):
        model.fit(X, SCORES[1:])
    with pytest.raises(InputError, match="2 features"):
        model.fit(X, SCORES).predict(X[:, :2])
