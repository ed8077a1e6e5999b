"""Evidence for the papers' claims: effects that are positive when a claim is true.

Every effect is compared with its value on shuffled labels. Dai's effects are in-sample and can be
positive on any labels, so their control is measured. Those of He et al. are differences between
two query strategies, neither of which can learn from shuffled labels, so their control is 0.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from subjlab.core.arrays import round_for_ties
from subjlab.core.errors import InputError
from subjlab.core.intervals import compute_mean_interval
from subjlab.core.panel import Panel
from subjlab.core.validation import validate_number
from subjlab.datasets.simulation import simulate_varied_raters
from subjlab.experiments.dai_study import (
    RaterStatePair,
    evaluate_in_sample,
    list_rater_state_pairs,
    sample_pairs,
    shuffle_features,
)
from subjlab.experiments.learning_curves import average_curves_by_seed
from subjlab.quality.dai_qostd import qostd

# An interpretation is one choice of the settings that a paper leaves open. Evidence tables hold
# its name in the column "reading".
DEFAULT_INTERPRETATION = "default"
EVIDENCE_COLUMNS = ["claim", "reading", "data", "effect", "low", "high"]
# The effect on shuffled labels, and the paired difference from it with its 95% interval.
CONTROL_COLUMNS = ["shuffled", "excess", "excess_low", "excess_high"]
# An effect is a correlation or a difference of proportions, so an excess is at most twice as large.
MAX_EFFECT = 1
MAX_EXCESS = 2 * MAX_EFFECT
# The columns of evaluate_in_sample that Dai's claims are computed from.
OUTCOME_COLUMNS = ["qostd", "con", "con_ori", "gain"]
# The two models that Dai's claims compare.
COMPARED_MODELS = ("svm", "discriminant")
# An interpretation tests the ranking claim only if it sets nothing but these options of qostd.
RANKING_OPTIONS = {"n_components", "scaling"}

type Statistic = Callable[[pd.DataFrame], float]


def compute_rank_correlation(first: pd.Series, second: pd.Series) -> float:
    """Compute Spearman's correlation over the rows in which both series have a value.

    Parameters
    ----------
    first, second : Series
        The values, aligned by index.

    Returns
    -------
    float
        The correlation, or NaN if either series is constant.

    Examples
    --------
    >>> compute_rank_correlation(pd.Series([1, 2, 3]), pd.Series([10, 30, 20]))
    0.5
    """
    complete_rows = pd.concat([first, second], axis=1).dropna()
    return float(round_for_ties(complete_rows).rank().corr().iloc[0, 1])


def compute_svm_advantage(table: pd.DataFrame, values: pd.Series) -> float:
    """Return the SVM's ``values`` minus the discriminant's, averaged over (rater, state) pairs."""
    by_model = table.assign(value=values).pivot(index=["rater", "state"], columns="model")["value"]
    return float((by_model["svm"] - by_model["discriminant"]).mean())


def compute_weight_gain(table: pd.DataFrame) -> pd.Series:
    """Return each row's Con with the QoSTD weight minus its Con without the weight."""
    return table["con"] - table["con_ori"]


# Each statistic takes a table from compute_dai_outcomes.
DAI_CLAIM_STATISTICS: dict[str, Statistic] = {
    "QoSTD tracks Con": lambda table: compute_rank_correlation(table["qostd"], table["con"]),
    "The weight raises Con": lambda table: compute_weight_gain(table).mean(),
    "The weight helps most at low QoSTD": lambda table: (
        -compute_rank_correlation(table["qostd"], compute_weight_gain(table))
    ),
    "The SVM has the higher Con": lambda table: compute_svm_advantage(table, table["con"]),
    "The discriminant is more sensitive": lambda table: (
        -compute_svm_advantage(table, compute_weight_gain(table))
    ),
    "Retraining raises Con": lambda table: table["gain"].mean(),
    "Retraining helps most at low QoSTD": lambda table: (
        -compute_rank_correlation(table["qostd"], table["gain"])
    ),
}


def jackknife_over_states(
    table: pd.DataFrame, statistic: Statistic, limit: float = MAX_EFFECT
) -> tuple[float, float, float]:
    """Return ``statistic(table)`` and its leave-one-state-out 95% interval, within ±``limit``."""
    estimate = statistic(table)
    states = table["state"].unique()
    replicates = np.array([statistic(table[table["state"] != state]) for state in states])
    # Scaled by n - 1, the replicates have the variance of the jackknife pseudo-values.
    mean, low, high = compute_mean_interval((len(states) - 1) * replicates)
    return estimate, max(estimate + low - mean, -limit), min(estimate + high - mean, limit)


