"""Compare consensus, verdicts and abstention with cleanlab, crowd-kit and Dai's published rule.

    python benchmarks/panels.py DATA_DIRECTORY [music olfaction verdicts errors]

DATA_DIRECTORY contains music_genre, olfaction and convabuse, each with a ratings.csv and a
features.csv (see docs/benchmarks.md). subjlab's methods never read truth.csv.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from panel_music import benchmark_music
from scipy.stats import binomtest

import subjlab
from subjlab.core.intervals import compute_auc_interval, compute_mean_interval
from subjlab.core.splits import FOLD_COUNT, assign_group_folds
from subjlab.datasets.simulation import simulate_clinic
from subjlab.experiments import dai_study, dai_tables
from subjlab.models import evaluation
from subjlab.quality import RaterVerdict, StateVerdict

# Name: (skill, bias). The first word of a name is the category that the results are grouped by.
SIMULATED_RATERS = {
    **{f"skilled {index}": (0.85, bias) for index, bias in enumerate([-0.4, -0.1, 0.1, 0.4])},
    "random": (0, 0),
    "constant": (0, -99),
}
# These correlations give the panel's label a held-out AUC near 0.85 at each prevalence.
STRONG_CORRELATION_BY_PREVALENCE = {0.05: 0.8, 0.1: 0.8, 0.2: 0.81, 0.35: 0.84, 0.5: 0.85}
# Name: (prevalence, correlation with the features).
SIMULATED_STATES = {
    f"strong {prevalence}": (prevalence, correlation)
    for prevalence, correlation in STRONG_CORRELATION_BY_PREVALENCE.items()
} | {f"unrelated {prevalence}": (prevalence, 0) for prevalence in STRONG_CORRELATION_BY_PREVALENCE}
VERDICT_SEEDS = range(1000, 1200)
ERROR_SEEDS = range(1000, 1020)
FOLD_SEEDS = (1, 2, 3)
DAI_MODELS = ("svm", "discriminant")
MAX_ERRORS = (0.1, 0.2)
# Exceeds every pair and item count, so that sample_pairs only filters by class size.
SAMPLE_LIMIT = 10**6


def read_panel_directory(directory: Path, group: str | None = None) -> subjlab.Panel:
    """Read the ratings.csv and features.csv in ``directory``."""
    return subjlab.read_panel(directory / "ratings.csv", directory / "features.csv", group)


def simulate_panel(seed: int) -> subjlab.Panel:
    """Simulate a panel of 200 items from 40 people."""
    return simulate_clinic(
        200, 40, raters=SIMULATED_RATERS, states=SIMULATED_STATES, random_state=seed
    ).panel


def format_mean_interval(values: pd.Series) -> str:
    """Format the mean of ``values`` with its 95% interval."""
    mean, low, high = compute_mean_interval(values)
    return f"{mean:.4f} ({low:.4f} to {high:.4f})"


def compute_classifier_aucs(
    panel: subjlab.Panel, pairs: list[dai_study.RaterStatePair], seed: int
) -> pd.DataFrame:
    """Return ``PanelClassifier``'s held-out AUC for each pair, pooled and averaged over folds."""
    item_folds = assign_group_folds(panel.split_groups, FOLD_COUNT, seed)
    probabilities = np.zeros((len(panel.raters), len(panel.items), len(panel.states)))
    for fold in range(FOLD_COUNT):
        is_test = item_folds == fold
        model = subjlab.PanelClassifier().fit(panel.select_rows(~is_test[panel.item_indices]))
        for rater_index, rater in enumerate(panel.raters):
            test_features = panel.features[is_test]
            probabilities[rater_index, is_test] = model.predict_proba(test_features, rater)

    rows = []
    for pair in pairs:
        rater_index, state_index = panel.get_rater_index(pair.rater), panel.states.index(pair.state)
        item_indices, labels = pair.item_indices, pair.degrees > 0
        scores = probabilities[rater_index, item_indices, state_index]
        fold_masks = [item_folds[item_indices] == fold for fold in range(FOLD_COUNT)]
        fold_aucs = [
            compute_auc_interval(labels[mask], scores[mask], item_indices[mask])[0]
            for mask in fold_masks
        ]
        pooled_auc = compute_auc_interval(labels, scores, item_indices)[0]
        rows.append((pair.rater, pooled_auc, np.nanmean(fold_aucs)))
    return pd.DataFrame(rows, columns=["rater", "pooled", "by fold"])


def print_mean_auc(name: str, aucs: pd.DataFrame, column: str) -> None:
    """Print the mean of ``aucs[column]``, with a 95% interval over raters."""
    mean, low, _ = compute_mean_interval(aucs.groupby("rater")[column].mean())
    print(f"  {name}: {aucs[column].mean():.4f} ± {mean - low:.4f}")


def benchmark_olfaction(data_directory: Path) -> None:
    """Print the held-out AUC per rater and state, whose chance level is 0.5."""
    panel = read_panel_directory(data_directory / "olfaction")
    all_pairs = dai_study.list_rater_state_pairs(panel)
    pairs = dai_study.sample_pairs(all_pairs, SAMPLE_LIMIT, SAMPLE_LIMIT)
    classifier_aucs = pd.concat(
        [compute_classifier_aucs(panel, pairs, seed) for seed in FOLD_SEEDS], ignore_index=True
    )
    logits = dai_study.predict_held_out_logits(
        panel, pairs, DAI_MODELS, max_rounds=1, random_state=FOLD_SEEDS[0]
    )
    pooled_aucs = dai_tables.compute_pair_aucs(logits, ["plain"])
    fold_aucs = pd.concat(
        dai_tables.compute_pair_aucs(fold_logits, ["plain"])
        for _, fold_logits in logits.groupby("fold")
    )
    mean_fold_aucs = fold_aucs.groupby(dai_study.KEY_COLUMNS, as_index=False).mean()

    print(f"olfaction: {len(pairs)} pairs")
    print_mean_auc("subjlab, folds pooled", classifier_aucs, "pooled")
    print_mean_auc("subjlab, mean of folds", classifier_aucs, "by fold")
    for model, aucs in pooled_aucs.groupby("model"):
        print_mean_auc(f"{model}, folds pooled", aucs, "plain")
    for model, aucs in mean_fold_aucs.groupby("model"):
        print_mean_auc(f"{model}, mean of folds", aucs, "plain")


