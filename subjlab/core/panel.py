"""The panel: ratings of items by raters, with the items' features and groups."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from subjlab.core.arrays import Array, average_by_code, divide_or_nan, number_rating_pairs
from subjlab.core.codebook import QuestionSpec
from subjlab.core.embeddings import EmbeddedColumn, is_embedding_feature
from subjlab.core.errors import InputError
from subjlab.core.panel_description import describe_panel
from subjlab.core.question_inference import Thresholds, apply_thresholds, infer_question
from subjlab.core.questions import (
    NominalQuestion,
    Question,
    Variable,
    get_state_slices,
    list_states,
    list_variables,
)
from subjlab.core.text import format_name_list, sort_naturally

# Five-fold cross-validation then has at least two groups in each test fold.
MIN_TESTABLE_GROUP_COUNT = 10


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """Ratings of items by raters, any of which may be missing.

    Create one with ``read_panel`` or ``load``. Ratings are stored in long format, so memory is
    proportional to their number. Two rows with the same (item, rater) pair are a retest.

    Attributes
    ----------
    items, raters : Index
        The user's ids, in natural order. ``items`` includes the unrated pool.
    questions : tuple of Question
        Each question's type and scale.
    item_indices, rater_indices : ndarray of shape (rows,)
        Indices into ``items`` and ``raters``, sorted by item and then by rater.
    scores : ndarray of shape (rows, variables)
        The score, the index of the named answer, or 1 if a label applies. NaN means unrated.
    features : DataFrame
        One row per item, in the order of ``items``; no columns if there are no features.
    has_features : ndarray of shape (items,)
        Whether the item has features.
    groups : ndarray of shape (items,)
        A code shared by the items of one person or source.
    gold : ndarray of shape (items, variables)
        The known truth, encoded as in ``scores``. NaN where it is unknown. Where only the presence
        of an ordered state is known, it is positive or negative infinity.
    candidates : tuple
        The raters who are evaluated and have no vote. They are not in ``raters``.
    candidate_scores : ndarray of shape (items, candidates, variables)
    texts, images : DataFrame
        The items' raw text and the absolute paths of their images, in the order of ``items``, with
        the columns that the user named. They have no columns otherwise.
    embedded_columns : tuple of EmbeddedColumn
        The encoder of each of those columns, and the names of its embedding in ``features``.
    anonymous : bool
        Whether ``raters`` are anonymous readings rather than people.
    notes : tuple of str
        What the reader inferred or omitted, in sentences.

    Examples
    --------
    >>> import pandas as pd
    >>> import subjlab
    >>> ratings = pd.DataFrame(
    ...     {"item": ["a", "a", "b"], "rater": ["ann", "bo", "ann"], "sweet": [3, 1, 0]}
    ... )
    >>> features = pd.DataFrame({"item": ["a", "b", "c"], "sugar": [9.5, 0.5, 4.5]})
    >>> panel = subjlab.read_panel(ratings, features)
    >>> panel.states, panel.rated.tolist()
    (['sweet'], [True, True, False])
    >>> X, y = panel.xy("sweet")
    >>> y.tolist()
    [2.0, 0.0, nan]
    """

    items: pd.Index
    raters: pd.Index
    questions: tuple[Question, ...]
    item_indices: Array
    rater_indices: Array
    scores: Array
    features: pd.DataFrame
    has_features: Array
    groups: Array
    gold: Array
    candidates: tuple[Hashable, ...] = ()
    candidate_scores: Array = field(default_factory=lambda: np.empty((0, 0, 0)))
    texts: pd.DataFrame = field(default_factory=pd.DataFrame)
    images: pd.DataFrame = field(default_factory=pd.DataFrame)
    embedded_columns: tuple[EmbeddedColumn, ...] = ()
    anonymous: bool = False
    notes: tuple[str, ...] = ()

    @property
    def states(self) -> list[Hashable]:
        """Each graded question's name, and one ``question=answer`` per named answer."""
        return list_states(self.variables)

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """The columns of ``scores``: the questions, with one variable per label if multilabel."""
        return list_variables(self.questions)

    @property
    def rating_count(self) -> int:
        """The number of answers. A multilabel answer counts once."""
        first_columns = np.cumsum([0, *(len(question.variables) for question in self.questions)])
        return int(np.isfinite(self.scores[:, first_columns[:-1]]).sum())

    @cached_property
    def rated(self) -> Array:
        """Whether each item has at least one rating."""
        return np.bincount(self.item_indices, minlength=len(self.items)) > 0

    @cached_property
    def cache(self) -> dict[str, Any]:
        """Results derived from this panel, stored here by the layers above ``core``."""
        return {}

    def refresh_cache(self) -> None:
        """Discard all derived results if the arrays or ``features`` were modified in place."""
        features = self.features
        content = [
            self.item_indices,
            self.rater_indices,
            self.scores,
            self.has_features,
            self.groups,
            self.gold,
            self.candidate_scores,
        ]
        if features.shape[1]:
            content.append(pd.util.hash_pandas_object(features, index=False).to_numpy())
        digest = joblib.hash([content, list(map(str, features.columns))])
        if self.cache.get("digest") != digest:
            for name in vars(self).keys() - self.__getstate__().keys():
                del vars(self)[name]
            self.cache["digest"] = digest

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields only, so that derived results are not sent to workers."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    @property
    def state_slices(self) -> list[slice]:
        """Each variable's slice of ``states``."""
        return get_state_slices(self.variables)

    @cached_property
    def training_indices(self) -> Array:
        """The indices of the items that have features, and ratings or a true score."""
        return np.flatnonzero((self.rated | np.isfinite(self.gold).any(axis=1)) & self.has_features)

    @property
    def candidate_feature_names(self) -> list[str]:
        """The names that the candidates' ratings have if they are among the features."""
        return [
            f"{name}: {variable.name}" for name in self.candidates for variable in self.variables
        ]

    @cached_property
    def distinct_group_count(self) -> int:
        """The number of groups of rated items that have distinct features."""
        return len(np.unique(self.split_groups[self.training_indices]))

    @property
    def is_learnable(self) -> bool:
        """Whether at least two groups of rated items have distinct features."""
        return self.distinct_group_count > 1

    @property
    def is_testable(self) -> bool:
        """Whether there are enough groups to train a model on some and test it on the rest."""
        return self.distinct_group_count >= MIN_TESTABLE_GROUP_COUNT

    @cached_property
    def split_groups(self) -> Array:
        """``groups``, merged so that rated items with identical features share a code.

        Identical texts and images make items copies, whatever their other features.
        """
        rows = self.training_indices
        # Equal ratings by a candidate do not make two items copies.
        features = self.features.drop(columns=self.candidate_feature_names, errors="ignore")
        if self.candidates:
            rows = rows[features.iloc[rows].notna().any(axis=1).to_numpy()]
        if not len(rows):
            return self.groups
        features = features.iloc[rows]
        hashes = pd.util.hash_pandas_object(features, index=False)
        embeddings = features.loc[:, [is_embedding_feature(name) for name in features.columns]]
        if embeddings.shape[1]:
            content_hashes = pd.util.hash_pandas_object(embeddings, index=False)
            hashes = content_hashes.where(embeddings.notna().any(axis=1), hashes)
        # In a bipartite graph, link each group to the distinct feature rows of its items.
        item_count = len(self.items)
        feature_nodes = item_count + pd.factorize(hashes)[0]
        graph = sparse.coo_array(
            (np.ones(len(rows)), (self.groups[rows], feature_nodes)),
            shape=(2 * item_count, 2 * item_count),
        )
        _, components = connected_components(graph, directed=False)
        return components[self.groups]

    def get_variable_ratings(self, variable_index: int) -> tuple[Array, Array, Array]:
        """Return the item index, rater index and score of every rating of one variable."""
        is_rated = ~np.isnan(self.scores[:, variable_index])
        scores = self.scores[is_rated, variable_index]
        return self.item_indices[is_rated], self.rater_indices[is_rated], scores

    def get_state_degrees(self, state: Hashable) -> tuple[Array, Array, Array]:
        """Return the item index, rater index and degree (0 is absent) of a state's ratings."""
        for variable_index, variable in enumerate(self.variables):
            if state in variable.states:
                item_indices, rater_indices, scores = self.get_variable_ratings(variable_index)
                return item_indices, rater_indices, variable.compute_degrees(scores, state)
        raise InputError(
            f"There is no state {state!r}. The states are {format_name_list(self.states)}."
        )

    def iterate_rater_degrees(self, state: Hashable) -> Iterator[tuple[Hashable, Array, Array]]:
        """Yield each rater's id, item indices and degrees, for the items that have features.

        Retests are averaged.
        """
        item_indices, rater_indices, degrees = self.get_state_degrees(state)
        has_features = self.has_features[item_indices]
        keys = rater_indices[has_features] * len(self.items) + item_indices[has_features]
        pair_keys, pair_numbers = np.unique(keys, return_inverse=True)
        mean_degrees = average_by_code(pair_numbers, degrees[has_features], len(pair_keys))
        rater_indices, item_indices = np.divmod(pair_keys, len(self.items))
        offsets = np.flatnonzero(np.diff(rater_indices, prepend=-1, append=-1))
        for start, stop in pairwise(offsets):
            rater = self.raters[rater_indices[start]]
            yield rater, item_indices[start:stop], mean_degrees[start:stop]

    def xy(self, state: Hashable, rater: Hashable = None) -> tuple[pd.DataFrame, pd.Series]:
        """Return the features and the target of one state or question, for scikit-learn.

        Parameters
        ----------
        state : hashable
            One of ``states``, or the name of a question with named answers.
        rater : hashable, optional
            Use only this rater's ratings.

        Returns
        -------
        X : DataFrame
            The features. Items without features are omitted.
        y : Series
            For a state, the mean degree: the score's excess over the threshold, so 0 is absent.
            For a question with named answers, the most frequent answer, the first in order on a
            tie. NaN where unrated. Each rater has one vote per item, whatever their retests.
        """
        panel = self
        if rater is not None:
            panel = self.select_rows(self.rater_indices == self.get_rater_index(rater))
        answers: tuple[Hashable, ...] = ()
        for variable_index, variable in enumerate(self.variables):
            if isinstance(variable, NominalQuestion) and variable.name == state:
                answers = variable.answers
                item_indices, rater_indices, values = panel.get_variable_ratings(variable_index)
                break
        else:
            item_indices, rater_indices, values = panel.get_state_degrees(state)

        pair_numbers = number_rating_pairs(item_indices, rater_indices)
        weights = 1 / np.bincount(pair_numbers)[pair_numbers]
        item_count = len(self.items)
        if answers:
            votes = sparse.csr_array((weights, (item_indices, values)), (item_count, len(answers)))
            y = pd.Series(answers).take(votes.argmax(axis=1)).where(votes.sum(axis=1) > 0)
        else:
            weighted_sums = np.bincount(item_indices, weights * values, item_count)
            total_weights = np.bincount(item_indices, weights, item_count)
            y = pd.Series(divide_or_nan(weighted_sums, total_weights))
        y = y.set_axis(self.items).rename(state)
        return self.features[self.has_features], y[self.has_features]

    def get_rater_index(self, rater: Hashable) -> int:
        """Return the index of the id ``rater`` in ``raters``."""
        if rater not in self.raters:
            raise InputError(
                f"There is no rater {rater!r}. The raters are {format_name_list(self.raters)}."
            )
        return int(self.raters.get_loc(rater))

    def select_rows(self, rows: Array) -> Panel:
        """Return a panel with the same items and raters, and only these ``rows`` of ratings."""
        return replace(
            self,
            item_indices=self.item_indices[rows],
            rater_indices=self.rater_indices[rows],
            scores=self.scores[rows],
        )

    def hide_gold(self, item_indices: Array) -> Panel:
        """Return a panel in which the truth of these items is unknown."""
        gold = self.gold.copy()
        gold[item_indices] = np.nan
        return replace(self, gold=gold)

    def describe(self) -> list[str]:
        """Return sentences that describe the panel's content and how it was interpreted."""
        return describe_panel(self)

    def __repr__(self) -> str:
        return "\n".join(self.describe())


