"""Dai's procedure on a panel's (rater, state) pairs, in sample and on held-out items."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context

from subjlab.core.arrays import Array, average_by_code
from subjlab.core.features import FeatureEncoder
from subjlab.core.panel import Panel
from subjlab.core.parallel import run_jobs
from subjlab.core.splits import FOLD_COUNT, assign_group_folds, shuffle_groups
from subjlab.core.validation import validate_number
from subjlab.models.analysis import get_analysis
from subjlab.models.estimators import compute_signed_scores
from subjlab.quality.dai_classifier import QoSTDClassifier
from subjlab.quality.dai_qostd import Eigenfeatures, cluster_panel_items, split_two_clusters

# A pair is sampled only if both classes have this many items to fit and evaluate a model on.
MIN_PAIR_CLASS_COUNT = 10
# Pairs are batched so that they share the cost of scheduling a job and passing its eigenfeatures.
PAIRS_PER_JOB = 16
# Held-out logits take one column per round, so only the first rounds and the best are kept.
REPORTED_ROUND_COUNT = 5

# The columns that identify one run of the procedure.
KEY_COLUMNS = ["rater", "state", "model"]
# The attributes that are tabulated for each element of QoSTDClassifier.rounds_.
ROUND_METRICS = ["items", "con", "recall", "con_ori", "recall_ori"]
ROUND_COLUMNS = [f"round {index + 1}" for index in range(REPORTED_ROUND_COUNT)]
LOGIT_COLUMNS = ["plain", *ROUND_COLUMNS, "best"]


@dataclass(frozen=True)
class RaterStatePair:
    """One rater's degrees on one state, with the indices of the rated items in the panel."""

    rater: Hashable
    state: Hashable
    item_indices: Array
    degrees: Array


def list_rater_state_pairs(panel: Panel) -> list[RaterStatePair]:
    """List the (rater, state) pairs of a panel.

    Parameters
    ----------
    panel : Panel
        The ratings.

    Returns
    -------
    list of RaterStatePair
        The pairs, ordered by state and then by rater.

    Examples
    --------
    >>> import subjlab
    >>> len(list_rater_state_pairs(subjlab.load("clinic")))
    52
    """
    return [
        RaterStatePair(rater, state, item_indices, degrees)
        for state in panel.states
        for rater, item_indices, degrees in panel.iterate_rater_degrees(state)
    ]


def sample_pairs(
    pairs: Sequence[RaterStatePair], max_pairs: int, max_items: int, random_state: int = 0
) -> list[RaterStatePair]:
    """Subsample pairs and their items, because the paper's SVM is slow.

    Parameters
    ----------
    pairs : sequence of RaterStatePair
        The candidates.
    max_pairs, max_items : int
        The maximum number of pairs, and of items in each pair.
    random_state : int
        The seed.

    Returns
    -------
    list of RaterStatePair
        Pairs in their original order, each with at least 10 sampled items of both classes.

    Examples
    --------
    >>> import subjlab
    >>> pairs = sample_pairs(list_rater_state_pairs(subjlab.load("clinic")), 2, 60)
    >>> [len(pair.item_indices) for pair in pairs]
    [60, 60]
    """
    validate_number(max_pairs, "max_pairs", minimum=0, integer=True)
    validate_number(max_items, "max_items", minimum=0, integer=True)
    rng = np.random.default_rng(random_state)
    eligible_pairs = []
    for pair in pairs:
        sample = np.sort(rng.permutation(len(pair.item_indices))[:max_items])
        degrees = pair.degrees[sample]
        if np.bincount(degrees > 0, minlength=2).min() >= MIN_PAIR_CLASS_COUNT:
            sampled_pair = replace(pair, item_indices=pair.item_indices[sample], degrees=degrees)
            eligible_pairs.append(sampled_pair)
    pair_indices = np.sort(rng.permutation(len(eligible_pairs))[:max_pairs])
    return [eligible_pairs[index] for index in pair_indices]


def list_consensus_pairs(panel: Panel) -> list[RaterStatePair]:
    """List one pair per state, with the consensus as a rater named ``"panel"``.

    Parameters
    ----------
    panel : Panel
        The ratings.

    Returns
    -------
    list of RaterStatePair
        An item's degree is the raters' mean where the consensus is present, and otherwise 0.

    Examples
    --------
    >>> import subjlab
    >>> pairs = list_consensus_pairs(subjlab.load("clinic"))
    >>> len(pairs), pairs[0].rater
    (13, 'panel')
    """
    pairs = []
    for state, labels in zip(panel.states, get_analysis(panel).consensus.label.T, strict=True):
        item_indices = np.flatnonzero(panel.has_features & np.isfinite(labels))
        rated_indices, _, degrees = panel.get_state_degrees(state)
        mean_degrees = average_by_code(rated_indices, degrees, len(labels))[item_indices]
        consensus_degrees = np.where(labels[item_indices] > 0.5, mean_degrees, 0.0)
        pairs.append(RaterStatePair("panel", state, item_indices, consensus_degrees))
    return pairs


