"""Tests of margin uncertainty and of probabilities derived from margins."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.svm import SVC, LinearSVC

from subjlab.active import uncertainty
from subjlab.core.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(40, 3))


def test_margin_uncertainty_known_values():
    probabilities = np.array([[0.5, 0.2, 0.3], [0, 1, 0], [0.4, 0.4, 0.2]])
    assert_allclose(uncertainty.compute_margin_uncertainty(probabilities), [0.8, 0, 1])


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_svm_probabilities_match_pairwise_coupling(class_count):
    points, y = make_blobs(200, centers=class_count, cluster_std=2, random_state=0)
    svm = SVC(C=10, gamma=0.1, decision_function_shape="ovo").fit(points[:60], y[:60])
    margins = svm.decision_function(points).reshape(200, -1) * (-1 if class_count == 2 else 1)
    denominators = np.ones((200, class_count))
    for margin, (first, second) in zip(margins.T, combinations(range(class_count), 2), strict=True):
        denominators[:, first] += np.exp(-uncertainty.MARGIN_SLOPE * margin)
        denominators[:, second] += np.exp(uncertainty.MARGIN_SLOPE * margin)
    probabilities = uncertainty.predict_svm_probabilities(svm, points)
    assert_allclose(probabilities, 1 / denominators / (1 / denominators).sum(axis=1, keepdims=True))
    assert np.mean(probabilities.argmax(axis=1) == svm.predict(points)) >= 0.97


def test_svm_probabilities_support_one_label_per_class():
    svm = SVC(C=10, gamma=0.5).fit(X[:4], list("abcd"))
    probabilities = uncertainty.predict_class_probabilities(svm, X[:4])
    assert probabilities.argmax(axis=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("class_count", [2, 4])
def test_probabilities_from_margins_preserve_predicted_class(class_count):
    model = LinearSVC().fit(X, np.arange(40) % class_count)
    assert_array_equal(
        uncertainty.predict_class_probabilities(model, X).argmax(axis=1), model.predict(X)
    )


def test_one_versus_one_margins_raise_input_error():
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X, np.arange(40) % 4)
    with pytest.raises(InputError, match="one margin per class"):
        uncertainty.predict_class_probabilities(model, X)
