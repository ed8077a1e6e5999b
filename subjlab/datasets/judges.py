"""Simulated people, beside model judges who share their mistakes."""

import numpy as np
import pandas as pd

PERSON_COUNT, PERSON_ACCURACY = 3, 0.85
JUDGE_COUNT, JUDGE_ACCURACY = 4, 0.7
# The probability that a judge gives the answer that the judges have in common.
SHARED_ANSWER_PROBABILITY = 0.8


def simulate_judges(item_count: int = 300, random_state: int = 0) -> pd.DataFrame:
    """Simulate 0/1 answers of three independent people and four dependent judges.

    Parameters
    ----------
    item_count : int
        The number of items, of which about half are truly 1.
    random_state : int
        The seed.

    Returns
    -------
    DataFrame
        The columns ``item`` and ``truth``, and one for each rater.

    Examples
    --------
    >>> simulate_judges(50).shape
    (50, 9)
    """
    rng = np.random.default_rng(random_state)
    truth = rng.integers(2, size=item_count)
    table = pd.DataFrame({"item": range(item_count), "truth": truth})
    for number in range(1, PERSON_COUNT + 1):
        table[f"person {number}"] = truth ^ (rng.random(item_count) > PERSON_ACCURACY)
    shared_draws = rng.random(item_count)
    for number in range(1, JUDGE_COUNT + 1):
        is_shared = rng.random(item_count) < SHARED_ANSWER_PROBABILITY
        draws = np.where(is_shared, shared_draws, rng.random(item_count))
        table[f"judge {number}"] = truth ^ (draws > JUDGE_ACCURACY)
    return table
