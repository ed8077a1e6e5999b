"""QoSTD, the quality of subjectively labelled training data (Dai 2017, Eq. 1-4), as published."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from subjlab.core.arrays import Array, divide_or_nan, round_for_ties
from subjlab.core.errors import InputError
from subjlab.core.features import FeatureEncoder
from subjlab.core.panel import Panel
from subjlab.core.splits import shuffle_groups
from subjlab.core.validation import validate_number

SCALERS = {"range": MinMaxScaler, "standard": StandardScaler}
# Partition and clustering count equally in Eq. 4 by default.
QOSTD_WEIGHTS = (0.5, 0.5)
# The chance level of grouped items is a mean over shuffles. To bound its cost, the shuffles beyond
# the minimum permute at most SHUFFLED_LABEL_BUDGET labels in total.
MIN_SHUFFLE_COUNT = 20
MAX_SHUFFLE_COUNT = 200
SHUFFLED_LABEL_BUDGET = 10**6
# An SVM's solver amplifies the last digits, which vary with the processor. Rounding to a power of
# two removes those digits, and makes dot products exact in any summation order.
ROUNDING_GRID = 2.0**-20
# k-means converges to a local optimum, so the best of several initializations is used.
KMEANS_INIT_COUNT = 5
# The largest seed that scikit-learn accepts.
MAX_RANDOM_STATE = 2**32 - 1
QOSTD_COLUMNS = [
    "rater",
    "state",
    "items",
    "prevalence",
    "partition",
    "clustering",
    "qostd",
    "chance",
]


class Eigenfeatures(TransformerMixin, BaseEstimator):
    """Eq. 1: the scaled features ``A`` times the leading eigenvectors of ``A'A``.

    ``scaling="range"`` maps each feature to [0, 1] without centring, as published.
    ``scaling="standard"`` gives ordinary principal components.
    """

    def __init__(self, n_components: int = 20, scaling: str = "range") -> None:
        self.n_components = n_components
        self.scaling = scaling

    def fit(self, X: Array, y: None = None) -> Eigenfeatures:
        """Fit the scaler and the eigenvectors to ``X``, of shape (items, features)."""
        if not isinstance(self.scaling, str) or self.scaling not in SCALERS:
            raise InputError(
                f"scaling must be 'range' or 'standard'; got scaling={self.scaling!r}."
            )
        validate_number(self.n_components, "n_components", minimum=1, integer=True)
        self.scaler_ = SCALERS[self.scaling]().set_output(transform="default").fit(X)
        scaled = self.scaler_.transform(X)
        if scaled.shape[1] > len(scaled):  # The same vectors, without a matrix of features squared.
            vectors = np.linalg.svd(scaled, full_matrices=False).Vh.T
        else:
            vectors = np.linalg.eigh(scaled.T @ scaled).eigenvectors[:, ::-1]
        vectors = vectors[:, : self.n_components]
        # An eigenvector's sign is arbitrary. Make its largest entry positive.
        largest_indices = round_for_ties(np.abs(vectors)).argmax(axis=0)
        self.vectors_ = vectors * np.sign(vectors[largest_indices, np.arange(vectors.shape[1])])
        return self

    def transform(self, X: Array) -> Array:
        """Return the eigenfeatures of ``X``, rounded to multiples of ``ROUNDING_GRID``."""
        projected = self.scaler_.transform(X) @ self.vectors_
        return np.round(projected / ROUNDING_GRID) * ROUNDING_GRID


def split_two_clusters(eigenfeatures: Array, random_state: int | None = 0) -> Array:
    """Return whether each item is in the first item's cluster under unsupervised 2-means."""
    if (eigenfeatures == eigenfeatures[0]).all():
        return np.ones(len(eigenfeatures), bool)
    kmeans = KMeans(2, n_init=KMEANS_INIT_COUNT, random_state=random_state)
    labels = kmeans.fit_predict(eigenfeatures)
    return labels == labels[0]


