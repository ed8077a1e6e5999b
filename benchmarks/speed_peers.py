"""The cases of speed.py. Each builder prepares its input and returns the workloads to time.

The peers are imported lazily, so they do not add to the peak memory of subjlab's workloads.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC
lazy from cleanlab.multiannotator import get_label_quality_multiannotator
lazy from skactiveml.classifier import SklearnClassifier
lazy from skactiveml.pool import Badge, UncertaintySampling

import subjlab
from subjlab.core.features import FeatureEncoder
from subjlab.core.panel import make_panel
from subjlab.datasets.loaders import load_labelled_dataset
from subjlab.datasets.simulation import simulate_crowd
from subjlab.experiments import dai_study
from subjlab.quality.dai_qostd import ROUNDING_GRID

# Callables by name. The one named "subjlab" is the reference.
type Workloads = dict[str, Callable[[], object]]

SEED = 7
# Equals the default batch size of `suggest`.
BATCH_SIZE = 10

# The reference implementation of Dai's procedure must use the same values as QoSTDClassifier.
COMPONENT_COUNT = 20
MAX_ROUNDS = 20
MIN_ITEM_COUNT = 10
MIN_RECALL = 0.1
LOWER_THRESHOLD = 0.01
UPPER_THRESHOLD = 0.99
SLOPE_QUANTILE = 0.15
THRESHOLD_SHRINK_FACTOR = 0.99
# The correlation is undefined for likelihoods whose range is no larger than this.
MIN_LIKELIHOOD_RANGE = 1e-9


def build_batch_workloads(
    X: np.ndarray, true_labels: np.ndarray, label_count: int, include_badge: bool = False
) -> Workloads:
    """Return workloads that fit to the first ``label_count`` labels and select one batch.

    ``include_badge`` adds Badge as the peer of the default strategy, and subjlab's margin strategy.
    """
    y = np.where(np.arange(len(X)) < label_count, true_labels, np.nan)

    def query_peer(strategy):
        classes = np.unique(y[:label_count])
        model = SklearnClassifier(SVC(C=10, probability=True), classes=classes)
        return strategy.query(X, y, model, batch_size=BATCH_SIZE)

    def query_logistic_regression():
        model = LogisticRegression().fit(X[:label_count], y[:label_count])
        probabilities = np.partition(model.predict_proba(X[label_count:]), -2, axis=1)
        margins = probabilities[:, -1] - probabilities[:, -2]
        return label_count + np.argpartition(margins, BATCH_SIZE)[:BATCH_SIZE]

    workloads = {
        "subjlab": partial(subjlab.suggest, X, y),
        "logistic regression, margin": query_logistic_regression,
    }
    if include_badge:
        workloads["subjlab's margin"] = partial(subjlab.suggest, X, y, strategy="margin")
    workloads["scikit-activeml margin"] = lambda: query_peer(UncertaintySampling("margin_sampling"))
    if include_badge:
        workloads["scikit-activeml Badge"] = lambda: query_peer(Badge())
    return workloads


def build_letter_case(data_directory: Path) -> Workloads:
    """One batch from 17,000 Letter rows."""
    row_count = 17_000
    X, y = load_labelled_dataset("letter")
    class_codes = np.unique(y, return_inverse=True)[1][:row_count]
    X = StandardScaler().fit_transform(X[:row_count])
    return build_batch_workloads(X, class_codes, label_count=300, include_badge=True)


def build_million_case(data_directory: Path) -> Workloads:
    """One batch from 1,000,000 rows of 16 features."""
    X, y = make_classification(10**6, 16, n_informative=12, n_classes=10, random_state=SEED)
    return build_batch_workloads(X, y, label_count=1000)


def build_embeddings_case(data_directory: Path) -> Workloads:
    """One batch from 100,000 unit vectors of 384 dimensions."""
    row_count, dimension_count, class_count = 100_000, 384, 10
    rng = np.random.default_rng(SEED)
    y = rng.integers(class_count, size=row_count)
    X = rng.standard_normal((row_count, dimension_count), np.float32)
    X += 0.2 * rng.standard_normal((class_count, dimension_count), np.float32)[y]
    return build_batch_workloads(X / np.linalg.norm(X, axis=1, keepdims=True), y, label_count=300)


def build_crowd_case(data_directory: Path) -> Workloads:
    """``assess`` and CROWDLAB on 100,000 items, each rated by 5 of 50 raters."""
    item_count, rater_count, ratings_per_item, class_count = 100_000, 50, 5, 4
    rng = np.random.default_rng(SEED)
    true_classes = rng.integers(class_count, size=item_count)
    all_answers = simulate_crowd(true_classes, rng.uniform(0.4, 0.9, rater_count))
    answers = pd.DataFrame(all_answers).where(
        rng.random(all_answers.shape).argsort(axis=1) < ratings_per_item
    )
    panel = make_panel(answers.stack().dropna().astype(int).astype(str).to_frame("class"))

    def run_crowdlab():
        probabilities = np.full((item_count, class_count), 1 / class_count)
        return get_label_quality_multiannotator(answers, probabilities, verbose=False)

    return {"subjlab": lambda: subjlab.assess(panel), "CROWDLAB": run_crowdlab}


def compute_reference_qostd(in_cluster: np.ndarray, is_present: np.ndarray) -> float:
    """Return the mean of precision and recall for the cluster with the most present items."""
    # A tie goes to the smaller cluster.
    in_best_cluster = max(
        (in_cluster, ~in_cluster), key=lambda mask: ((is_present & mask).sum(), -mask.sum())
    )
    overlap_count = (is_present & in_best_cluster).sum()
    return 0.5 * overlap_count / in_best_cluster.sum() + 0.5 * overlap_count / is_present.sum()


def compute_reference_consistency(
    model: BaseEstimator, X: np.ndarray, in_cluster: np.ndarray, degrees: np.ndarray
) -> float:
    """Run Dai's procedure directly on scikit-learn, and return the best Con, or NaN if none."""
    qostd = compute_reference_qostd(in_cluster, degrees > 0)
    item_count, slope, consistencies = len(X), None, []
    for _ in range(MAX_ROUNDS):
        is_present = degrees > 0
        if len(X) < MIN_ITEM_COUNT or is_present.all() or not is_present.any():
            break
        scores = model.fit(X, is_present).decision_function(X)
        if not slope:
            score_quantile = np.quantile(abs(scores), SLOPE_QUANTILE, method="lower")
            slope = logit(UPPER_THRESHOLD) / (THRESHOLD_SHRINK_FACTOR * score_quantile)
        likelihoods = expit(slope * qostd * scores)
        is_confident = (likelihoods > UPPER_THRESHOLD) | (likelihoods < LOWER_THRESHOLD)
        if is_confident.sum() <= MIN_RECALL * item_count:
            break
        if np.ptp(likelihoods[is_confident]) > MIN_LIKELIHOOD_RANGE:
            consistency = np.corrcoef(degrees[is_confident], likelihoods[is_confident])[0, 1]
            consistencies.append(consistency)
        if is_confident.all():
            break
        X, degrees = X[is_confident], degrees[is_confident]
    return pd.Series(consistencies, dtype=float).max()


