"""Feature encoding, imputation and scaling."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subjlab.core.errors import InputError
from subjlab.core.features import FeatureEncoder, RangeScaler

pytestmark = pytest.mark.filterwarnings("error")


def test_encoder_imputes_training_median_and_drops_constant_columns():
    train = pd.DataFrame({"x": [1, 2, 9], "same": 5, "kind": ["a", "b", None]})
    train["blank"] = pd.array([None] * 3, "Float64")
    test = pd.DataFrame({"kind": ["b", "unseen"], "x": [np.nan, 100]})
    assert FeatureEncoder.fit(train).impute(test).tolist() == [[2, 0, 1], [100, 0, 0]]


def test_encoder_treats_object_dtype_numbers_as_numeric():
    table = pd.DataFrame({"x": [1.5, 2, 7]}, dtype=object)
    assert FeatureEncoder.fit(table).impute(table).tolist() == [[1.5], [2], [7]]


def test_encoder_matches_category_codes_read_as_floats():
    encoder = FeatureEncoder.fit(pd.DataFrame({"site": ["1", "10"]}))
    assert encoder.impute(pd.DataFrame({"site": [10, np.nan]})).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"y": [1]}), "lack columns.*x"),
        (pd.DataFrame({"x": ["1", "high"]}), "item 1 has 'high'"),
        (pd.DataFrame({"x": [1, np.inf]}), "x is infinite for item 1"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "more than one column named x"),
    ],
)
def test_encoder_error_names_invalid_feature(table, message):
    with pytest.raises(InputError, match=message):
        FeatureEncoder.fit(pd.DataFrame({"x": [1, 2]})).impute(table)


def test_range_scaler_is_unit_invariant_and_accepts_nan_and_constant_columns():
    X = np.c_[np.random.default_rng(0).normal(size=(50, 2)), np.ones(50), np.full(50, np.nan)]
    rescaled = X * [1000, 0.001, 1, 1] + 7
    assert_allclose(
        RangeScaler.fit(X).transform(X), RangeScaler.fit(rescaled).transform(rescaled), atol=1e-9
    )
    assert not RangeScaler.fit(X).transform(X)[:, 2:].any()


def test_range_scaler_keeps_component_whose_loadings_sum_to_zero():
    X = np.zeros((20, 200))
    X[:, 0], X[:, 1] = np.arange(20) % 2, 1 - np.arange(20) % 2
    scaled = RangeScaler.fit(X).transform(X)
    assert np.linalg.norm(scaled[0] - scaled[1]) == pytest.approx(2**0.5)
