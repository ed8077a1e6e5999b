"""Each rater and candidate, the consensus and the model, against the known truth."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.group_means import compute_group_mean_interval, compute_proportion_interval
from subjlab.core.panel import Panel
from subjlab.core.questions import (
    ContinuousQuestion,
    GradedQuestion,
    NominalQuestion,
    OrderedQuestion,
    OrdinalQuestion,
    Variable,
)
from subjlab.core.scale_words import is_negative_answer
from subjlab.core.splits import assign_group_folds
from subjlab.models.analysis import get_analysis
from subjlab.models.predicted_answers import get_consensus_answers, predict_answers

CONSENSUS_NAME, MODEL_NAME = "consensus", "model"
# Each fold refits the whole analysis, so there are fewer than elsewhere.
GOLD_FOLD_COUNT = 3
INTERVAL_MEASURES = ("accuracy", "sensitivity", "specificity", "rmse", "bias")
GOLD_COLUMNS = ["rater", "question", "items"]
GOLD_COLUMNS += [name + end for name in INTERVAL_MEASURES for end in ("", "_low", "_high")]
GOLD_COLUMNS += ["chance_accuracy", "chance_rmse", "positive", "kind"]
CONFUSION_COLUMNS = ["rater", "question", "truth", "answer", "count", "kind"]


class Answers(NamedTuple):
    """One source's scores for the items of one variable that have a truth."""

    name: Hashable
    kind: str
    item_indices: Array
    scores: Array


def predict_without_gold(panel: Panel, random_state: int) -> tuple[Array, Array]:
    """Return the consensus's and the model's (items, variables) scores for the gold items.

    Each comes from an analysis in which the truths of the item's whole fold are hidden.
    """
    consensus, model = np.full((2, *panel.gold.shape), np.nan)
    items = np.flatnonzero(~np.isnan(panel.gold).all(axis=1))
    folds = assign_group_folds(panel.split_groups[items], GOLD_FOLD_COUNT, random_state)
    for fold in np.unique(folds):
        hidden = items[folds == fold]
        analysis = get_analysis(panel.hide_gold(hidden))
        final_models = analysis.fit_final_models(random_state)
        consensus[hidden] = get_consensus_answers(analysis, final_models)[hidden]
        model[hidden] = predict_answers(analysis, random_state)[hidden]
    return consensus, model


def iterate_answers(panel: Panel, index: int, consensus: Array, model: Array) -> Iterator[Answers]:
    """Yield the answers to one variable of the consensus, the model, each candidate and rater."""
    has_gold = ~np.isnan(panel.gold[:, index])
    sources: list[tuple[Hashable, str, Array]] = [
        (CONSENSUS_NAME, CONSENSUS_NAME, consensus),
        (MODEL_NAME, MODEL_NAME, model),
    ]
    for column, name in enumerate(panel.candidates):
        sources.append((name, "candidate", panel.candidate_scores[:, column]))
    for name, kind, scores in sources:
        items = np.flatnonzero(has_gold & ~np.isnan(scores[:, index]))
        if len(items):
            yield Answers(name, kind, items, scores[items, index])
    ratings = panel.get_variable_ratings(index)
    items, raters, scores = (column[has_gold[ratings[0]]] for column in ratings)
    if panel.anonymous and len(items):
        yield Answers("one reading", "rater", items, scores)
        return
    for rater, rows in pd.Series(raters).groupby(raters).indices.items():
        yield Answers(panel.raters[rater], "rater", items[rows], scores[rows])


def find_classes(variable: Variable, scores: Array, *, at_cut: bool) -> tuple[Array, Array]:
    """Return each score's class and the classes' names: its answers, or the sides of its cut."""
    if isinstance(variable, NominalQuestion):
        return scores.astype(int), np.array(variable.answers, object)
    if isinstance(variable, OrdinalQuestion) and not at_cut:
        return variable.find_nearest_levels(scores), variable.format_scores(
            np.array(variable.levels)
        )
    boundary = variable.boundary if isinstance(variable, GradedQuestion) else 0
    return (scores > boundary).astype(int), np.array(["absent", "present"], object)


