"""Check a student's answer against a hash, so that the notebook does not reveal the solution."""

import hashlib
from typing import Any

# The notebooks store hashes, so changing either constant invalidates every exercise's key.
ANSWER_DECIMALS = 2
KEY_LENGTH = 8


def hash_answer(answer: Any) -> str:
    """Return the key of a number rounded to ``ANSWER_DECIMALS``, or of a text's last word."""
    try:
        # Adding 0.0 converts -0.0 to 0.0, so that both have the same key.
        text = str(round(float(answer), ANSWER_DECIMALS) + 0.0)
    except ValueError:
        text = answer.strip().lower().rpartition(" ")[2]
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def check_answer(answer: Any, key: str) -> None:
    """Print whether an exercise's answer is correct.

    Parameters
    ----------
    answer : float, str, None or Ellipsis
        Numbers are compared to two decimals, even as text, and other text by its last word, in
        any case. ``None`` and ``...`` mark an unanswered exercise.
    key : str
        The result of ``hash_answer`` for the correct answer.

    Returns
    -------
    None
        The result is printed.

    Examples
    --------
    >>> check_answer(0.499, hash_answer(0.5))
    Correct.
    """
    if answer is None or answer is Ellipsis:
        print("Not answered yet.")
    elif hasattr(answer, "__len__") and not isinstance(answer, str):
        print("Not yet: the answer is a single number or word.")
    elif hash_answer(answer) == key:
        print("Correct.")
    else:
        print(f"Not yet: it is not {answer}.")
