"""Synthetic ratings that the tests of ``assess`` share."""

import numpy as np
import pandas as pd

from subjlab.datasets.simulation import simulate_crowd

ITEM_COUNT = 150
SKILLED_RATERS = ["ann", "bo", "cy", "lenient"]
TRUE_CLASSES = np.arange(ITEM_COUNT) % 3
ANSWERS = np.array(["a", "b", "c"])


def draw_scores(rng, degrees, noise_std=0.4):
    """Return noisy integer scores from 0 to 5 for the latent ``degrees``."""
    return np.ceil(2 * (degrees + noise_std * rng.normal(size=len(degrees)))).clip(0, 5)


def stack_ratings(scores_by_rater):
    """Return a table indexed by (item, rater) from a mapping of rater -> state -> scores."""
    tables = {rater: pd.DataFrame(scores) for rater, scores in scores_by_rater.items()}
    return pd.concat(tables).swaplevel()


def simulate_crowd_ratings(accuracies, true_classes=TRUE_CLASSES):
    """Return every rater's named answer for every item, indexed by (item, rater)."""
    answers = ANSWERS[simulate_crowd(true_classes, accuracies)]
    return pd.DataFrame(answers).stack().to_frame("genre")


def get_verdicts(table):
    """Return the verdicts of ``Audit.states`` or ``Audit.raters``, keyed by the first column."""
    return dict(zip(table.iloc[:, 0], table["verdict"], strict=True))


def simulate_study():
    """Return features, the skilled raters' ratings, and the unreliable raters' ratings."""
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(ITEM_COUNT, 3)), columns=["x", "y", "z"])
    hidden_degrees = rng.normal(size=ITEM_COUNT)
    zeros = np.zeros(ITEM_COUNT)
    skilled = {}
    for rater in SKILLED_RATERS:
        leniency = 0.8 if rater == "lenient" else 0.0
        skilled[rater] = {
            "clear": draw_scores(rng, features["x"] + leniency),
            "hidden": draw_scores(rng, hidden_degrees + leniency),
            "noise": draw_scores(rng, zeros, 1),
            "never": zeros,
            "twice": (np.arange(ITEM_COUNT) < 2).astype(float),
        }
    unreliable = {
        "random": {state: draw_scores(rng, zeros, 1) for state in ("clear", "hidden")},
        "constant": {"clear": zeros, "hidden": zeros},
        "idiosyncratic": {
            "clear": draw_scores(rng, features["y"]),
            "hidden": draw_scores(rng, features["z"]),
        },
        "once": {"clear": [1.0]},
    }
    return features, stack_ratings(skilled), stack_ratings(unreliable)


FEATURES, SKILLED_RATINGS, UNRELIABLE_RATINGS = simulate_study()
CROWD_RATINGS = simulate_crowd_ratings([0.95, 0.8, 0.8, 0.7, 1 / 3])
