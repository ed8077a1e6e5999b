"""Parse and validate notebook parameters, whose defaults are in the notebooks.

This module imports no third-party library, so that the command line rejects bad arguments quickly.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from math import inf
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from subjlab.core.errors import InputError

DEFAULT_DATASET = "lidc"
READ_OPTION_NAMES = (
    *("item", "rater", "ignore", "named", "rater_columns", "item_columns", "anonymous"),
    *("questions", "missing_values", "exclude_raters", "encoding", "candidate_features"),
    *("text", "image", "encoder", "cache_directory"),
)
# The parameters that may hold the path of one input file.
PATH_PARAMETER_NAMES = ("features", "codebook", "gold")
# These go to read_panel under their own names, beside those in "reading".
PANEL_PARAMETER_NAMES = ("codebook", "gold", "candidates")
# The first line of the cell that papermill injects.
INJECTED_CELL_HEADER = "# Parameters"
# The upper bound of integers that need no tighter one. It is below NumPy's 2**32 limit for seeds.
MAX_INTEGER = 10**9


@dataclass(frozen=True)
class ParameterSpec:
    """A parameter's description for error messages, its validator, and its command-line parser."""

    expected: str
    is_valid: Callable[[Any], bool]
    parse: Callable[[str], Any] = ast.literal_eval


def make_number_spec(
    minimum: float, maximum: float, *, brackets: Literal["[]", "(]", "[)", "()"] = "[]"
) -> ParameterSpec:
    """Return the spec of a number in an interval. A round bracket excludes its bound."""
    left_bracket, right_bracket = brackets[0], brackets[1]

    def is_valid(value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, int | float):
            return False
        satisfies_minimum = value > minimum if left_bracket == "(" else value >= minimum
        satisfies_maximum = value < maximum if right_bracket == ")" else value <= maximum
        return satisfies_minimum and satisfies_maximum

    interval = f"{left_bracket}{minimum:g}, {maximum:g}{right_bracket}"
    return ParameterSpec(f"a number in {interval}", is_valid)


def make_integer_spec(minimum: int, maximum: int = MAX_INTEGER) -> ParameterSpec:
    """Return the spec of an integer within inclusive bounds. Booleans are invalid."""
    return ParameterSpec(
        f"an integer from {minimum} to {maximum:,}",
        lambda value: type(value) is int and minimum <= value <= maximum,
    )


def make_choice_spec(*choices: str) -> ParameterSpec:
    return ParameterSpec(f"one of {', '.join(choices)}", lambda value: value in choices, str)


def make_list_spec(element_spec: ParameterSpec, length: int | None = None) -> ParameterSpec:
    """Return the spec of a non-empty list, written ``a,b`` or ``[a, b]`` on the command line."""

    def is_valid(value: Any) -> bool:
        if not isinstance(value, list) or not value:
            return False
        if length is not None and len(value) != length:
            return False
        return all(map(element_spec.is_valid, value))

    def parse_list(text: str) -> list[Any]:
        return [element_spec.parse(part.strip(" '\"")) for part in text.strip("[]").split(",")]

    expected = f"a list of {length or 'one or more'}, each {element_spec.expected}"
    return ParameterSpec(expected, is_valid, parse_list)


def make_string_or_list_spec(element_spec: ParameterSpec) -> ParameterSpec:
    """Return a list spec that also accepts one string, since ``papermill -p`` has no lists."""
    list_spec = make_list_spec(element_spec)

    def is_valid(value: Any) -> bool:
        return list_spec.is_valid([value] if isinstance(value, str) else value)

    return ParameterSpec(list_spec.expected, is_valid, list_spec.parse)


def make_optional_spec(spec: ParameterSpec) -> ParameterSpec:
    return ParameterSpec(
        f"None or {spec.expected}",
        lambda value: value is None or spec.is_valid(value),
        lambda text: None if text == "None" else spec.parse(text),
    )


STRING_SPEC = ParameterSpec("a string", lambda value: isinstance(value, str), str)
BOOLEAN_SPEC = ParameterSpec("True or False", lambda value: isinstance(value, bool))
ID_SPEC = ParameterSpec("a name", lambda value: isinstance(value, str | int), str)
PATHS_SPEC = ParameterSpec(
    "a path or a list of paths", lambda value: isinstance(value, str | list), lambda text: [text]
)
CODEBOOK_SPEC = ParameterSpec(
    "a path or a dictionary", lambda value: isinstance(value, str | dict), str
)
THRESHOLDS_SPEC = ParameterSpec(
    "a number, or a dictionary of one for each question",
    lambda value: (
        isinstance(value, dict) or make_number_spec(-inf, inf, brackets="()").is_valid(value)
    ),
)
READ_OPTIONS_SPEC = ParameterSpec(
    f"a dictionary with keys among {', '.join(READ_OPTION_NAMES)}",
    lambda value: isinstance(value, dict) and set(value) <= set(READ_OPTION_NAMES),
)

