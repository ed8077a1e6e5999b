"""The linear, tree and weighted-kernel models that ``PoolModel`` blends with its graph model.

Each one's weight comes from its marginal likelihood against that of the graph model's kernel.
Held-out accuracy would mislead, because actively selected labels are the hardest rows.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from subjlab.active.kernel_ridge import (
    MAX_TUNING_LABELS,
    SCORE_DECIMALS,
    SOFTMAX_TEMPERATURE,
    KernelRidge,
    compute_evidence_losses,
    select_kernel_hyperparameters,
)
from subjlab.core.arrays import Array, compute_softmax
from subjlab.core.kernels import compute_unit_distance_scale

# Keeps the compression of a constant feature finite. Features arrive with a range of about 1.
MIN_FEATURE_SPREAD = 1e-4
# Trees split on multiples of this, so that the processor's rounding cannot change a split.
TREE_INPUT_GRID = 2.0**-14
# Few trees suffice, because other models smooth the forest's votes.
TREE_COUNT = 32
# The fraction of the features that an extremely randomized tree tries at each split.
TREE_FEATURE_FRACTION = 0.5
# Geometric row weights with this rate are close to exponential ones.
BOOTSTRAP_WEIGHT_RATE = 0.05
# A forest's vote shares are flatter than the other models' probabilities, so they are sharpened.
VOTE_EXPONENT = 2
# Bounds the forest's training time and memory.
MAX_TREE_LABELS = 3000
# The variance of the linear model's intercept, beside a mean variance of 0.5 for its other terms.
INTERCEPT_VARIANCE = 0.15
# Penalties for the linear model. Large ones suit noisy labels.
LINEAR_PENALTY_GRID = (0.003, 0.015, 0.05, 0.15, 0.5, 1.5)
# The weighted kernel's grid is coarse for speed, and includes nearly linear widths.
WEIGHTED_GAMMA_GRID = (0.12, 0.5, 2.0, 8.0)
WEIGHTED_PENALTY_GRID = (0.01, 0.1, 1.0)
# The logit of an expert's weight is this multiple of its log Bayes factor over sqrt(labels). The
# root tempers the factor, because a Gaussian likelihood only approximates class labels.
EVIDENCE_SLOPE = 2
# The logit without evidence. Feature importances are fitted to the labels, so they start lower.
LINEAR_PRIOR_LOGIT = -0.5
TREE_PRIOR_LOGIT = -2
# The weight of each expert under overwhelming evidence, where the graph model has 1.
MAX_WEIGHTS = {"linear": 1.5, "trees": 2.0, "weighted kernel": 1.0}
# Weights reach half their value at this many labels per class beyond the first. With fewer, the
# evidence is weak, and only the graph model can use the unlabelled rows.
HALF_WEIGHT_LABELS_PER_CLASS = 2
# An expert of less weight would rarely change a prediction, so it is dropped for speed.
MIN_WEIGHT = 0.05


@dataclass(frozen=True)
class SkewCompressor:
    """Compresses long tails with arcsinh, so that rare large counts do not dominate a distance."""

    unit: Array
    center: Array
    scale: Array

    @classmethod
    def fit(cls, X: Array) -> SkewCompressor:
        """Fit to ``X``, whose features are centred on their medians."""
        unit = np.abs(X).mean(axis=0) + MIN_FEATURE_SPREAD
        compressed = np.arcsinh(X / unit)
        # Between the standard deviation, which magnifies rare features, and the range.
        scale = np.sqrt(compressed.std(axis=0) * np.ptp(compressed, axis=0)) + MIN_FEATURE_SPREAD
        scale /= compute_unit_distance_scale(compressed / scale)
        return cls(unit, compressed.mean(axis=0), scale)

    def transform(self, X: Array) -> Array:
        """Return centred rows with a mean squared distance of 1."""
        return (np.arcsinh(X / self.unit) - self.center) / self.scale


def round_tree_input(X: Array) -> Array:
    """Return ``X`` on ``TREE_INPUT_GRID``, in the layout that scikit-learn's trees need."""
    return np.ascontiguousarray(np.round(X / TREE_INPUT_GRID) * TREE_INPUT_GRID, np.float32)


