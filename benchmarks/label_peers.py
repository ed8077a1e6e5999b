"""The learners and query strategies of peer libraries, as steps for ``run_query_loop``.

Each factory in ``PEER_STEP_FACTORIES`` takes ``(split, svm, seed, budget)``. A step takes the
pool's labels, NaN where unlabelled, and returns the test predictions and the next batch's indices.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC
lazy import graphlearning
lazy from skactiveml.classifier import SklearnClassifier
lazy from skactiveml.pool import Badge, MaxHerding, TypiClust, UncertaintySampling

from subjlab.experiments.query_loop import QueryStep, Split

# Equals the default batch size of subjlab's QueryMethod.
BATCH_SIZE = 10
# Keeps the neighbour distances of duplicate rows positive.
DISTANCE_OFFSET = 1e-9


def make_model_based_step(strategy, model: BaseEstimator, split: Split) -> QueryStep:
    """Wrap a scikit-activeml ``strategy`` that queries ``model``, whose ``predict`` is tested."""

    def run_step(labels):
        classes = np.unique(split.y).astype(float)
        classifier = SklearnClassifier(model, classes=classes, random_state=0)
        classifier.fit(split.X, labels)
        batch = strategy.query(split.X, labels, classifier, fit_clf=False, batch_size=BATCH_SIZE)
        return classifier.estimator_.predict(split.X_test), batch

    return run_step


def make_model_free_step(select_batch: Callable, svm: SVC, split: Split) -> QueryStep:
    """Wrap ``select_batch(labels)``, which needs no model. ``svm`` predicts the test set."""

    def run_step(labels):
        is_labelled = np.isfinite(labels)
        svm.fit(split.X[is_labelled], labels[is_labelled])
        return svm.predict(split.X_test), select_batch(labels)

    return run_step


def clone_with_platt_scaling(svm: SVC, seed: int) -> SVC:
    """Return a copy of ``svm`` that has ``predict_proba``."""
    return clone(svm).set_params(probability=True, random_state=seed)


def make_margin_step(split: Split, svm: SVC, seed: int, budget: int) -> QueryStep:
    """Margin sampling with the SVM."""
    strategy = UncertaintySampling("margin_sampling", random_state=seed)
    return make_model_based_step(strategy, clone_with_platt_scaling(svm, seed), split)


def make_badge_step(split: Split, svm: SVC, seed: int, budget: int) -> QueryStep:
    """Badge with the SVM."""
    strategy = Badge(random_state=seed)
    return make_model_based_step(strategy, clone_with_platt_scaling(svm, seed), split)


def make_random_forest_step(split: Split, svm: SVC, seed: int, budget: int) -> QueryStep:
    """Margin sampling with a random forest."""
    strategy = UncertaintySampling("margin_sampling", random_state=seed)
    return make_model_based_step(strategy, RandomForestClassifier(random_state=seed), split)


def make_typiclust_step(split: Split, svm: SVC, seed: int, budget: int) -> QueryStep:
    """TypiClust with the SVM."""
    select_batch = partial(TypiClust(random_state=seed).query, split.X, batch_size=BATCH_SIZE)
    return make_model_free_step(select_batch, svm, split)


def make_maxherding_step(split: Split, svm: SVC, seed: int, budget: int) -> QueryStep:
    """MaxHerding with the SVM.

    The strategy is greedy and reads no label values, so one query yields all the batches.
    """
    initial_labels = np.full(len(split.y), np.nan)
    initial_labels[split.initial_indices] = split.y[split.initial_indices]
    strategy = MaxHerding(
        normalize_samples=False, metric_dict={"gamma": svm.gamma}, random_state=seed
    )
    indices = strategy.query(split.X, initial_labels, batch_size=budget + BATCH_SIZE)
    batches = iter(indices.reshape(-1, BATCH_SIZE))
    return make_model_free_step(lambda labels: next(batches), svm, split)


def make_laplace_step(
    split: Split, svm: SVC, seed: int, budget: int, neighbor_count: int
) -> QueryStep:
    """Laplace learning with margin sampling.

    Its graph includes the unlabelled test items, which improves its accuracy. No other method has
    access to them.
    """
    X = np.r_[split.X, split.X_test]
    distances, indices = NearestNeighbors(n_neighbors=neighbor_count + 1).fit(X).kneighbors(X)
    graph = graphlearning.weightmatrix.knn(
        None, neighbor_count, knn_data=(indices, distances + DISTANCE_OFFSET)
    )
    model = graphlearning.ssl.laplace(graph)

    def run_step(labels):
        labelled_indices = np.flatnonzero(np.isfinite(labels))
        scores = model.fit(labelled_indices, labels[labelled_indices].astype(int))
        unlabelled_indices = np.flatnonzero(np.isnan(labels))
        acquisition = graphlearning.active_learning.unc_sampling()
        uncertainty = acquisition.compute(scores, unlabelled_indices)
        batch = unlabelled_indices[np.argsort(-uncertainty)[:BATCH_SIZE]]
        return scores[len(labels) :].argmax(axis=1), batch

    return run_step


PEER_STEP_FACTORIES = {
    "SVM, scikit-activeml margin": make_margin_step,
    "SVM, scikit-activeml Badge": make_badge_step,
    "SVM, scikit-activeml TypiClust": make_typiclust_step,
    "SVM, scikit-activeml MaxHerding": make_maxherding_step,
    "Random forest, margin": make_random_forest_step,
    "graphlearning Laplace, 5 neighbours, margin": partial(make_laplace_step, neighbor_count=5),
    "graphlearning Laplace, 10 neighbours, margin": partial(make_laplace_step, neighbor_count=10),
}
