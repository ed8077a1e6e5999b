"""The ``music`` part of panels.py: consensus and reliability, scored against the true genres."""

from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
lazy from cleanlab.multiannotator import get_label_quality_multiannotator
lazy from crowdkit.aggregation import DawidSkene, MajorityVote, OneCoinDawidSkene

import subjlab

# A rater's true accuracy is imprecise with fewer answers, so both rater sets are reported.
MIN_ANSWER_COUNT = 20
BOOTSTRAP_RESAMPLE_COUNT = 1000
CROWD_KIT_MAX_ITERATIONS = 100
# CROWDLAB gets the best combination for each measure, selected with all the true genres.
CROWDLAB_C_GRID = (0.003, 0.01, 0.03, 0.1, 1)
CROWDLAB_FIT_COUNT_GRID = (1, 2, 4)


def format_bootstrap_interval(statistic: Callable[..., float], *columns) -> str:
    """Format ``statistic(*columns)`` with a 95% bootstrap interval over the rows."""
    arrays = [np.asarray(column) for column in columns]
    row_count = len(arrays[0])
    rng = np.random.default_rng(0)
    resamples = rng.integers(row_count, size=(BOOTSTRAP_RESAMPLE_COUNT, row_count))
    estimates = [statistic(*(array[indices] for array in arrays)) for indices in resamples]
    low, high = np.nanquantile(estimates, [0.025, 0.975])
    return f"{statistic(*arrays):.3f} ({low:.3f} to {high:.3f})"


def make_logistic_regression(C: float) -> Pipeline:
    """Return a logistic regression on standardized features."""
    return make_pipeline(StandardScaler(), LogisticRegression(C=C, max_iter=2000))


def fit_crowdlab(
    answers: pd.DataFrame, X: pd.DataFrame, majority_labels: pd.Series, C: float, fit_count: int
) -> tuple[pd.Series, pd.Series]:
    """Return CROWDLAB's consensus labels and rater qualities for (items, raters) ``answers``.

    Its logistic regression is fitted to ``majority_labels``, then to the previous consensus.
    """
    genres = np.unique(majority_labels)
    code_by_genre = {genre: code for code, genre in enumerate(genres)}
    answer_codes = answers.map(code_by_genre.get).astype(float)
    label_codes = np.searchsorted(genres, majority_labels)
    model = make_logistic_regression(C)
    for _ in range(fit_count):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        probabilities = cross_val_predict(model, X, label_codes, cv=folds, method="predict_proba")
        result = get_label_quality_multiannotator(answer_codes, probabilities, verbose=False)
        label_codes = result["label_quality"]["consensus_label"].to_numpy()
    labels = pd.Series(genres[label_codes], answers.index)
    return labels, result["annotator_stats"]["annotator_quality"]


def score_answers(answers: pd.DataFrame, true_labels: pd.Series) -> pd.DataFrame:
    """Return an (items, raters) table: 1 if correct, 0 if incorrect, NaN if unanswered."""
    return answers.eq(true_labels, axis=0).where(answers.notna()).astype(float)


def tune_crowdlab(
    answers: pd.DataFrame, X: pd.DataFrame, majority_labels: pd.Series, true_labels: pd.Series
) -> tuple[pd.Series, pd.Series]:
    """Return the best consensus labels and, separately, the best rater qualities of the grid."""
    grid = product(CROWDLAB_C_GRID, CROWDLAB_FIT_COUNT_GRID)
    results = [fit_crowdlab(answers, X, majority_labels, *parameters) for parameters in grid]
    label_candidates, quality_candidates = zip(*results, strict=True)
    accuracies = score_answers(answers, true_labels).mean()[answers.count() >= MIN_ANSWER_COUNT]
    return (
        max(label_candidates, key=lambda labels: (labels == true_labels).mean()),
        max(quality_candidates, key=lambda qualities: qualities.corr(accuracies, "spearman")),
    )


def select_most_probable_genres(probabilities: pd.DataFrame) -> pd.Series:
    """Return each row's most probable genre, given a column for each state ``genre=NAME``."""
    return probabilities.idxmax(axis=1).str.removeprefix("genre=")