@dataclass(frozen=True)
class Forest:
    """Alternating extremely randomized trees, which are smoother, and random forest trees.

    It avoids the per-tree overhead of scikit-learn's ensembles.
    """

    trees: list[DecisionTreeClassifier]
    class_count: int

    @classmethod
    def fit(cls, X: Array, y: Array, class_count: int) -> Forest:
        """Fit to at most ``MAX_TREE_LABELS`` rows."""
        X, y = round_tree_input(X[:MAX_TREE_LABELS]), y[:MAX_TREE_LABELS]
        generator = np.random.RandomState(0)
        trees = []
        with config_context(skip_parameter_validation=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")
            for index in range(TREE_COUNT):
                if index % 2:
                    tree = ExtraTreeClassifier(max_features=TREE_FEATURE_FRACTION)
                    row_weights = None
                else:
                    tree = DecisionTreeClassifier(max_features="sqrt")
                    # A Bayesian bootstrap, which keeps every class. Integer weights sum exactly.
                    row_weights = generator.geometric(BOOTSTRAP_WEIGHT_RATE, len(y)).astype(float)
                tree.random_state = generator
                trees.append(tree.fit(X, y, row_weights, check_input=False))
        return cls(trees, class_count)

    def compute_importances(self) -> Array:
        """Return each feature's mean share of the decrease in impurity."""
        return np.mean([tree.tree_.compute_feature_importances() for tree in self.trees], axis=0)

    def predict_proba(self, X: Array) -> Array:
        """Return (rows, classes) probabilities."""
        X = round_tree_input(X)
        votes = sum(tree.tree_.predict(X) for tree in self.trees)
        probabilities = np.zeros((len(X), self.class_count))
        probabilities[:, self.trees[0].classes_] = votes**VOTE_EXPONENT
        return probabilities / probabilities.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class LinearRidge:
    """Ridge regression on one-hot labels. ``loss`` is as in ``compute_evidence_losses``."""

    coefficients: Array
    loss: float

    @classmethod
    def fit(cls, X: Array, one_hot: Array) -> LinearRidge:
        """Fit with the penalty of the highest marginal likelihood."""
        design = np.c_[X, np.full(len(X), np.sqrt(INTERCEPT_VARIANCE))]
        targets = one_hot - 1 / one_hot.shape[1]
        sample = design[:MAX_TUNING_LABELS]
        losses = compute_evidence_losses(
            sample @ sample.T, targets[:MAX_TUNING_LABELS], LINEAR_PENALTY_GRID
        )
        penalty = min(losses, key=losses.__getitem__)
        system = design.T @ design + penalty * np.eye(design.shape[1])
        return cls(np.linalg.solve(system, design.T @ targets), losses[penalty])

    def predict_proba(self, X: Array) -> Array:
        """Return (rows, classes) probabilities."""
        scores = X @ self.coefficients[:-1] + np.sqrt(INTERCEPT_VARIANCE) * self.coefficients[-1]
        return compute_softmax(scores / SOFTMAX_TEMPERATURE)


@dataclass(frozen=True)
class WeightedKernelRidge:
    """Kernel ridge regression on features multiplied by ``feature_weights``."""

    feature_weights: Array
    ridge: KernelRidge

    def predict_proba(self, X: Array) -> Array:
        """Return (rows, classes) probabilities."""
        return self.ridge.predict_proba(X * self.feature_weights)


@dataclass(frozen=True)
class Experts:
    """The models that the labels support, and their weights relative to the graph model's 1."""

    compressor: SkewCompressor
    models: dict[str, LinearRidge | Forest | WeightedKernelRidge]
    weights: dict[str, float]

    @classmethod
    def fit(cls, X: Array, one_hot: Array, reference_loss: float) -> Experts:
        """Fit to the range-scaled ``X``, whose first rows have the labels ``one_hot``.

        ``reference_loss`` is the graph model's kernel's, as in ``compute_evidence_losses``.
        """
        label_count, class_count = one_hot.shape
        compressor = SkewCompressor.fit(X)
        points = compressor.transform(X)
        labelled = points[:label_count]
        linear = LinearRidge.fit(labelled, one_hot)
        forest = Forest.fit(labelled, one_hot.argmax(axis=1), class_count)
        # Trees have no marginal likelihood. A kernel on the features that they use stands in.
        importances = forest.compute_importances()
        feature_weights = np.sqrt(importances / (points.std(axis=0) + MIN_FEATURE_SPREAD))
        feature_weights *= compute_unit_distance_scale(points * feature_weights)
        hyperparameters, tree_loss = select_kernel_hyperparameters(
            labelled * feature_weights, one_hot, WEIGHTED_GAMMA_GRID, WEIGHTED_PENALTY_GRID
        )

        extra_count = max(label_count / class_count - 1, 0)
        ramp = extra_count / (extra_count + HALF_WEIGHT_LABELS_PER_CLASS)

        def compute_support(loss: float, prior_logit: float) -> float:
            log_bayes_factor = (reference_loss - loss) * (class_count - 1) / 2
            evidence = log_bayes_factor / np.sqrt(min(label_count, MAX_TUNING_LABELS))
            return round(
                float(ramp * expit(prior_logit + EVIDENCE_SLOPE * evidence)), SCORE_DECIMALS
            )

        tree_support = compute_support(tree_loss, TREE_PRIOR_LOGIT)
        weights = {
            "linear": MAX_WEIGHTS["linear"] * compute_support(linear.loss, LINEAR_PRIOR_LOGIT),
            "trees": MAX_WEIGHTS["trees"] * tree_support,
            "weighted kernel": MAX_WEIGHTS["weighted kernel"] * tree_support,
        }
        weights = {name: weight for name, weight in weights.items() if weight >= MIN_WEIGHT}
        models: dict[str, LinearRidge | Forest | WeightedKernelRidge]
        models = {"linear": linear, "trees": forest}
        if "weighted kernel" in weights:
            ridge = KernelRidge.fit(labelled * feature_weights, one_hot, hyperparameters)
            models["weighted kernel"] = WeightedKernelRidge(feature_weights, ridge)
        return cls(compressor, {name: models[name] for name in weights}, weights)

    def sum_votes(self, X: Array, class_count: int) -> Array:
        """Return the weighted sum of the experts' (rows, classes) probabilities."""
        points = self.compressor.transform(X)
        votes = np.zeros((len(X), class_count))
        for name, model in self.models.items():
            votes += self.weights[name] * model.predict_proba(points)
        return votes