def assess_simulated_panel(seed: int) -> pd.DataFrame:
    """Return ``category``, ``auc`` and ``is_accepted`` for each rater and state of one panel.

    Each state has two rows: one under its name, and one pooled over the prevalences.
    """
    audit = subjlab.assess(simulate_panel(seed))
    raters = audit.raters.assign(category=audit.raters["rater"].str.split().str[0])
    states = audit.states.assign(category=audit.states["state"])
    pooled_states = audit.states.assign(category=audit.states["state"].str.split().str[0])
    table = pd.concat([raters, states, pooled_states])
    is_accepted = table["verdict"].isin([RaterVerdict.RELIABLE, StateVerdict.USABLE])
    return table[["category", "auc"]].assign(is_accepted=is_accepted)


def benchmark_verdicts(seeds: range = VERDICT_SEEDS) -> None:
    """Print the rate of positive verdicts for each category of simulated rater and state."""
    table = pd.concat(Parallel(n_jobs=-1)(delayed(assess_simulated_panel)(seed) for seed in seeds))
    print(f'Called "reliable" or "usable" in {len(seeds)} simulated panels')
    for category, rows in table.groupby("category"):
        low, high = binomtest(rows["is_accepted"].sum(), len(rows)).proportion_ci()
        line = f"  {category}: {rows['is_accepted'].mean():.3f} ({low:.3f} to {high:.3f})"
        if rows["auc"].notna().any():
            line += f", mean AUC {rows['auc'].mean():.2f}"
        print(line)


def predict_answers_and_logits(panel: subjlab.Panel, max_error: float) -> pd.DataFrame:
    """Return held-out answers, plus the logits of each Dai model trained on the panel's label."""
    classifier = subjlab.PanelClassifier(max_error=max_error)
    answers = evaluation.predict_held_out_answers(panel, classifier)
    pairs = dai_study.list_consensus_pairs(panel)
    for model in DAI_MODELS:
        logits = dai_study.predict_held_out_logits(panel, pairs, [model], max_rounds=3)
        answers = answers.merge(logits[["item", "state", "best"]].rename(columns={"best": model}))
    return answers


def compute_oracle_coverage(
    logits: pd.Series, labels: pd.Series, present_error: float, absent_error: float
) -> float:
    """Return the maximum coverage at these error rates, with thresholds fitted to ``labels``."""
    answer_count = 0
    for margins, errors, max_error in [
        (logits, 1 - labels, present_error),
        (-logits, labels, absent_error),
    ]:
        is_predicted = margins > 0
        # Cumulative answer and error counts, by descending margin. Tied margins enter together.
        totals = errors[is_predicted].groupby(-margins[is_predicted]).agg(["size", "sum"]).cumsum()
        is_within_limit = totals["sum"] <= max_error * totals["size"]
        answer_count += max(totals["size"][is_within_limit], default=0)
    return answer_count / len(labels)


def print_error_rates(name: str, panels: list[subjlab.Panel], max_error: float) -> None:
    """Print the error rates pooled over ``panels``, and Dai's coverage at the same rates."""
    answers = pd.concat(
        Parallel(n_jobs=-1)(
            delayed(predict_answers_and_logits)(panel, max_error) for panel in panels
        )
    )
    tally = evaluation.tally_answers(answers)
    print(f"{name}, max_error {max_error}: answered {tally['answered']:.3f}")
    for answer in ("present", "absent"):
        errors = answers["wrong"][answers["answer"] == answer]
        print(f"  {answer}: {len(errors)} answers, wrong {format_mean_interval(errors)}")
    print(f"  prevalence {tally['prevalence']:.3f}")
    error_rates = np.nan_to_num([tally["present_error"], tally["absent_error"]])
    for model in DAI_MODELS:
        coverage = compute_oracle_coverage(answers[model], answers["label"], *error_rates)
        print(f"  the published {model} at equal error answers {coverage:.3f}")
    if max_error == min(MAX_ERRORS):
        print(evaluation.tally_answers_by_state(answers).round(3).to_string(index=False))


def benchmark_errors(data_directory: Path) -> None:
    """Print the error rates among answers for each data set and each of ``MAX_ERRORS``."""
    panels_by_name = {
        "lidc": [subjlab.load("lidc")],
        "convabuse": [read_panel_directory(data_directory / "convabuse", "conversation")],
        "simulated": [simulate_panel(seed) for seed in ERROR_SEEDS],
    }
    for name, panels in panels_by_name.items():
        for max_error in MAX_ERRORS:
            print_error_rates(name, panels, max_error)


def main() -> None:
    """Run the benchmarks named in ``sys.argv``, or all of them."""
    warnings.simplefilter("ignore")
    data_directory = Path(sys.argv[1])
    benchmarks = {
        "music": partial(benchmark_music, data_directory),
        "olfaction": partial(benchmark_olfaction, data_directory),
        "verdicts": benchmark_verdicts,
        "errors": partial(benchmark_errors, data_directory),
    }
    for name in sys.argv[2:] or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main()