def compute_excess_interval(
    real: pd.DataFrame, shuffled: pd.DataFrame, statistic: Statistic
) -> tuple[float, float, float]:
    """Return ``statistic(real) - statistic(shuffled)`` and its paired 95% jackknife interval.

    The tables have the same runs in the same order. An outcome that is missing from either is
    omitted from both, so that the difference compares the same runs.
    """
    is_missing = real[OUTCOME_COLUMNS].isna() | shuffled[OUTCOME_COLUMNS].isna()
    real, shuffled = (
        table.assign(**table[OUTCOME_COLUMNS].mask(is_missing)) for table in (real, shuffled)
    )
    return jackknife_over_states(
        real, lambda subset: statistic(subset) - statistic(shuffled.loc[subset.index]), MAX_EXCESS
    )


def compute_dai_outcomes(
    panel: Panel, pairs: list[RaterStatePair], options: Mapping[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the in-sample metrics on ``panel`` and on its shuffled control.

    ``options`` are parameters of ``QoSTDClassifier``; a dict value gives one value per model.
    """

    def evaluate_models(source_panel: Panel) -> pd.DataFrame:
        tables = []
        for model in COMPARED_MODELS:
            model_options = {
                name: value[model] if isinstance(value, dict) else value
                for name, value in options.items()
            }
            tables.append(evaluate_in_sample(source_panel, pairs, [model], **model_options)[0])
        return pd.concat(tables, ignore_index=True)

    shuffled_panel = shuffle_features(panel, options.get("random_state", 0))
    return evaluate_models(panel), evaluate_models(shuffled_panel)


def compute_dai_evidence(
    panels: Mapping[str, Panel],
    interpretations: Mapping[str, Mapping[str, Any]],
    max_pairs: int,
    max_items: int,
    seed: int,
) -> pd.DataFrame:
    """Measure Dai's in-sample claims on each panel under each interpretation.

    Parameters
    ----------
    panels : mapping of str to Panel
        The panels, by name.
    interpretations : mapping of str to mapping
        Parameters of ``QoSTDClassifier``, by interpretation name. A parameter may be a dict with
        one value for ``"svm"`` and one for ``"discriminant"``.
    max_pairs, max_items : int
        The limits passed to ``sample_pairs``.
    seed : int
        The seed for sampling, clustering and shuffling.

    Returns
    -------
    DataFrame
        ``claim``, ``reading``, ``data``, ``effect``, its 95% jackknife interval ``low`` to
        ``high``, ``shuffled`` (the effect on shuffled labels), and ``excess`` (the effect minus
        ``shuffled``, over the runs that have both) from ``excess_low`` to ``excess_high``.

    Examples
    --------
    >>> import subjlab
    >>> panels = {"clinic": subjlab.load("clinic")}
    >>> evidence = compute_dai_evidence(panels, {"default": {"max_rounds": 2}}, 3, 60, seed=0)
    >>> evidence["claim"].head(2).tolist()
    ['QoSTD tracks Con', 'The weight raises Con']
    """
    rows = []
    for panel_name, panel in panels.items():
        pairs = sample_pairs(list_rater_state_pairs(panel), max_pairs, max_items, seed)
        for interpretation, options in interpretations.items():
            real, shuffled = compute_dai_outcomes(panel, pairs, {**options, "random_state": seed})
            for claim, statistic in DAI_CLAIM_STATISTICS.items():
                interval = jackknife_over_states(real, statistic)
                control = statistic(shuffled), *compute_excess_interval(real, shuffled, statistic)
                rows.append((claim, interpretation, panel_name, *interval, *control))
    return pd.DataFrame(rows, columns=[*EVIDENCE_COLUMNS, *CONTROL_COLUMNS])


def compute_skill_correlation(
    panel: Panel, rater_traits: pd.DataFrame, seed: int, **options: Any
) -> float:
    """Return the rank correlation of the raters' mean QoSTD with ``rater_traits["skill"]``."""
    mean_qostd = qostd(panel, random_state=seed, **options).groupby("rater")["qostd"].mean()
    return compute_rank_correlation(mean_qostd, rater_traits.set_index("rater")["skill"])


def compute_ranking_evidence(
    interpretations: Mapping[str, Mapping[str, Any]], seed_count: int, seed: int
) -> pd.DataFrame:
    """Measure how well mean QoSTD ranks simulated raters by their true skill.

    Parameters
    ----------
    interpretations : mapping of str to mapping
        As for ``compute_dai_evidence``. Those that set a parameter other than ``n_components``
        or ``scaling`` are skipped.
    seed_count : int
        The number of simulated clinics.
    seed : int
        The first clinic's seed, and the seed for clustering and shuffling.

    Returns
    -------
    DataFrame
        The columns of ``compute_dai_evidence``. ``effect`` is the mean rank correlation over the
        clinics, and ``excess`` is paired by clinic.

    Examples
    --------
    >>> compute_ranking_evidence({"default": {}}, 1, seed=0)[["claim", "reading", "data"]]
                    claim  reading       data
    0  QoSTD ranks raters  default  simulated
    """
    validate_number(seed_count, "seed_count", minimum=1, integer=True)
    clinics = [simulate_varied_raters(seed + offset) for offset in range(seed_count)]
    rows = []
    for interpretation, options in interpretations.items():
        if set(options) <= RANKING_OPTIONS:
            real, shuffled = np.transpose(
                [
                    [
                        compute_skill_correlation(panel, clinic.raters, seed, **options)
                        for panel in (clinic.panel, shuffle_features(clinic.panel, seed))
                    ]
                    for clinic in clinics
                ]
            )
            interval = compute_mean_interval(real)
            control = compute_mean_interval(shuffled)[0], *compute_mean_interval(real - shuffled)
            rows.append(("QoSTD ranks raters", interpretation, "simulated", *interval, *control))
    return pd.DataFrame(rows, columns=[*EVIDENCE_COLUMNS, *CONTROL_COLUMNS])


def compute_he_differences(
    accuracies: pd.DataFrame, class_counts: pd.DataFrame, urd: str, density: str
) -> dict[str, pd.Series]:
    """Return the paired differences for each claim of He et al., indexed by data set and seed.

    Both tables come from ``average_curves_by_seed``; ``urd`` and ``density`` name their columns.
    """
    baselines = ["margin", density]
    urd_gain = accuracies[urd] - accuracies[baselines].mean(axis=1)
    letter_excess = urd_gain["letter"] - urd_gain.drop("letter").groupby("seed").mean()
    class_count_gain = class_counts[urd] - class_counts[baselines].mean(axis=1)
    return {
        "URD beats margin": accuracies[urd] - accuracies["margin"],
        "URD beats density": accuracies[urd] - accuracies[density],
        "Density beats margin": accuracies[density] - accuracies["margin"],
        "URD gains most with many classes": pd.concat({"letter less digits": letter_excess}),
        "URD's batches cover more classes": class_count_gain,
    }


def compute_he_evidence(
    curves: pd.DataFrame, interpretations: Mapping[str, tuple[str, str]]
) -> pd.DataFrame:
    """Measure the claims of He et al. as differences between methods, paired by seed.

    Parameters
    ----------
    curves : DataFrame
        From ``compute_learning_curves``, with the method ``"margin"``, the data set ``"letter"``
        and the digit data sets to compare it with.
    interpretations : mapping of str to (str, str)
        The methods that represent URD and density, by interpretation name. The first key must be
        ``DEFAULT_INTERPRETATION``.

    Returns
    -------
    DataFrame
        ``claim``, ``reading``, ``data``, ``effect``, and its 95% interval ``low`` to ``high``.
        An interpretation has no row for a claim whose differences equal the default's.

    Examples
    --------
    >>> runs = pd.DataFrame({"method": ["urd", "margin", "density"], "accuracy": [0.75, 0.5, 0.25]})
    >>> curves = pd.concat(runs.assign(data=name, seed=0, classes=5) for name in ("letter", "usps"))
    >>> evidence = compute_he_evidence(curves, {"default": ("urd", "density")})
    >>> evidence.loc[0, ["claim", "data"]].tolist(), float(evidence.loc[0, "effect"])
    (['URD beats margin', 'letter'], 0.25)
    """
    if next(iter(interpretations), None) != DEFAULT_INTERPRETATION:
        raise InputError(
            f"The first key of interpretations must be {DEFAULT_INTERPRETATION!r}; "
            f"got {list(interpretations)}."
        )
    accuracies = average_curves_by_seed(curves)
    class_counts = average_curves_by_seed(curves, "classes")
    effects: dict[tuple[str, str], pd.Series] = {}
    for interpretation, (urd, density) in interpretations.items():
        is_default = interpretation == DEFAULT_INTERPRETATION
        differences_by_claim = compute_he_differences(accuracies, class_counts, urd, density)
        for claim, differences in differences_by_claim.items():
            # An interpretation that leaves a claim's differences unchanged does not test it.
            if is_default or not differences.equals(effects[claim, DEFAULT_INTERPRETATION]):
                effects[claim, interpretation] = differences
    rows = [
        (claim, interpretation, dataset_name, *compute_mean_interval(seed_differences))
        for (claim, interpretation), differences in effects.items()
        for dataset_name, seed_differences in differences.groupby(level=0, sort=False)
    ]
    return pd.DataFrame(rows, columns=EVIDENCE_COLUMNS)
