"""Tests of the URD components, each against an independent computation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel

from subjlab.active import urd

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(40, 3))


def test_representativeness_matches_conditional_variance():
    kernel, expected = rbf_kernel(X, gamma=0.5) + 0.2 * np.eye(40), []
    for item in range(40):
        is_other = np.arange(40) != item
        explained = kernel[item, is_other] @ np.linalg.solve(
            kernel[is_other][:, is_other], kernel[is_other, item]
        )
        expected.append(0.5 * np.log(1.2 / (1.2 - explained)))
    assert_allclose(
        urd.GaussianProcessInformation(X, 0.5, 0.2).compute_information(), expected, atol=1e-10
    )


@pytest.mark.parametrize("removed_indices", [[], [3], [30, 2, 17], list(range(1, 40))], ids=len)
def test_downdate_matches_refit(removed_indices):
    removed_indices = np.array(removed_indices, int)
    expected = urd.GaussianProcessInformation(
        np.delete(X, removed_indices, axis=0), 0.5
    ).compute_information()
    assert_allclose(
        urd.GaussianProcessInformation(X, 0.5).compute_information(removed_indices),
        expected,
        atol=1e-9,
    )


def test_local_representativeness_is_exact_with_all_neighbors():
    points, rows = np.r_[X, X[:3]], np.array([41, 5, 1])
    exact = urd.GaussianProcessInformation(points, 0.5).compute_information()
    assert_allclose(urd.compute_local_representativeness(points, 0.5, neighbor_count=99), exact)
    assert_allclose(urd.compute_local_representativeness(points, 0.5, 0.1, 99, rows), exact[rows])


def test_local_representativeness_preserves_ranks_and_is_lower_bound():
    points = np.random.default_rng(0).normal(size=(400, 6))
    exact = urd.GaussianProcessInformation(points, 0.3).compute_information()
    local = urd.compute_local_representativeness(points, 0.3)
    assert spearmanr(local, exact)[0] > 0.95
    assert (local <= exact + 1e-9).all()


def test_local_representativeness_is_non_negative_for_isolated_rows():
    for noise in np.arange(1, 100) / 100:
        assert urd.compute_local_representativeness(100 * np.eye(3), 1, noise).min() >= 0


@pytest.mark.parametrize("seed_indices", [[0, 1], [5, 9, 20, 31]], ids=len)
def test_kernel_kmeans_with_linear_kernel_matches_kmeans(seed_indices):
    clusters, distances = urd.fit_kernel_kmeans(X @ X.T, np.array(seed_indices))
    reference = KMeans(len(seed_indices), init=X[seed_indices], n_init=1, tol=0).fit(X)
    assert_array_equal(clusters, reference.labels_)
    assert_allclose(distances, reference.transform(X) ** 2, atol=1e-8)


def test_select_diverse_rows_returns_cluster_medoids():
    points = np.array([0, 0.1, 0.2, 5, 5.1, 5.2, 9, 9.1, 9.2])[:, None]
    assert sorted(urd.select_diverse_rows(points, 1, 3)) == [1, 4, 7]
    assert sorted(urd.select_diverse_rows(np.zeros((3, 1)), 1, 5)) == [0, 1, 2]


@pytest.mark.parametrize(("beta", "expected_index"), [(1, 0), (0.5, 1), (0, 2)])
def test_beta_weights_uncertainty_against_representativeness(beta, expected_index):
    uncertainty, representativeness = np.array([0.9, 0.6, 0.1]), np.array([0.1, 0.6, 0.9])
    assert urd.select_urd_batch(X[:3], uncertainty, representativeness, 1, 1, beta, 1).tolist() == [
        expected_index
    ]


def test_local_urd_batch_matches_exact_batch(monkeypatch):
    uncertainty = np.random.default_rng(1).random(30)
    exact = urd.select_large_urd_batch(X[:30], uncertainty, 0.5, 3, 0.5, 3, 0.1)
    monkeypatch.setattr(urd, "MAX_EXACT_ROWS", 10)
    assert_array_equal(urd.select_large_urd_batch(X[:30], uncertainty, 0.5, 3, 0.5, 3, 0.1), exact)


def test_density_matches_mean_cosine_similarity():
    assert_allclose(urd.compute_density(X), (1 + cosine_similarity(X).mean(axis=1)) / 2)
