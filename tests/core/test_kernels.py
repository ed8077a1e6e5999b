"""Tests of the kernels against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics.pairwise import rbf_kernel

from subjlab.core import kernels

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(40, 3))


def test_kernels_match_sklearn():
    assert_allclose(kernels.compute_gaussian_kernel(X, X[:5], 0.3), rbf_kernel(X, X[:5], 0.3))
    assert_allclose(kernels.compute_matern_kernel(X, X[:5], 4), Matern(0.5, nu=1.5)(X, X[:5]))
    assert_allclose(
        kernels.compute_exponential_kernel(X, X[:5]), Matern(1, nu=0.5)(X, X[:5]), atol=2e-5
    )
