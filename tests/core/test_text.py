"""Natural sorting and message formatting."""

import pandas as pd
import pytest

from subjlab.core.text import format_name_list, sort_naturally

pytestmark = pytest.mark.filterwarnings("error")


def test_sort_naturally_orders_digit_runs_numerically():
    assert sort_naturally(pd.Index(["s10", "s2", "a", "s02", "s2"])).tolist() == [
        "a",
        "s02",
        "s2",
        "s10",
    ]


def test_sort_naturally_does_not_depend_on_input_order():
    expected = ["a-1", "a01", "a1"]
    assert sort_naturally(pd.Index(expected)).tolist() == expected
    assert sort_naturally(pd.Index(expected[::-1])).tolist() == expected


def test_format_name_list_never_omits_exactly_one_name():
    assert format_name_list("abc", 2) == "a, b, c"
    assert format_name_list("abcd", 2) == "a, b and 2 more"
