"""The model of ``PoolClassifier``: ridge scores propagated over a graph, blended with experts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from subjlab.active.experts import MAX_WEIGHTS, Experts
from subjlab.active.kernel_ridge import (
    MAX_LANDMARKS,
    SCORE_DECIMALS,
    SOFTMAX_TEMPERATURE,
    KernelRidge,
    select_kernel_hyperparameters,
    solve_ridge_system,
)
from subjlab.active.label_propagation import (
    build_neighbor_weights,
    build_transition_matrix,
    normalize_rows,
    propagate_labels,
    propagate_with_harmonic_restart,
)
from subjlab.active.metric_learning import learn_metric_from_labels, learn_metric_from_pseudo_labels
from subjlab.core.arrays import Array, compute_softmax
from subjlab.core.features import JITTER_STANDARD_DEVIATION
from subjlab.core.kernels import compute_matern_kernel
from subjlab.core.parallel import call_in_threads, map_in_threads

# Below 1, so that the ridge scores always contribute to a prediction.
MAX_BLEND = 0.85
# The logit of blend / MAX_BLEND is linear in the graph's held-out z-score against the ridge. The
# positive intercept keeps the graph's weight high unless held-out labels show that it is worse.
BLEND_LOGIT_INTERCEPT = 1.2
BLEND_LOGIT_SLOPE = 2
# Each fold repeats the ridge fit and the propagation, so there are few.
HELD_OUT_FOLD_COUNT = 3
# The harmonic solution's sparse factorization is cheap only in few dimensions.
MAX_HARMONIC_DIMENSIONS = 3
# Rows are embeddings if their lengths differ by less than this fraction, and they have at least
# this many features. One-hot rows also have equal lengths, but no negative values.
MAX_EMBEDDING_LENGTH_SPREAD = 0.01
MIN_EMBEDDING_FEATURE_COUNT = 32


def is_embedding(X: Array) -> bool:
    """Return whether the unscaled rows lie on a sphere, so that only their directions matter."""
    lengths = np.linalg.norm(X, axis=1)
    is_spherical = lengths.std() < MAX_EMBEDDING_LENGTH_SPREAD * lengths.mean()
    return bool(X.shape[1] >= MIN_EMBEDDING_FEATURE_COUNT and is_spherical and X.min() < 0)


def map_rows(X: Array, mapping: Array, normalize: bool) -> Array:
    """Return ``X @ mapping``; if ``normalize``, on the sphere of mean squared distance about 1."""
    points = X @ mapping
    if normalize:
        points /= np.sqrt(2) * np.linalg.norm(points, axis=1, keepdims=True) + 1e-12
    return points


@dataclass(frozen=True)
class LabelPropagator:
    """A ridge model and a neighbour graph in one metric.

    ``nodes`` is the result of ``map_rows``. The labelled nodes come first, and ``one_hot`` has
    their labels. ``loss`` is the ridge's, as in ``compute_evidence_losses``.
    """

    mapping: Array
    normalize: bool
    loss: float
    nodes: Array
    one_hot: Array
    ridge: KernelRidge
    transitions: sparse.csr_array

    @classmethod
    def fit(cls, X: Array, one_hot: Array, mapping: Array, normalize: bool) -> LabelPropagator:
        """Fit the ridge model on the labelled rows, and build the graph on all rows."""
        nodes = map_rows(X, mapping, normalize)

        def fit_ridge() -> tuple[KernelRidge, float]:
            hyperparameters, loss = select_kernel_hyperparameters(nodes[: len(one_hot)], one_hot)
            return KernelRidge.fit(nodes[: len(one_hot)], one_hot, hyperparameters), loss

        transitions, fitted = call_in_threads(partial(build_transition_matrix, nodes), fit_ridge)
        ridge, loss = fitted
        return cls(mapping, normalize, loss, nodes, one_hot, ridge, transitions)

    def propagate_scores(self, initial_scores: Array, labelled_indices: Array) -> Array:
        """Propagate (nodes, classes) scores, using only the labels at ``labelled_indices``."""
        is_low_dimensional = self.nodes.shape[1] <= MAX_HARMONIC_DIMENSIONS
        propagate = propagate_with_harmonic_restart if is_low_dimensional else propagate_labels
        one_hot = self.one_hot[labelled_indices]
        return propagate(self.transitions, initial_scores, labelled_indices, one_hot)

    def predict_nodes(self) -> tuple[Array, Array]:
        """Return the ridge's and the graph's class probabilities, each (nodes, classes)."""
        ridge_scores = self.ridge.predict_proba(self.nodes)
        return ridge_scores, self.propagate_scores(ridge_scores, np.arange(len(self.one_hot)))

    def predict_held_out(self) -> tuple[Array, Array, Array]:
        """Return the class codes of held-out labels, and their ridge and graph probabilities.

        Only landmarks whose class has another label are held out.
        """
        y = self.one_hot.argmax(axis=1)
        is_testable = (np.bincount(y)[y] > 1) & (np.arange(len(y)) < MAX_LANDMARKS)
        # Stratified folds. The offset y keeps the classes from all starting in fold 0.
        index_in_class = pd.Series(y).groupby(y).cumcount().to_numpy()
        folds = (index_in_class + y) % HELD_OUT_FOLD_COUNT
        ridge_scores, graph_scores = np.zeros((2, *self.one_hot.shape))
        fold_masks = [is_testable & (folds == fold) for fold in range(HELD_OUT_FOLD_COUNT)]
        fold_masks = list(filter(np.any, fold_masks))
        if not fold_masks:
            return y[:0], ridge_scores[:0], graph_scores[:0]
        fold_scores = self.predict_ridge_folds(fold_masks)

        def predict_fold(fold: int) -> None:
            is_held_out, initial_scores = fold_masks[fold], fold_scores[fold]
            training = np.flatnonzero(~is_held_out)
            ridge_scores[is_held_out] = initial_scores[: len(y)][is_held_out]
            propagated_scores = self.propagate_scores(initial_scores, training)
            graph_scores[is_held_out] = propagated_scores[: len(y)][is_held_out]

        map_in_threads(predict_fold, range(len(fold_masks)))
        return y[is_testable], ridge_scores[is_testable], graph_scores[is_testable]

    def predict_ridge_folds(self, fold_masks: list[Array]) -> list[Array]:
        """Return the ridge's (nodes, classes) probabilities without each mask's labels.

        The folds share their landmarks, so that the kernel is evaluated once.
        """
        ridge, targets = self.ridge, self.one_hot - 1 / self.one_hot.shape[1]
        kernel = compute_matern_kernel(self.nodes[: len(targets)], ridge.landmarks, ridge.gamma)
        coefficients = np.zeros((len(fold_masks), *ridge.coefficients.shape))
        for fold, is_held_out in enumerate(fold_masks):
            is_landmark = ~is_held_out[: len(ridge.landmarks)]
            coefficients[fold, is_landmark] = solve_ridge_system(
                kernel[np.ix_(~is_held_out, is_landmark)], targets[~is_held_out], ridge.penalty
            )
        scores = replace(ridge, coefficients=np.hstack(list(coefficients))).predict_scores(
            self.nodes
        )
        return [
            compute_softmax(block / SOFTMAX_TEMPERATURE)
            for block in np.hsplit(scores, len(fold_masks))
        ]


def estimate_blend(y: Array, ridge_scores: Array, graph_scores: Array) -> float:
    """Return the graph's weight, from a sign test of its held-out accuracy against the ridge's."""
    is_graph_correct = graph_scores.argmax(axis=1) == y
    is_ridge_correct = ridge_scores.argmax(axis=1) == y
    win_count = np.sum(is_graph_correct & ~is_ridge_correct)
    loss_count = np.sum(is_ridge_correct & ~is_graph_correct)
    evidence = BLEND_LOGIT_SLOPE * (win_count - loss_count) / np.sqrt(win_count + loss_count + 1)
    return MAX_BLEND * expit(BLEND_LOGIT_INTERCEPT + evidence)


def blend_scores(blend: float, ridge_scores: Array, graph_scores: Array) -> Array:
    """Return the weighted mean of the two scores, where ``blend`` is the graph's weight."""
    return blend * graph_scores + (1 - blend) * ridge_scores