def validate_qostd_parameters(weights: Any, gate: Any) -> None:
    """Raise ``InputError`` unless ``weights`` is a pair of numbers and ``gate`` is a number."""
    if not isinstance(weights, tuple | list | np.ndarray) or len(weights) != 2:
        raise InputError(f"weights must be a pair of numbers; got weights={weights!r}.")
    for index, weight in enumerate(weights):
        validate_number(weight, f"weights[{index}]")
    validate_number(gate, "gate")


def compute_qostd_from_counts(
    overlap: Array,
    cluster_size: Any,
    positive_count: Any,
    item_count: int,
    weights: tuple[float, float] = QOSTD_WEIGHTS,
) -> tuple[Array, Array, Array]:
    """Return partition, clustering and QoSTD (Eq. 2-4), which are NaN if no item is positive.

    One cluster holds ``cluster_size`` of the ``item_count`` rated items, and ``overlap`` of the
    ``positive_count`` positive ones. The positive cluster is the one with more positive items, or
    the smaller one on a tie.
    """
    is_tied = 2 * overlap == positive_count
    is_smaller = 2 * cluster_size <= item_count
    is_positive_cluster = (2 * overlap > positive_count) | (is_tied & is_smaller)
    overlap = np.where(is_positive_cluster, overlap, positive_count - overlap)
    cluster_size = np.where(is_positive_cluster, cluster_size, item_count - cluster_size)
    partition = np.where(positive_count > 0, divide_or_nan(overlap, cluster_size), np.nan)
    clustering = divide_or_nan(overlap, positive_count)
    return partition, clustering, weights[0] * partition + weights[1] * clustering


def compute_qostd(
    cluster_mask: Array, positive_mask: Array, weights: tuple[float, float] = QOSTD_WEIGHTS
) -> Array:
    """Return partition, clustering and QoSTD from two boolean masks over the rated items.

    ``positive_mask`` may have a leading axis of alternative labellings.

    >>> cluster_mask = np.arange(10) < 5
    >>> degrees = np.array([3, 2, 1, 0, 0, 1, 0, 0, 0, 0])
    >>> compute_qostd(cluster_mask, degrees > 0).round(3).tolist()
    [0.6, 0.75, 0.675]
    """
    measures = compute_qostd_from_counts(
        overlap=(positive_mask & cluster_mask).sum(axis=-1),
        cluster_size=cluster_mask.sum(),
        positive_count=positive_mask.sum(axis=-1),
        item_count=len(cluster_mask),
        weights=weights,
    )
    return np.array(measures)


