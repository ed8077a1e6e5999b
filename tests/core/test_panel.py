"""Panel construction, targets and groups."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from subjlab.core.errors import InputError
from subjlab.core.panel import make_panel

pytestmark = pytest.mark.filterwarnings("error")


RATINGS = pd.DataFrame(
    [
        ("i1", "ann", 1, "red"),
        ("i1", "ann", 4, "red"),
        ("i1", "bo", 2, "blue"),
        ("i2", "ann", 5, "red"),
        ("i2", "bo", np.nan, "blue"),
        ("i10", "bo", 3, None),
    ],
    columns=["item", "rater", "sweet", "colour"],
).set_index(["item", "rater"])
FEATURES = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, ["i1", "i2", "i3"])
PANEL = make_panel(RATINGS, FEATURES, present_above=1)


def test_panel_reports_rated_items_and_feature_availability():
    assert PANEL.items.tolist() == ["i1", "i2", "i3", "i10"]
    assert PANEL.states == ["sweet", "colour=blue", "colour=red"]
    assert PANEL.rated.tolist() == [True, True, False, True]
    assert PANEL.has_features.tolist() == [True, True, True, False]
    assert "3 rated items and 1 unrated; 2 raters (ann, bo); 10 ratings." in repr(PANEL)


def test_xy_returns_degrees_above_threshold_and_nan_if_unrated():
    X, y = PANEL.xy("sweet", rater="ann")
    assert X.index.tolist() == y.index.tolist() == ["i1", "i2", "i3"]
    assert_allclose(y, [1.5, 4, np.nan])
    assert_allclose(PANEL.xy("sweet", rater="bo")[1], [1, np.nan, np.nan])
    assert_allclose(PANEL.xy("colour=red", rater="bo")[1], [0, 0, np.nan])


def test_xy_returns_modal_answer_and_first_on_tie():
    assert PANEL.xy("colour")[1].fillna("unrated").tolist()[1:] == ["blue", "unrated"]


def test_xy_counts_retests_as_one_vote():
    assert PANEL.xy("sweet")[1]["i1"] == pytest.approx((1.5 + 1) / 2)
    assert PANEL.xy("colour")[1]["i1"] == "blue"


def test_xy_error_lists_valid_states_and_raters():
    with pytest.raises(InputError, match="no state 'sour'.*sweet"):
        PANEL.xy("sour")
    with pytest.raises(InputError, match="no rater 'cy'.*ann, bo"):
        PANEL.xy("sweet", rater="cy")


def test_split_groups_merges_groups_with_identical_features():
    ratings = pd.DataFrame({"s": 1}, pd.MultiIndex.from_product([range(5), ["ann"]]))
    features, groups = pd.DataFrame({"x": [1, 2, 2, 3, 4]}), pd.Series(["a", "a", "b", "b", None])
    panel = make_panel(ratings, features, groups)
    assert pd.factorize(panel.groups)[0].tolist() == [0, 0, 1, 1, 2]
    assert pd.factorize(panel.split_groups)[0].tolist() == [0, 0, 0, 0, 1]
    assert panel.is_learnable
    assert not make_panel(ratings, features * 0).is_learnable


def test_iterate_rater_degrees_averages_retests():
    by_rater = {
        rater: degrees.tolist() for rater, _, degrees in PANEL.iterate_rater_degrees("sweet")
    }
    assert by_rater == {"ann": [1.5, 4], "bo": [1]}
