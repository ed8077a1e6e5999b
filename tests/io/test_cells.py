"""Tests of number and id parsing."""

import pytest

from subjlab.io.reader import read_panel
from tests.io.helpers import TWO_ROW_CSV, expect_input_error


@pytest.mark.parametrize(
    ("content", "fragments"),
    [
        ("Title\n\n" + TWO_ROW_CSV + "\nc,r,high\n", ["row 7", "'x'", "'high'", "--named"]),
        (TWO_ROW_CSV + 'c,r,"1,234"\n', ["row 4", "'1,234'", "thousands"]),
        ("item;rater;x\na;r;0,5\nb;r;1.234\n", ["row 3", "'1.234'", "thousands"]),
        ("item,rater,x\na,r,10%\nb,r,0.2\n", ["row 2", "'10%'"]),
        (TWO_ROW_CSV + "c,r,inf\n", ["row 4", "item c"]),
        (TWO_ROW_CSV + "1.23E+15,r,1\n", ["row 4", "rounded"]),
    ],
)
def test_invalid_cell_error_names_file_and_location(write_file, content, fragments):
    with expect_input_error("ratings.csv", *fragments):
        read_panel(write_file(content))
