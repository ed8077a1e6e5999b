"""Validation of numeric parameters."""

from numbers import Integral, Real
from typing import Any, Literal

from sklearn.utils import check_scalar

from subjlab.core.errors import InputError


def validate_number(
    value: Any,
    name: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    inclusive: Literal["left", "right", "both", "neither"] = "both",
    integer: bool = False,
) -> None:
    """Raise ``InputError`` unless the parameter ``name`` is a number within the given bounds.

    Parameters
    ----------
    value : object
        The value to check. NaN is rejected.
    name : str
        The parameter's name, for the message.
    minimum, maximum : float, optional
        The bounds.
    inclusive : {"both", "left", "right", "neither"}
        Which of the bounds are valid values.
    integer : bool
        Whether ``value`` must be an integer.
    """
    if not isinstance(value, Integral if integer else Real) or value != value:
        expected = "an integer" if integer else "a number"
        raise InputError(f"{name} must be {expected}; got {name}={value!r}.")
    try:
        check_scalar(
            value, name, Real, min_val=minimum, max_val=maximum, include_boundaries=inclusive
        )
    except ValueError as error:
        raise InputError(str(error)) from error