def shuffle_features(panel: Panel, random_state: int = 0) -> Panel:
    """Permute the features between groups, as a chance-level control.

    Parameters
    ----------
    panel : Panel
        The panel, which is not modified.
    random_state : int
        The seed.

    Returns
    -------
    Panel
        The same ratings, with the feature rows of the training items permuted.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> shuffle_features(panel).features.equals(panel.features)
    False
    """
    training_indices = panel.training_indices
    permutation = shuffle_groups(panel.groups[training_indices], 1, random_state)[0]
    order = np.arange(len(panel.items))
    order[training_indices] = training_indices[permutation]
    return replace(panel, features=panel.features.iloc[order].set_axis(panel.items))


def evaluate_in_sample(
    panel: Panel, pairs: Sequence[RaterStatePair], models: Sequence[Any], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute the paper's in-sample metrics, with one clustering shared by all pairs.

    Parameters
    ----------
    panel : Panel
        The source of the features.
    pairs : sequence of RaterStatePair
        The pairs to fit.
    models : sequence
        Values for the ``estimator`` parameter of ``QoSTDClassifier``.
    **options
        Other parameters of ``QoSTDClassifier``.

    Returns
    -------
    outcomes : DataFrame
        One row per ``rater``, ``state`` and ``model``: ``qostd``, ``best_round``, ``stopped``,
        ``gave_up``, the metrics of round 1, ``best_con``, and ``gain`` (``best_con - con``).
    rounds : DataFrame
        One row per run and ``round``: ``items``, ``con``, ``recall``, and ``con_ori`` and
        ``recall_ori``, which omit the QoSTD weight.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> pairs = list_consensus_pairs(panel)[:1]
    >>> outcomes, rounds = evaluate_in_sample(panel, pairs, ["svm", "tree"], max_rounds=1)
    >>> outcomes["model"].tolist(), rounds["round"].tolist()
    (['svm', 'tree'], [1, 1])
    """
    settings = QoSTDClassifier(**options)
    jobs = []
    if pairs and panel.is_learnable:
        clustering = cluster_panel_items(
            panel, settings.n_components, settings.scaling, settings.random_state or 0
        )
        jobs = [(*clustering, batch, models, options) for batch in split_into_batches(pairs)]
    outcome_rows, round_rows = [], []
    for job_outcomes, job_rounds in run_jobs(fit_pairs, jobs, "raters and states", threads=True):
        outcome_rows += job_outcomes
        round_rows += job_rounds
    outcomes = pd.DataFrame(
        outcome_rows, columns=[*KEY_COLUMNS, "qostd", "round", "stopped", "gave_up"]
    )
    rounds = pd.DataFrame(round_rows, columns=[*KEY_COLUMNS, "round", *ROUND_METRICS])

    first_rounds = rounds[rounds["round"] == 1].drop(columns="round")
    eligible_rounds = rounds.loc[
        rounds["recall"] > settings.min_recall, [*KEY_COLUMNS, "round", "con"]
    ]
    eligible_rounds = eligible_rounds.rename(columns={"con": "best_con"})
    outcomes = outcomes.merge(first_rounds, how="left", on=KEY_COLUMNS)
    outcomes = outcomes.merge(eligible_rounds, how="left", on=[*KEY_COLUMNS, "round"])
    outcomes["gain"] = outcomes["best_con"] - outcomes["con"]
    outcomes["round"] = outcomes["round"].astype("Int64").mask(outcomes["best_con"].isna())
    return outcomes.rename(columns={"round": "best_round"}), rounds


def iterate_pairs_and_models(
    pairs: Sequence[RaterStatePair], models: Sequence[Any]
) -> Iterator[tuple[RaterStatePair, Any]]:
    """Iterate over every (pair, model). A string ``models`` is one model name."""
    return product(pairs, [models] if isinstance(models, str) else models)


def split_into_batches(pairs: Sequence[RaterStatePair]) -> list[Sequence[RaterStatePair]]:
    """Split ``pairs`` into consecutive batches of at most ``PAIRS_PER_JOB``."""
    return [pairs[start : start + PAIRS_PER_JOB] for start in range(0, len(pairs), PAIRS_PER_JOB)]


def fit_pairs(
    training_indices: Array,
    eigenfeatures: Array,
    clusters: Array,
    pairs: Sequence[RaterStatePair],
    models: Sequence[Any],
    options: dict[str, Any],
) -> tuple[list[Any], list[Any]]:
    """Fit each model on each pair, and return rows for both tables of ``evaluate_in_sample``.

    ``eigenfeatures`` and ``clusters`` have one row per element of the sorted ``training_indices``.
    """
    outcome_rows, round_rows = [], []
    for pair, model in iterate_pairs_and_models(pairs, models):
        rows = np.searchsorted(training_indices, pair.item_indices)
        fitted = fit_pair(model, options, eigenfeatures[rows], clusters[rows], pair.degrees)
        key = (pair.rater, pair.state, str(model))
        outcome = (fitted.qostd_, fitted.best_round_, fitted.stopped_, fitted.gave_up_)
        outcome_rows.append((*key, *outcome))
        for number, result in enumerate(fitted.rounds_, 1):
            metrics = (result.items, result.con, result.recall, result.con_ori, result.recall_ori)
            round_rows.append((*key, number, *metrics))
    return outcome_rows, round_rows


def fit_pair(
    model: Any, options: dict[str, Any], eigenfeatures: Array, clusters: Array, degrees: Array
) -> QoSTDClassifier:
    """Run the retraining rounds, skipping scikit-learn's per-call validation for speed."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return QoSTDClassifier(model, **options).fit_rounds(eigenfeatures, clusters, degrees)


def predict_held_out_logits(
    panel: Panel, pairs: Sequence[RaterStatePair], models: Sequence[Any], **options: Any
) -> pd.DataFrame:
    """Predict each rating with the procedure, eigenfeatures included, fitted without its group.

    Parameters
    ----------
    panel, pairs, models, **options
        As for ``evaluate_in_sample``.

    Returns
    -------
    DataFrame
        ``rater``, ``state``, ``model``, ``gave_up``, ``item``, ``fold``, ``degree``, and the
        logits: ``plain`` (round 1 without the QoSTD weight), and the weighted ``round 1`` to
        ``round 5`` and ``best``. A run that stopped early repeats its last round, and one that
        fitted no model gives 0. The table is empty if the panel is too small to test.

    Examples
    --------
    >>> import subjlab
    >>> panel = subjlab.load("clinic")
    >>> logits = predict_held_out_logits(panel, list_consensus_pairs(panel)[:1], ["discriminant"])
    >>> len(logits), logits["fold"].nunique()
    (150, 5)
    """
    if not (pairs and panel.is_testable):
        return pd.DataFrame(
            columns=[*KEY_COLUMNS, "gave_up", "item", "fold", "degree", *LOGIT_COLUMNS]
        )
    training_indices = panel.training_indices
    groups = panel.split_groups[training_indices]
    folds = assign_group_folds(groups, FOLD_COUNT, options.get("random_state", 0))
    features = panel.features.iloc[training_indices]
    jobs = [
        (features, training_indices, folds == fold, pairs, models, options)
        for fold in np.unique(folds)
    ]
    tables = run_jobs(predict_fold_logits, jobs, "folds", threads=True)
    numbered_tables = [table.assign(fold=number) for number, table in enumerate(tables, 1)]
    return pd.concat(numbered_tables, ignore_index=True)


def predict_fold_logits(
    features: pd.DataFrame,
    training_indices: Array,
    is_test: Array,
    pairs: Sequence[RaterStatePair],
    models: Sequence[Any],
    options: dict[str, Any],
) -> pd.DataFrame:
    """Fit on the rows of ``features`` outside the mask ``is_test``, and predict those inside."""
    settings = QoSTDClassifier(**options)
    X = FeatureEncoder.fit(features[~is_test]).impute(features)
    projection = Eigenfeatures(settings.n_components, settings.scaling).fit(X[~is_test])
    eigenfeatures = projection.transform(X)
    clusters = np.zeros(len(training_indices), bool)
    clusters[~is_test] = split_two_clusters(eigenfeatures[~is_test], settings.random_state)

    runs, test_rows_by_run, values_by_run = [], [], []
    for pair, model in iterate_pairs_and_models(pairs, models):
        rows = np.searchsorted(training_indices, pair.item_indices)
        is_held_out = is_test[rows]
        train_rows, test_rows = rows[~is_held_out], rows[is_held_out]
        train_degrees, test_degrees = pair.degrees[~is_held_out], pair.degrees[is_held_out]
        fitted = fit_pair(
            model, options, eigenfeatures[train_rows], clusters[train_rows], train_degrees
        )
        logits = compute_round_logits(fitted, eigenfeatures[test_rows])
        runs.append((pair.rater, pair.state, str(model), bool(fitted.gave_up_)))
        test_rows_by_run.append(test_rows)
        values_by_run.append(np.c_[test_degrees, logits])

    table = pd.DataFrame(runs, columns=[*KEY_COLUMNS, "gave_up"])
    row_counts = [len(test_rows) for test_rows in test_rows_by_run]
    table = table.loc[table.index.repeat(row_counts)].reset_index(drop=True)
    table["item"] = features.index[np.concatenate(test_rows_by_run)]
    return table.join(pd.DataFrame(np.vstack(values_by_run), columns=["degree", *LOGIT_COLUMNS]))


def compute_round_logits(classifier: QoSTDClassifier, eigenfeatures: Array) -> Array:
    """Return logits with one row per item and one column per element of ``LOGIT_COLUMNS``."""
    if not classifier.rounds_ or not len(eigenfeatures):
        return np.zeros((len(eigenfeatures), len(LOGIT_COLUMNS)))
    last_index = len(classifier.rounds_) - 1
    round_indices = [min(index, last_index) for index in range(REPORTED_ROUND_COUNT)]
    round_indices.append(classifier.best_round_ - 1)
    scores = {
        index: compute_signed_scores(classifier.rounds_[index].model, eigenfeatures)
        for index in set(round_indices)
    }
    weighted_scores = [classifier.qostd_ * scores[index] for index in round_indices]
    return classifier.slope_ * np.column_stack([scores[0], *weighted_scores])