def print_recovery_scores(
    labels_by_method: dict[str, pd.Series],
    reliabilities_by_method: dict[str, pd.Series],
    answers: pd.DataFrame,
    true_labels: pd.Series,
) -> None:
    """Print each method's consensus accuracy and its rank correlation with rater accuracy."""
    item_count = len(true_labels)
    is_development = np.random.default_rng(0).permutation(item_count) < item_count // 2
    subsets = {
        "development half": is_development,
        "other half": ~is_development,
        "whole": true_labels.notna(),
    }
    answer_scores = score_answers(answers, true_labels)
    for subset, item_mask in subsets.items():
        print(f"music_genre, {subset} (chance: accuracy 0.10, rank correlation 0)")
        for method, labels in labels_by_method.items():
            accuracy = format_bootstrap_interval(np.mean, (labels == true_labels)[item_mask])
            print(f"  consensus, {method}: {accuracy}")
        accuracies = answer_scores[item_mask].mean()
        for min_answer_count in (1, MIN_ANSWER_COUNT):
            raters = accuracies.index[accuracies.notna() & (answers.count() >= min_answer_count)]
            description = f"{len(raters)} raters with {min_answer_count}+ answers"
            for method, reliabilities in reliabilities_by_method.items():
                correlation = format_bootstrap_interval(
                    lambda first, second: spearmanr(first, second).statistic,
                    reliabilities[raters].fillna(reliabilities.median()),
                    accuracies[raters],
                )
                print(f"  reliability, {description}, {method}: {correlation}")


def print_test_accuracies(
    labels_by_method: dict[str, pd.Series],
    panel: subjlab.Panel,
    X: pd.DataFrame,
    test_set: pd.DataFrame,
) -> None:
    """Print the accuracy on ``test_set`` of classifiers trained on each consensus."""
    print("music_genre, accuracy on test.csv")
    for method in ("subjlab", "CROWDLAB", "majority"):
        model = make_logistic_regression(C=0.1).fit(X, labels_by_method[method])
        is_correct = model.predict(test_set[X.columns]) == test_set["genre"]
        accuracy = format_bootstrap_interval(np.mean, is_correct)
        print(f"  logistic regression on {method} labels: {accuracy}")

    crowdlab_labels = labels_by_method["CROWDLAB"].rename("genre").rename_axis("item")
    training_panels = {
        "the ratings": panel,
        "CROWDLAB labels": subjlab.read_panel(crowdlab_labels.reset_index(), X.reset_index()),
    }
    correct_masks = []
    for name, training_panel in training_panels.items():
        model = subjlab.PanelClassifier(per_rater=False).fit(training_panel)
        is_correct = select_most_probable_genres(model.predict_proba(test_set)) == test_set["genre"]
        correct_masks.append(is_correct)
        print(f"  PanelClassifier on {name}: {format_bootstrap_interval(np.mean, is_correct)}")
    difference = format_bootstrap_interval(
        lambda first, second: first.mean() - second.mean(), *correct_masks
    )
    print(f"  difference: {difference}")


def benchmark_music(data_directory: Path) -> None:
    """Compare subjlab with crowd-kit and CROWDLAB on ``data_directory / "music_genre"``."""
    directory = data_directory / "music_genre"
    ratings = pd.read_csv(directory / "ratings.csv")
    answers = ratings.pivot(index="item", columns="rater", values="genre")
    X = pd.read_csv(directory / "features.csv", index_col="item").loc[answers.index]
    true_labels = pd.read_csv(directory / "truth.csv", index_col="item")["genre"].loc[answers.index]
    test_set = pd.read_csv(directory / "test.csv", index_col="item")

    panel = subjlab.read_panel(directory / "ratings.csv", directory / "features.csv")
    audit = subjlab.assess(panel)
    posterior = audit.consensus.pivot(index="item", columns="state", values="probability")
    labels_by_method = {"subjlab": select_most_probable_genres(posterior).loc[answers.index]}

    aggregators = {
        "majority": MajorityVote(),
        "Dawid-Skene": DawidSkene(CROWD_KIT_MAX_ITERATIONS),
        "one-coin": OneCoinDawidSkene(CROWD_KIT_MAX_ITERATIONS),
    }
    crowd_kit_ratings = ratings.set_axis(["task", "worker", "label"], axis=1)
    for method, aggregator in aggregators.items():
        labels_by_method[method] = aggregator.fit_predict(crowd_kit_ratings).loc[answers.index]
    reliabilities_by_method = {
        "subjlab": audit.raters.set_index("rater")["reliability"],
        "one-coin": aggregators["one-coin"].skills_,
    }
    labels_by_method["CROWDLAB"], reliabilities_by_method["CROWDLAB"] = tune_crowdlab(
        answers, X, labels_by_method["majority"], true_labels
    )

    print_recovery_scores(labels_by_method, reliabilities_by_method, answers, true_labels)
    print_test_accuracies(labels_by_method, panel, X, test_set)
