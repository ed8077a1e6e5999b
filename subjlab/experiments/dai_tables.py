"""Tables and curves from ``dai_study`` results: the paper's own, and held-out controls."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from subjlab.core.arrays import round_for_ties
from subjlab.core.intervals import compute_auc_interval, compute_mean_interval
from subjlab.core.panel import Panel
from subjlab.core.validation import validate_number
from subjlab.experiments.dai_study import KEY_COLUMNS, ROUND_COLUMNS
from subjlab.models.abstention import UNSURE, assign_answers
from subjlab.models.analysis import get_analysis
from subjlab.models.evaluation import compute_error_by_coverage
from subjlab.quality.dai_likelihood import compute_consistency

WEIGHTED_METHOD = "QoSTD weight"
UNWEIGHTED_METHOD = "no weight"
# Probabilities are clipped this far from 0 and 1, so that their logits are finite.
PROBABILITY_EPSILON = 1e-9
# The error is evaluated at every 10% of coverage.
COVERAGE_STEP_COUNT = 10


def tabulate_extreme_raters(outcomes: pd.DataFrame, metrics: list[str]) -> dict[str, pd.DataFrame]:
    """Build the paper's tables for the raters with the highest and the lowest mean QoSTD.

    Parameters
    ----------
    outcomes : DataFrame
        The first table from ``evaluate_in_sample``.
    metrics : list of str
        The columns of ``outcomes`` to tabulate.

    Returns
    -------
    dict of str to DataFrame
        ``"highest"`` and ``"lowest"``, with one row per state and one column per model and metric.

    Examples
    --------
    >>> outcomes = pd.DataFrame({"rater": ["a", "b"], "qostd": [0.4, 0.7], "con": [0.5, 0.9]})
    >>> tabulate_extreme_raters(outcomes.assign(state="pain", model="svm"), ["con"])["highest"]
      rater state  qostd  svm con
    1     b  pain    0.7      0.9
    """
    mean_qostd = round_for_ties(outcomes.groupby("rater")["qostd"].mean())
    raters = mean_qostd.sort_values(kind="stable").index
    table = outcomes.set_index(["rater", "state", "qostd", "model"])[metrics].unstack()
    table.columns = [f"{model} {metric}" for metric, model in table.columns]
    table = table.sort_index(axis=1).reset_index()
    return {
        "highest": table[table["rater"] == raters[-1]],
        "lowest": table[table["rater"] == raters[0]],
    }


def tabulate_round_history(rounds: pd.DataFrame, max_rounds: int = 8) -> pd.DataFrame:
    """Average Con and Recall over the raters. A run that stopped early repeats its last values.

    Parameters
    ----------
    rounds : DataFrame
        The second table from ``evaluate_in_sample``.
    max_rounds : int
        The last round to include.

    Returns
    -------
    DataFrame
        ``measure`` (``"Con"`` or ``"Recall"``), ``model``, ``state``, ``round`` and ``value``.

    Examples
    --------
    >>> rounds = pd.DataFrame({"rater": list("aab"), "round": [1, 2, 1], "con": [0.5, 1.0, 0.5]})
    >>> history = tabulate_round_history(rounds.assign(state="pain", model="svm", recall=1.0))
    >>> history.loc[history["measure"] == "Con", "value"].tolist()
    [0.5, 0.75]
    """
    validate_number(max_rounds, "max_rounds", minimum=1, integer=True)
    rounds = rounds.set_index([*KEY_COLUMNS, "round"])
    histories = {}
    for metric, column in {"Con": "con", "Recall": "recall"}.items():
        by_round = rounds[column].unstack().ffill(axis=1)
        histories[metric] = by_round.iloc[:, :max_rounds].stack()
    values = pd.concat(histories, names=["measure"]).rename("value")
    return values.groupby(["measure", "model", "state", "round"]).mean().reset_index()


def compute_held_out_consistency(
    logits: pd.DataFrame, t_min: float = 0.01, t_max: float = 0.99
) -> pd.DataFrame:
    """Compute the Con and Recall of round 1 on held-out items.

    Parameters
    ----------
    logits : DataFrame
        From ``predict_held_out_logits``.
    t_min, t_max : float
        An item whose likelihood is between these thresholds is not assigned.

    Returns
    -------
    DataFrame
        ``rater``, ``state``, ``model``, ``held_out_con`` and ``held_out_recall``.

    Examples
    --------
    >>> logits = pd.DataFrame({"round 1": [-9.0, 0.0, 8.0, 9.0], "degree": [0.0, 0.0, 0.5, 1.0]})
    >>> logits = logits.assign(rater="a", state="pain", model="svm")
    >>> compute_held_out_consistency(logits)["held_out_recall"].tolist()
    [0.75]
    """
    validate_number(t_min, "t_min", minimum=0, maximum=1)
    validate_number(t_max, "t_max", minimum=0, maximum=1)
    rows = []
    for key, run in logits.groupby(KEY_COLUMNS, sort=False):
        likelihoods = expit(run["round 1"].to_numpy())
        is_assigned = assign_answers(likelihoods, t_min, t_max) != UNSURE
        con = compute_consistency(run["degree"].to_numpy()[is_assigned], likelihoods[is_assigned])
        rows.append((*key, con, is_assigned.mean()))
    return pd.DataFrame(rows, columns=[*KEY_COLUMNS, "held_out_con", "held_out_recall"])


def compute_pair_aucs(logits: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """Return the AUC of each of ``columns`` for ``degree > 0``, per rater, state and model."""
    rows = []
    for key, run in logits.groupby(KEY_COLUMNS, sort=False):
        labels = run["degree"].to_numpy() > 0
        # Groups affect only the interval, which is discarded.
        groups = np.arange(len(run))
        aucs = [compute_auc_interval(labels, run[name].to_numpy(), groups)[0] for name in columns]
        rows.append((*key, *aucs))
    return pd.DataFrame(rows, columns=[*KEY_COLUMNS, *columns])


def compute_round_aucs(panel: Panel, logits: pd.DataFrame, random_state: int = 0) -> pd.DataFrame:
    """Compute the held-out AUC of each round, and of the recommended learner on the same folds.

    Parameters
    ----------
    panel : Panel
        The panel that ``logits`` was computed on.
    logits : DataFrame
        From ``predict_held_out_logits``.
    random_state : int
        The seed that ``logits`` was computed with.

    Returns
    -------
    DataFrame
        One row per ``rater``, ``state`` and ``model``: the AUCs ``round 1`` to ``round 5``,
        ``best`` and ``recommended``, and ``gave_up``, the fraction of folds with a rejected fit.

    Examples
    --------
    >>> import subjlab
    >>> from subjlab.experiments import list_consensus_pairs, predict_held_out_logits
    >>> panel = subjlab.load("clinic")
    >>> logits = predict_held_out_logits(panel, list_consensus_pairs(panel)[:1], ["discriminant"])
    >>> compute_round_aucs(panel, logits).columns[-4:].tolist()
    ['round 5', 'best', 'recommended', 'gave_up']
    """
    scores = get_analysis(panel).predict_out_of_fold(random_state=random_state)
    item_indices = panel.items.get_indexer(logits["item"])
    state_indices = pd.Index(panel.states).get_indexer(logits["state"])
    logits = logits.assign(recommended=scores[item_indices, state_indices])
    aucs = compute_pair_aucs(logits, [*ROUND_COLUMNS, "best", "recommended"])
    fits = logits.drop_duplicates([*KEY_COLUMNS, "fold"])
    return aucs.assign(gave_up=fits.groupby(KEY_COLUMNS, sort=False)["gave_up"].mean().to_numpy())


def average_aucs_by_state(aucs: pd.DataFrame) -> pd.DataFrame:
    """Average the AUCs over the raters, so that each state counts once.

    Parameters
    ----------
    aucs : DataFrame
        From ``compute_round_aucs``.

    Returns
    -------
    DataFrame
        ``round 1``, ``best``, ``recommended`` and ``gave_up``, indexed by model and state.

    Examples
    --------
    >>> aucs = pd.DataFrame({"rater": ["a", "b"], "round 1": [0.5, 1.0], "state": "pain"})
    >>> aucs = aucs.assign(model="svm", best=0.5, recommended=0.9, gave_up=0.0)
    >>> average_aucs_by_state(aucs)["round 1"].to_dict()
    {('svm', 'pain'): 0.75}
    """
    columns = ["round 1", "best", "recommended", "gave_up"]
    return aucs.groupby(["model", "state"], sort=False)[columns].mean()


def average_aucs_by_round(aucs: pd.DataFrame) -> pd.DataFrame:
    """Build one AUC curve per model and state. Raters share items, so they are averaged.

    Parameters
    ----------
    aucs : DataFrame
        From ``compute_round_aucs``.

    Returns
    -------
    DataFrame
        ``model``, ``state``, ``round`` and ``auc``. The model ``"recommended"`` has the same AUC
        in every round.

    Examples
    --------
    >>> aucs = pd.DataFrame({f"round {number}": [0.7] for number in range(1, 6)})
    >>> curves = average_aucs_by_round(aucs.assign(model="svm", state="pain", recommended=0.9))
    >>> curves.loc[curves["round"] == 5, ["model", "auc"]].values.tolist()
    [['svm', 0.7], ['recommended', 0.9]]
    """
    means = aucs.groupby(["model", "state"], sort=False)[ROUND_COLUMNS].mean()
    means = means.set_axis(range(1, len(ROUND_COLUMNS) + 1), axis=1).rename_axis(columns="round")
    curves = means.stack().rename("auc").reset_index()
    recommended_aucs = aucs.groupby("state")["recommended"].mean()
    baseline = curves.drop_duplicates(["state", "round"])
    baseline = baseline.assign(model="recommended", auc=baseline["state"].map(recommended_aucs))
    return pd.concat([curves, baseline])


def compute_finite_logits(probabilities: pd.Series) -> pd.Series:
    """Return the logits of ``probabilities``, clipped so that 0 and 1 give finite values."""
    return logit(probabilities.clip(PROBABILITY_EPSILON, 1 - PROBABILITY_EPSILON))


def compute_coverage_curves(logits: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """Compute each fold's error on the consensus when only the most confident cases are answered.

    Cases are pooled over the states, because within one state the QoSTD weight is a constant
    factor and cannot change their order.

    Parameters
    ----------
    logits : DataFrame
        From ``predict_held_out_logits``, on the pairs of ``list_consensus_pairs``.
    answers : DataFrame
        From ``subjlab.models.predict_held_out_answers``.

    Returns
    -------
    DataFrame
        ``model``, ``method``, ``fold``, ``coverage`` and ``error``. The methods are the recommended
        model, Dai's model with and without the weight, and the base rates.

    Examples
    --------
    >>> cases = pd.DataFrame({"item": [1, 2], "state": "pain"})
    >>> logits = cases.assign(model="svm", fold=1, plain=[4, 2], **{"round 1": [2, 1]})
    >>> answers = cases.assign(label=[1, 0], probability=[0.9, 0.2], base_rate=0.5)
    >>> curves = compute_coverage_curves(logits, answers).set_index(["method", "coverage"])
    >>> curves["error"]["no weight"][[0.5, 1.0]].tolist()
    [0.0, 0.5]
    """
    cases = logits.merge(answers, on=["item", "state"])
    rows = []
    for (model, fold), fold_cases in cases.groupby(["model", "fold"], sort=False):
        logits_by_method = {
            "recommended": compute_finite_logits(fold_cases["probability"]),
            WEIGHTED_METHOD: fold_cases["round 1"],
            UNWEIGHTED_METHOD: fold_cases["plain"],
            "chance (base rates)": compute_finite_logits(fold_cases["base_rate"]),
        }
        for method, values in logits_by_method.items():
            curve = compute_error_by_coverage(values, fold_cases["label"], COVERAGE_STEP_COUNT)
            rows += [(model, method, fold, *point) for point in curve.itertuples(index=False)]
    return pd.DataFrame(rows, columns=["model", "method", "fold", "coverage", "error"])


def estimate_weight_effect(curves: pd.DataFrame) -> pd.DataFrame:
    """Estimate how the QoSTD weight changes each model's error, averaged over all coverages.

    Parameters
    ----------
    curves : DataFrame
        From ``compute_coverage_curves``.

    Returns
    -------
    DataFrame
        ``model``, the mean errors ``no weight`` and ``QoSTD weight``, their difference ``change``,
        and its 95% interval over the folds, ``low`` to ``high``.

    Examples
    --------
    >>> curves = pd.DataFrame({"method": ["no weight", "QoSTD weight"], "error": [0.5, 0.25]})
    >>> estimate_weight_effect(curves.assign(model="svm", fold=1))["change"].tolist()
    [-0.25]
    """
    rows = []
    for model, model_curves in curves.groupby("model", sort=False):
        errors = model_curves.pivot_table("error", index="fold", columns="method", sort=False)
        mean_errors = errors[[UNWEIGHTED_METHOD, WEIGHTED_METHOD]].mean()
        differences = errors[WEIGHTED_METHOD] - errors[UNWEIGHTED_METHOD]
        change, low, high = compute_mean_interval(differences)
        rows.append({"model": model, **mean_errors, "change": change, "low": low, "high": high})
    return pd.DataFrame(rows)
