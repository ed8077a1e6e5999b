"""The consensus against the majority or the mean, on random designs with some bad raters.

python benchmarks/designs.py [PANEL_COUNT]
"""

import sys
import warnings

import numpy as np
import pandas as pd

import subjlab
from subjlab.quality.audit import aggregate_labels

FAULTS = ("reversed", "random", "constant", "biased")
SERIOUS_LOSSES = (0.05, 0.2)


def assign_raters(rng: np.random.Generator, item_count: int, rater_count: int) -> np.ndarray:
    """Return (items, ratings) rater indices: at random, by workload, in a rota or in teams."""
    count = min(rater_count, rng.choice([2, 3, 3, 5, 8, 60]))
    match rng.choice(["random", "workload", "rota", "teams"]):
        case "rota":
            return (
                rng.integers(rater_count, size=(item_count, 1)) + np.arange(count)
            ) % rater_count
        case "teams":
            return rng.integers(rater_count // count, size=(item_count, 1)) * count + np.arange(
                count
            )
        case design:
            penalties = 1.2 * np.log(np.arange(1, rater_count + 1)) if design == "workload" else 0
            return (penalties - rng.gumbel(size=(item_count, rater_count))).argsort()[:, :count]


def compare_on_panel(seed: int) -> tuple[str, float, float]:
    """Return the type, then subjlab's and the baseline's accuracy, or correlation for scores."""
    rng = np.random.default_rng([7, seed])
    item_count, rater_count = rng.choice([40, 150, 600, 2000]), rng.choice([3, 4, 6, 8, 12, 25, 60])
    raters = assign_raters(rng, item_count, rater_count)
    faults = np.full(rater_count, "none", object)
    bad_raters = rng.permutation(rater_count)[
        : int(rater_count * rng.choice([0, 0.15, 0.25, 0.34]))
    ]
    faults[bad_raters] = rng.choice(rng.choice(FAULTS, rng.choice([1, 1, 4])), len(bad_raters))
    conditions = [faults[raters] == fault for fault in FAULTS]
    question_type = rng.choice(["classes", "classes", "ordinal", "continuous"])
    is_skewed, shape = rng.random() < 1 / 3, raters.shape
    if question_type == "classes":
        class_count = rng.choice([2, 2, 3, 5, 12])
        frequencies = (0.3 if is_skewed else 1.0) ** np.arange(class_count)
        truth = rng.choice(class_count, item_count, p=frequencies / frequencies.sum())
        is_right = rng.random(shape) < rng.uniform(0.6, 0.95, rater_count)[raters]
        errors = np.where(is_right, 0, rng.integers(1, class_count, shape))
        answers = (truth[:, None] + errors) % class_count
        guesses = rng.integers(class_count, size=shape)
        biased = np.where(rng.random(shape) < 0.5, 0, answers)
        replacements = [class_count - 1 - answers, guesses, class_count - 1, biased]
    else:
        truth = rng.normal(1.5 if is_skewed else 3, 1, item_count)
        severities = rng.normal(0, rng.choice([0, 0.5]), rater_count)[raters]
        answers = rng.normal(
            truth[:, None] + severities, rng.uniform(0.3, 0.9, rater_count)[raters]
        )
        replacements = [6 - answers, rng.uniform(0.5, 5.5, shape), 3, answers + 1.5]
    answers = np.select(conditions, replacements, answers)
    answers = answers.round().clip(1, 5) if question_type == "ordinal" else answers.round(2)
    name = "label" if question_type == "classes" else "score"
    items = np.arange(item_count).repeat(shape[1])
    table = pd.DataFrame({"item": items, "rater": raters.ravel(), name: answers.ravel()})
    labels = aggregate_labels(subjlab.read_panel(table))[name]
    if question_type != "classes":
        return question_type, *np.corrcoef([truth, labels, answers.mean(axis=1)])[0, 1:]
    tallies = np.eye(class_count)[answers].sum(axis=1)
    is_top = tallies == tallies.max(axis=1, keepdims=True)
    majority_accuracy = np.mean(is_top[np.arange(item_count), truth] / is_top.sum(axis=1))
    return question_type, np.mean(labels == truth), majority_accuracy


def main() -> None:
    warnings.simplefilter("ignore")
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 900)
    table = pd.DataFrame(map(compare_on_panel, seeds), columns=["type", "subjlab", "baseline"])
    for loss in SERIOUS_LOSSES:
        table[f"behind by {loss}"] = table["baseline"] - table["subjlab"] > loss
    by_type = table.groupby("type")
    print(by_type.mean().assign(panels=by_type.size()).round(3).to_string())


if __name__ == "__main__":
    main()
