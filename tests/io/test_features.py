"""Tests of reading features and groups."""

import numpy as np
import pandas as pd
import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import WIDE_TABLE, expect_input_error


def test_features_are_joined_by_id_and_reported(write_file):
    features = write_file("item,size,hue,one\nnew,3,red,1\n7,n/a,blue,1\n007,1,red,1\n", "f.csv")
    panel = read_panel(WIDE_TABLE, features)
    assert panel.features.loc["007"].tolist() == [1, "red", 1]
    assert np.isnan(panel.features.loc["7", "size"])
    assert list(panel.items[~panel.has_features]) == ["NA"]
    for fragment in ("1 rated item without", "categories (hue)", "values (size)", "value (one)"):
        assert fragment in repr(panel)


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        ("item,f\nx1,1\n", ["no item in common", "007", "x1"]),
        ("item,f\n7,1\nNA,-inf\n", ["row 3", "'f'", "item NA"]),
        ("item,f\n7,1\nNA,big\n", ["row 3", "'big'", "--ignore"]),
        ("item,f\n7,1\n7,2\n", ["row 3", "listed again"]),
        ("item,patient,subject\n7,1,2\n", ["--group"]),
        ("f,g\n1,2\n", ["no item column"]),
    ],
)
def test_invalid_features_raise_input_error(write_file, content, fragments):
    with expect_input_error("f.csv", *fragments):
        read_panel(WIDE_TABLE, write_file(content, "f.csv"))


def test_group_ids_are_excluded_from_features():
    ratings = pd.DataFrame({"item": range(20), "rater": "r", "x": [0, 1] * 10})
    features = pd.DataFrame({"item": range(20), "f": range(20)})
    group_ids = np.arange(20) // 2
    codes = [f"c{group_id}" for group_id in group_ids]
    for panel in (
        read_panel(ratings, features.assign(Patient_ID=group_ids)),
        read_panel(ratings.assign(subject=group_ids), features),
        read_panel(ratings, features.assign(scan=codes, patient=1), "scan"),
        read_panel(
            ratings, features.assign(person=codes, file=[f"{index}.png" for index in range(20)])
        ),
    ):
        assert panel.groups.tolist() == group_ids.tolist()
        assert (list(panel.features), panel.states) == (["f"], ["x"])
    for column in ({"scan": codes}, {"scan_id": group_ids}):
        with expect_input_error("repeating ids", "--group scan"):
            read_panel(ratings, features.assign(**column))
    with expect_input_error("second group", "--rater subject"):
        read_panel(WIDE_TABLE.assign(subject=range(5)))


def test_items_with_identical_features_share_split_group():
    panel = read_panel(WIDE_TABLE, pd.DataFrame({"item": ["007", "7", "NA"], "f": [1, 2, 1]}))
    assert pd.factorize(panel.split_groups)[0].tolist() == [0, 1, 0]