PARAMETER_SPECS = {
    "dataset": make_choice_spec("lidc", "clinic", "olfaction", "letter", "pendigits", "usps"),
    "ratings": make_optional_spec(PATHS_SPEC),
    "features": make_optional_spec(STRING_SPEC),
    "group": make_optional_spec(STRING_SPEC),
    "present_above": make_optional_spec(THRESHOLDS_SPEC),
    "codebook": make_optional_spec(CODEBOOK_SPEC),
    "gold": make_optional_spec(STRING_SPEC),
    "candidates": make_optional_spec(make_string_or_list_spec(ID_SPEC)),
    "epsilon": make_number_spec(0, 1, brackets="[)"),
    "show_text": BOOLEAN_SPEC,
    "reading": READ_OPTIONS_SPEC,
    "seed": make_integer_spec(0),
    "out": STRING_SPEC,
    "scheduler": make_optional_spec(STRING_SPEC),
    "max_error": make_number_spec(0, 0.5, brackets="(]"),
    "budget": make_integer_spec(1, 100_000),
    "cap": make_optional_spec(make_integer_spec(1)),
    "raters": make_optional_spec(make_string_or_list_spec(ID_SPEC)),
    # Dai's methods
    "models": make_string_or_list_spec(make_choice_spec("svm", "discriminant", "tree")),
    "n_components": make_integer_spec(1),
    "scaling": make_choice_spec("range", "standard"),
    "weights": make_list_spec(make_number_spec(0, 1), length=2),
    "gate": make_number_spec(0, 1),
    "slope": make_optional_spec(make_number_spec(0, inf, brackets="()")),
    "assigned": make_number_spec(0, 1, brackets="(]"),
    "t_min": make_number_spec(0, 0.5, brackets="()"),
    "t_max": make_number_spec(0.5, 1, brackets="()"),
    "max_rounds": make_integer_spec(1),
    "min_recall": make_number_spec(0, 1),
    "min_con": make_number_spec(-1, 1),
    "most_pairs": make_integer_spec(1),
    "most_items": make_integer_spec(30),
    # He et al.'s methods
    "batch_size": make_integer_spec(1, 100),
    "beta": make_number_spec(0, 1),
    "n_seeds": make_integer_spec(2, 100),
    "full_size": BOOLEAN_SPEC,
}


def get_parameter_spec(name: str) -> ParameterSpec:
    """Return the spec of ``name``, or raise ``InputError`` with the most similar valid name."""
    if name not in PARAMETER_SPECS:
        nearest_name = get_close_matches(name.lower(), PARAMETER_SPECS, n=1, cutoff=0)[0]
        raise InputError(f"There is no parameter {name!r}. The nearest is {nearest_name!r}.")
    return PARAMETER_SPECS[name]


def validate_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise ``InputError`` at the first unknown name or invalid value."""
    for name, value in parameters.items():
        spec = get_parameter_spec(name)
        if not spec.is_valid(value):
            raise InputError(f"{name} must be {spec.expected}; got {name}={value!r}.")


def parse_parameter(name: str, text: str) -> Any:
    """Return the validated value of the command-line argument ``-p name text``."""
    spec = get_parameter_spec(name)
    value: Any = text
    # Unparsable text remains a string, which validation rejects with the expected type.
    with suppress(ValueError, SyntaxError, TypeError):
        value = spec.parse(text)
    validate_parameters({name: value})
    return value


def list_path_parameters(parameters: Mapping[str, Any]) -> list[str]:
    """Return the names of the parameters that hold one path. ``gold`` may name a column instead."""
    return [
        name
        for name in PATH_PARAMETER_NAMES
        if isinstance(parameters.get(name), str | PathLike)
        and (name != "gold" or Path(parameters[name]).is_file())
    ]


def list_input_paths(parameters: Mapping[str, Any]) -> list[Path]:
    """Return the paths of the files that ``parameters`` name."""
    ratings = parameters.get("ratings")
    sources = [*ratings] if isinstance(ratings, list | tuple) else [ratings]
    sources += [parameters[name] for name in list_path_parameters(parameters)]
    return [Path(source) for source in sources if isinstance(source, str | PathLike)]


def parse_assignments(source: str) -> dict[str, Any]:
    """Return the names and literal values that a parameter cell's ``source`` assigns."""
    assignments = [node for node in ast.parse(source).body if isinstance(node, ast.Assign)]
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments}


def validate_injected_parameters(cell_sources: Sequence[str]) -> None:
    """Validate the cell that papermill injected, since papermill only warns of an unknown name.

    A kernel has the sources of its executed cells but not their tags, so the cell is identified by
    its first line.
    """
    for source in cell_sources:
        if source.startswith(f"{INJECTED_CELL_HEADER}\n"):
            validate_parameters(parse_assignments(source))