@dataclass(frozen=True)
class PoolModel:
    """The graph model and the experts.

    Attributes
    ----------
    propagator : LabelPropagator
        The graph model, in the final metric.
    blend : float
        The graph's weight within the graph model. Its ridge has the rest.
    experts : Experts
    graph_scores, node_probabilities : ndarray of shape (nodes, classes)
        The propagated and the final probabilities of the rows passed to ``fit``.
    """

    propagator: LabelPropagator
    blend: float
    experts: Experts
    graph_scores: Array
    node_probabilities: Array

    @classmethod
    def fit(cls, X: Array, y: Array, class_count: int, normalize: bool) -> PoolModel:
        """Fit in a metric learnt from the labels, then in one learnt from pseudo-labels.

        ``X`` is scaled and has the labelled rows first; ``y`` holds their class codes.
        ``normalize`` is the result of ``is_embedding``.
        """
        one_hot = np.eye(class_count)[y]
        # Jitter keeps distances from tying, whatever the processor's rounding.
        points = X + np.random.default_rng(0).normal(0, JITTER_STANDARD_DEVIATION, X.shape)
        mapping = learn_metric_from_labels(points, y)
        initial = LabelPropagator.fit(points, one_hot, mapping, normalize)
        held_out, scores = call_in_threads(initial.predict_held_out, initial.predict_nodes)
        blend = estimate_blend(*held_out)
        probabilities = blend_scores(blend, *scores)
        pseudo_labels = probabilities.round(SCORE_DECIMALS).argmax(axis=1)
        mapping = learn_metric_from_pseudo_labels(points, mapping, pseudo_labels)
        final = LabelPropagator.fit(points, one_hot, mapping, normalize)

        def fit_experts() -> tuple[Experts, Array]:
            experts = Experts.fit(X, one_hot, initial.loss)
            return experts, experts.sum_votes(X, class_count)

        voted, scores = call_in_threads(fit_experts, final.predict_nodes)
        experts, votes = voted
        votes += blend_scores(blend, *scores)
        return cls(final, blend, experts, scores[1], votes / votes.sum(axis=1, keepdims=True))

    @property
    def weights(self) -> dict[str, float]:
        """Each model's share of a prediction."""
        weights = {"kernel": 1 - self.blend, "graph": self.blend}
        weights |= dict.fromkeys(MAX_WEIGHTS, 0.0) | self.experts.weights
        return {name: float(weight / sum(weights.values())) for name, weight in weights.items()}

    def predict_proba(self, X: Array) -> Array:
        """Blend all the models on new scaled rows, which take their nearest nodes' graph scores."""
        points = map_rows(X, self.propagator.mapping, self.propagator.normalize)
        neighbor_weights = normalize_rows(build_neighbor_weights(self.propagator.nodes, points))
        ridge_scores = self.propagator.ridge.predict_proba(points)
        votes = blend_scores(self.blend, ridge_scores, neighbor_weights @ self.graph_scores)
        votes += self.experts.sum_votes(X, votes.shape[1])
        return votes / votes.sum(axis=1, keepdims=True)