def build_dai_case(data_directory: Path) -> Workloads:
    """Dai's procedure on olfaction. Both workloads share one clustering among all the pairs."""
    directory = data_directory / "olfaction"
    panel = subjlab.read_panel(directory / "ratings.csv", directory / "features.csv")
    pairs = dai_study.list_rater_state_pairs(panel)

    def run_reference():
        features = FeatureEncoder.fit(panel.features).impute(panel.features)
        scaled = MinMaxScaler().fit_transform(features)
        eigenvectors = np.linalg.eigh(scaled.T @ scaled)[1][:, -COMPONENT_COUNT:]
        X = np.round(scaled @ eigenvectors / ROUNDING_GRID) * ROUNDING_GRID
        in_cluster = KMeans(2, n_init=5, random_state=0).fit_predict(X) == 0
        models = SVC(kernel="poly", gamma=1, coef0=1), LinearDiscriminantAnalysis()
        return [
            compute_reference_consistency(
                model, X[pair.item_indices], in_cluster[pair.item_indices], pair.degrees
            )
            for pair in pairs
            for model in models
        ]

    def run_subjlab():
        outcomes, _ = dai_study.evaluate_in_sample(panel, pairs, ["svm", "discriminant"])
        return outcomes["best_con"].tolist()

    return {"subjlab": run_subjlab, "scikit-learn loop": run_reference}


CASE_BUILDERS = {
    "letter": build_letter_case,
    "million": build_million_case,
    "embeddings": build_embeddings_case,
    "crowd": build_crowd_case,
    "dai": build_dai_case,
}