def compare_with_truth(
    variable: Variable, answers: Answers, truths: Array, groups: Array
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return one row of ``Audit.gold``, and its rows of ``Audit.gold_confusion``."""
    at_cut = isinstance(variable, ContinuousQuestion) or bool(np.isinf(truths).any())
    given, names = find_classes(variable, answers.scores, at_cut=at_cut)
    true, _ = find_classes(variable, truths, at_cut=at_cut)
    intervals = {"accuracy": compute_proportion_interval(given == true, groups)}
    row: dict[str, Any] = {
        "items": len(np.unique(answers.item_indices)),
        "chance_accuracy": np.bincount(true).max() / len(true),
    }
    confusion = (
        pd.DataFrame({"truth": true, "answer": given}).value_counts().sort_index().reset_index()
    )
    confusion = confusion.assign(truth=names[confusion["truth"]], answer=names[confusion["answer"]])

    given, names = find_classes(variable, answers.scores, at_cut=True)
    true, _ = find_classes(variable, truths, at_cut=True)
    if len(names) == 2:
        positive = int(not is_negative_answer(names[1]))
        row["positive"] = names[positive]
        for name, rows in (("sensitivity", true == positive), ("specificity", true != positive)):
            intervals[name] = compute_proportion_interval((given == true)[rows], groups[rows])
    if isinstance(variable, OrderedQuestion) and np.isfinite(truths).all():
        errors = answers.scores - truths
        intervals["bias"] = compute_group_mean_interval(errors, groups)
        squares = compute_group_mean_interval(errors**2, groups)
        intervals["rmse"] = tuple(np.sqrt(np.maximum(squares, 0)))
        row["chance_rmse"] = truths.std()
    for name, interval in intervals.items():
        row |= dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))
    return row, confusion


def build_gold_tables(panel: Panel, random_state: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return ``Audit.gold`` and ``Audit.gold_confusion``. Both are empty without gold."""
    rows, confusions = [], []
    consensus, model = predict_without_gold(panel, random_state)
    for index, variable in enumerate(panel.variables):
        for answers in iterate_answers(panel, index, consensus, model):
            items = answers.item_indices
            row, confusion = compare_with_truth(
                variable, answers, panel.gold[items, index], panel.groups[items]
            )
            keys = {"rater": answers.name, "question": variable.name, "kind": answers.kind}
            rows.append(keys | row)
            confusions.append(confusion.assign(**keys))
    confusion = pd.concat(confusions, ignore_index=True) if confusions else pd.DataFrame()
    return pd.DataFrame(rows, columns=GOLD_COLUMNS), confusion.reindex(columns=CONFUSION_COLUMNS)


def select_gold_measure(gold: pd.DataFrame, max_count: int = 25) -> pd.DataFrame:
    """Return the first question's main measure for a figure: RMSE on a scale, else accuracy.

    Parameters
    ----------
    gold : DataFrame
        A non-empty ``Audit.gold``.
    max_count : int
        The number of rows, for the raters with the most items.

    Returns
    -------
    DataFrame
        The columns ``rater``, the measure, ``low``, ``high`` and ``chance``, best first.

    Examples
    --------
    >>> import subjlab
    >>> table = pd.DataFrame({"item": [1, 2], "rater": "ann", "spam": [0, 1], "truth": [0, 0]})
    >>> gold = subjlab.assess(subjlab.read_panel(table, gold="truth")).gold
    >>> select_gold_measure(gold)["accuracy"].tolist()
    [0.5, 0.5]
    """
    rows = gold[gold["question"] == gold["question"].iloc[0]].nlargest(max_count, "items")
    name = "rmse" if rows["rmse"].notna().any() else "accuracy"
    names = {f"{name}_low": "low", f"{name}_high": "high"}
    table = (
        rows[["rater", name, *names]]
        .rename(columns=names)
        .assign(chance=rows[f"chance_{name}"].iloc[0])
    )
    return table.sort_values(name, ascending=name == "rmse", kind="stable")
