"""Parsing of notebook parameters from the command line."""

import pytest

from subjlab import InputError
from subjlab.reporting.parameters import parse_parameter


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("group", "007", "007"),
        ("raters", "007,bo", ["007", "bo"]),
        ("models", '["svm", "tree"]', ["svm", "tree"]),
        ("weights", "0.3,0.7", [0.3, 0.7]),
        ("slope", "None", None),
        ("full_size", "True", True),
        ("max_error", "0.5", 0.5),
        ("gate", "0", 0),
    ],
)
def test_parse_parameter_converts_text_by_spec(name, text, expected):
    assert parse_parameter(name, text) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [("max_error", "0"), ("t_min", "0.5"), ("gate", "True"), ("weights", "0.3"), ("seed", "1.0")],
)
def test_parse_parameter_rejects_invalid_value(name, text):
    with pytest.raises(InputError, match=f"{name} must be"):
        parse_parameter(name, text)
