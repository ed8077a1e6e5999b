"""Input validation shared by ``suggest``, ``plan`` and ``PoolClassifier``."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from subjlab.core.errors import InputError


@contextmanager
def translate_validation_errors() -> Iterator[None]:
    """Re-raise the ``ValueError`` of a scikit-learn validation function as ``InputError``.

    The message is kept, because scikit-learn's estimator checks match it.
    """
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def validate_random_state(random_state: Any) -> None:
    """Raise ``InputError`` unless ``random_state`` can seed a NumPy generator."""
    try:
        np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be a non-negative integer; got random_state={random_state!r}."
        ) from error