def make_panel(
    ratings: pd.DataFrame,
    features: pd.DataFrame | None = None,
    groups: pd.Series | None = None,
    *,
    questions: Sequence[Question] | None = None,
    present_above: Thresholds = None,
    anonymous: bool = False,
    notes: Sequence[str] = (),
) -> Panel:
    """Build a panel from validated tables. The result does not depend on their row order.

    ``ratings`` is indexed by (item, rater) and has one column for each of ``questions``, which
    are inferred by default. ``features`` and ``groups`` are indexed by item.
    """
    features = pd.DataFrame() if features is None else features
    pairs = ratings.index.remove_unused_levels()
    item_ids, rater_ids = pairs.levels
    all_item_ids = item_ids
    if features.shape[1]:
        all_item_ids = features.index.append(all_item_ids)
    items = sort_naturally(all_item_ids).rename("item")
    raters = sort_naturally(rater_ids).rename("rater")

    if questions is None:
        questions = [infer_question(name, ratings[name], QuestionSpec()) for name in ratings]
    questions = apply_thresholds(questions, present_above)
    scores = encode_answers(ratings, questions)
    item_indices, rater_indices = (
        ids.get_indexer(level)[codes]
        for ids, level, codes in zip((items, raters), pairs.levels, pairs.codes, strict=True)
    )
    keys = item_indices * len(raters) + rater_indices
    order = np.argsort(keys, kind="stable")
    if not np.diff(keys[order]).all():
        order = np.lexsort((*scores.T, keys))
    order = order[~np.isnan(scores).all(axis=1)[order]]

    # An item without a group (code -1) forms a group of its own.
    codes = np.full(len(items), -1) if groups is None else pd.factorize(groups.reindex(items))[0]
    singleton_codes = len(items) + np.arange(len(items))
    return Panel(
        items=items,
        raters=raters,
        questions=questions,
        item_indices=item_indices[order],
        rater_indices=rater_indices[order],
        scores=scores[order],
        features=features.reindex(items),
        has_features=(features.index.get_indexer(items) >= 0) & (features.shape[1] > 0),
        groups=pd.factorize(np.where(codes < 0, singleton_codes, codes))[0],
        gold=np.full((len(items), scores.shape[1]), np.nan),
        anonymous=anonymous,
        notes=tuple(notes),
    )


def encode_answers(answers: pd.DataFrame, questions: Sequence[Question]) -> Array:
    """Return the (rows, variables) scores of a table with one column per question."""
    return np.hstack([question.encode_answers(answers[question.name]) for question in questions])