def compute_chance_qostd(
    cluster_mask: Array,
    positive_mask: Array,
    groups: Array,
    weights: tuple[float, float] = QOSTD_WEIGHTS,
    random_state: int = 0,
) -> float:
    """Return the expected QoSTD of labels that are independent of the clusters.

    The result is exact for ungrouped items. Otherwise it is a mean over shuffles of whole groups.
    """
    item_count = len(cluster_mask)
    if len(np.unique(groups)) == item_count:
        cluster_size, positive_count = cluster_mask.sum(), positive_mask.sum()
        min_overlap = max(0, positive_count + cluster_size - item_count)
        overlaps = np.arange(min_overlap, min(cluster_size, positive_count) + 1)
        probabilities = np.exp(hypergeom.logpmf(overlaps, item_count, cluster_size, positive_count))
        _, _, qostds = compute_qostd_from_counts(
            overlaps, cluster_size, positive_count, item_count, weights
        )
        return float(probabilities @ qostds)
    shuffle_count = min(MAX_SHUFFLE_COUNT, MIN_SHUFFLE_COUNT + SHUFFLED_LABEL_BUDGET // item_count)
    permutations = shuffle_groups(groups, shuffle_count, random_state)
    _, _, qostds = compute_qostd(cluster_mask, positive_mask[permutations], weights)
    return float(qostds.mean())


def cluster_panel_items(
    panel: Panel, n_components: int = 20, scaling: str = "range", random_state: int = 0
) -> tuple[Array, Array, Array]:
    """Split the rated items that have features into two clusters of their eigenfeatures.

    Parameters
    ----------
    panel : Panel
        A panel in which at least one rated item has features.
    n_components : int, default=20
        The maximum number of eigenfeatures.
    scaling : {"range", "standard"}, default="range"
        Whether to map each feature to [0, 1], as published, or to standardize it.
    random_state : int, default=0
        The seed of k-means.

    Returns
    -------
    item_indices : ndarray of shape (items,)
        The indices in ``panel.items`` of the rated items that have features.
    eigenfeatures : ndarray of shape (items, components)
        Their eigenfeatures (Eq. 1).
    cluster_mask : ndarray of shape (items,)
        Whether each item is in the first item's cluster.

    Examples
    --------
    >>> import subjlab
    >>> _, eigenfeatures, cluster_mask = cluster_panel_items(subjlab.load("clinic"), 3)
    >>> eigenfeatures.shape, cluster_mask.shape
    ((150, 3), (150,))
    """
    validate_number(random_state, "random_state", minimum=0, maximum=MAX_RANDOM_STATE, integer=True)
    item_indices = panel.training_indices
    if not len(item_indices):
        raise InputError("panel must have at least 1 rated item with features; got 0.")
    features = panel.features.iloc[item_indices]
    X = FeatureEncoder.fit(features).impute(features)
    if not X.shape[1]:
        # Features that differ only in their missing values leave no column, and so one cluster.
        X = np.zeros((len(item_indices), 1))
    eigenfeatures = Eigenfeatures(n_components, scaling).fit_transform(X)
    return item_indices, eigenfeatures, split_two_clusters(eigenfeatures, random_state)


def qostd(
    panel: Panel,
    *,
    n_components: int = 20,
    weights: tuple[float, float] = QOSTD_WEIGHTS,
    gate: float = 0.0,
    scaling: str = "range",
    random_state: int = 0,
) -> pd.DataFrame:
    """Compute QoSTD and its chance level for each rater and state.

    Parameters
    ----------
    panel : Panel
        The ratings and features.
    n_components : int, default=20
        The maximum number of eigenfeatures (Eq. 1).
    weights : pair of float, default=(0.5, 0.5)
        The weights of partition and clustering (Eq. 4).
    gate : float, default=0.0
        The minimum QoSTD for the column ``passes``.
    scaling : {"range", "standard"}, default="range"
        Whether to map each feature to [0, 1], as published, or to standardize it.
    random_state : int, default=0
        The seed of k-means and of the shuffles that estimate the chance level.

    Returns
    -------
    DataFrame
        The columns ``rater``, ``state``, ``items``, ``prevalence``, ``partition``, ``clustering``,
        ``qostd``, ``chance`` (the expected QoSTD of labels unrelated to the clusters) and
        ``passes``. There are no rows unless the rated items have features that vary.

    References
    ----------
    Dai (2017), Journal of Computer and Communications 5:152-168, doi:10.4236/jcc.2017.57014.

    Examples
    --------
    >>> import subjlab
    >>> table = subjlab.qostd(subjlab.load("clinic"))
    >>> len(table), bool(table["qostd"].between(0, 1).all())
    (52, True)
    """
    validate_qostd_parameters(weights, gate)
    if not panel.is_learnable:
        return pd.DataFrame(columns=[*QOSTD_COLUMNS, "passes"])
    training_indices, _, training_mask = cluster_panel_items(
        panel, n_components, scaling, random_state
    )
    is_in_cluster = np.zeros(len(panel.items), bool)
    is_in_cluster[training_indices] = training_mask
    rows = []
    for state in panel.states:
        for rater, item_indices, degrees in panel.iterate_rater_degrees(state):
            cluster_mask, positive_mask = is_in_cluster[item_indices], degrees > 0
            measures = compute_qostd(cluster_mask, positive_mask, weights)
            chance_level = compute_chance_qostd(
                cluster_mask, positive_mask, panel.groups[item_indices], weights, random_state
            )
            prevalence = positive_mask.mean()
            rows.append((rater, state, len(item_indices), prevalence, *measures, chance_level))
    table = pd.DataFrame(rows, columns=QOSTD_COLUMNS)
    return table.assign(passes=table["qostd"] >= gate)
