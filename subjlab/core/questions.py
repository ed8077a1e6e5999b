"""Question types. Each owns its states, its encoding of answers, and its final labels.

A *variable* is one column of ``Panel.scores``. A multilabel question has one binary variable per
label, and every other question is its own variable.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from subjlab.core.arrays import Array, compute_softmax, round_for_ties
from subjlab.core.scale_words import fold_answer, parse_level_numbers
from subjlab.core.text import format_count, format_name_list

# The answer to a multilabel question to which no label applies. A blank means unrated.
EMPTY_LABEL_SET = "(none)"


class QuestionType(StrEnum):
    """The values of ``type`` in a codebook."""

    BINARY = "binary"
    NOMINAL = "nominal"
    MULTILABEL = "multilabel"
    ORDINAL = "ordinal"
    CONTINUOUS = "continuous"


@dataclass(frozen=True, kw_only=True)
class Question(ABC):
    """One thing that the raters are asked. ``missing_values`` are its declared blank codes."""

    name: Hashable
    missing_values: tuple[Hashable, ...] = ()

    @property
    @abstractmethod
    def type(self) -> QuestionType:
        """The question's type."""

    @property
    @abstractmethod
    def variables(self) -> tuple[Variable, ...]:
        """The question's columns of ``Panel.scores``."""

    @property
    def states(self) -> list[Hashable]:
        """The yes-or-no views of the question."""
        return list_states(self.variables)

    @abstractmethod
    def encode_answers(self, answers: pd.Series) -> Array:
        """Return (rows, variables) scores, NaN for an answer that is missing or not allowed."""

    @abstractmethod
    def decode_labels(self, probabilities: Array) -> tuple[Array, Array]:
        """Return the most probable answer and its probability, from (rows, states) values."""

    @abstractmethod
    def describe_scale(self) -> str:
        """Return the allowed answers as a phrase."""

    @abstractmethod
    def to_codebook_entry(self) -> dict[str, Any]:
        """Return the codebook entry that declares this question."""

    def describe_states(self) -> str:
        """Return ``describe_scale``, followed by what counts as present if that is a choice."""
        return self.describe_scale()


class Variable(Question):
    """A question that occupies one column of ``Panel.scores``."""

    @property
    def variables(self) -> tuple[Variable, ...]:
        return (self,)

    @abstractmethod
    def encode_votes(self, scores: Array) -> tuple[Array, Array]:
        """Return one-hot (ratings, classes) votes, and the (ratings, states) values."""

    @abstractmethod
    def compute_degrees(self, scores: Array, state: Hashable) -> Array:
        """Return how strongly each rating marks ``state``. 0 is absent."""

    @abstractmethod
    def to_probabilities(self, logits: Array) -> Array:
        """Convert (rows, states) logits to probabilities."""


@dataclass(frozen=True, kw_only=True)
class NominalQuestion(Variable):
    """A choice of one of the named ``answers``. Its scores are indices into them."""

    answers: tuple[Hashable, ...]

    @property
    def type(self) -> QuestionType:
        return QuestionType.BINARY if len(self.answers) == 2 else QuestionType.NOMINAL

    @property
    def states(self) -> list[Hashable]:
        return [f"{self.name}={answer}" for answer in self.answers]

    def encode_answers(self, answers: pd.Series) -> Array:
        return find_name_indices(answers, self.answers)[:, None]

    def encode_votes(self, scores: Array) -> tuple[Array, Array]:
        votes = np.eye(len(self.answers))[scores.astype(int)]
        return votes, votes

    def compute_degrees(self, scores: Array, state: Hashable) -> Array:
        return (scores == self.states.index(state)).astype(float)

    def to_probabilities(self, logits: Array) -> Array:
        return compute_softmax(logits)

    def decode_labels(self, probabilities: Array) -> tuple[Array, Array]:
        modes = round_for_ties(probabilities).argmax(axis=1)
        return np.array(self.answers, object)[modes], probabilities.max(axis=1)

    def describe_scale(self) -> str:
        count = format_count(len(self.answers), "named answer")
        return f"{count} ({format_name_list(self.answers)})"

    def to_codebook_entry(self) -> dict[str, Any]:
        return {"type": self.type.value, "levels": list(self.answers)}


@dataclass(frozen=True, kw_only=True)
class GradedQuestion(Variable):
    """A question with numeric scores and one state, which is present above ``present_above``."""

    low: float
    high: float
    present_above: float

    @property
    def states(self) -> list[Hashable]:
        return [self.name]

    @property
    def boundary(self) -> float:
        """The consensus score above which the state is present."""
        return self.present_above

    def encode_answers(self, answers: pd.Series) -> Array:
        scores = parse_level_numbers(answers)
        return np.where((scores >= self.low) & (scores <= self.high), scores, np.nan)[:, None]

    def encode_votes(self, scores: Array) -> tuple[Array, Array]:
        return np.eye(2)[(scores > self.present_above).astype(int)], scores[:, None]

    def compute_degrees(self, scores: Array, state: Hashable) -> Array:
        return np.maximum(scores - self.present_above, 0)

    def to_probabilities(self, logits: Array) -> Array:
        return expit(logits)

    def decode_labels(self, probabilities: Array) -> tuple[Array, Array]:
        present = probabilities[:, 0]
        ends = np.array([simplify_number(self.low), simplify_number(self.high)], object)
        return ends[(present > 0.5).astype(int)], np.maximum(present, 1 - present)

    def describe_scale(self) -> str:
        return f"scored {self.low:g} to {self.high:g}"

    def to_codebook_entry(self) -> dict[str, Any]:
        scale = [simplify_number(self.low), simplify_number(self.high)]
        return {"type": self.type.value} | ({"range": scale} if np.isfinite(scale).any() else {})


@dataclass(frozen=True, kw_only=True)
class BinaryQuestion(GradedQuestion):
    """Two scores, such as 0 and 1. With ``blank_is_absent``, the answers are ticks and blanks."""

    low: float = 0
    high: float = 1
    present_above: float = 0
    blank_is_absent: bool = False

    @property
    def type(self) -> QuestionType:
        return QuestionType.BINARY

    def encode_answers(self, answers: pd.Series) -> Array:
        scores = super().encode_answers(answers)
        return np.where((scores == self.low) | (scores == self.high), scores, np.nan)

    def describe_scale(self) -> str:
        if self.blank_is_absent:
            return "a tick is present, and a blank is absent"
        return f"{self.high:g} is present, and {self.low:g} is absent"

    def to_codebook_entry(self) -> dict[str, Any]:
        entry = super().to_codebook_entry()
        return entry | {"blank_is_absent": True} if self.blank_is_absent else entry


class OrderedQuestion(GradedQuestion):
    """A question whose consensus is a score."""

    def format_scores(self, scores: Array) -> Array:
        """Return the answers that ``scores`` stand for, as an object array."""
        return np.array(list(map(simplify_number, scores)), object)

    def describe_states(self) -> str:
        return f"{self.describe_scale()}; a score above {self.present_above:g} counts as present"

    def to_codebook_entry(self) -> dict[str, Any]:
        return super().to_codebook_entry() | {"present_above": simplify_number(self.present_above)}


@dataclass(frozen=True, kw_only=True)
class ContinuousQuestion(OrderedQuestion):
    """A slider or a measurement. ``low`` and ``high`` are infinite if it has no known range."""

    @property
    def type(self) -> QuestionType:
        return QuestionType.CONTINUOUS

    def describe_scale(self) -> str:
        return super().describe_scale() if np.isfinite(self.high) else "any number"


@dataclass(frozen=True, kw_only=True)
class OrdinalQuestion(OrderedQuestion):
    """A scale of ascending ``levels``, with one name for each in ``level_names`` or none."""

    levels: tuple[float, ...]
    level_names: tuple[str, ...] = ()

    @property
    def type(self) -> QuestionType:
        return QuestionType.ORDINAL

    @property
    def level_edges(self) -> Array:
        """The bounds of the scores that round to each level. The outer two are infinite."""
        levels = np.array(self.levels)
        return np.r_[-np.inf, (levels[:-1] + levels[1:]) / 2, np.inf]

    @property
    def step(self) -> float:
        """The smallest distance between two levels."""
        return float(np.diff(self.levels).min())

    @property
    def boundary(self) -> float:
        return float(self.level_edges[np.searchsorted(self.levels, self.present_above, "right")])

    def find_nearest_levels(self, scores: Array) -> Array:
        """Return the index of the level that each score rounds to."""
        return np.searchsorted(self.level_edges[1:-1], round_for_ties(scores))

    def encode_answers(self, answers: pd.Series) -> Array:
        names = pd.Series(self.level_names, dtype="str")
        if np.isnan(parse_level_numbers(names)).any():
            indices = np.nan_to_num(find_name_indices(answers, self.level_names), nan=-1)
            return np.array([*self.levels, np.nan])[indices.astype(int), None]
        scores = parse_level_numbers(answers)
        return np.where(np.isin(scores, self.levels), scores, np.nan)[:, None]

    def format_scores(self, scores: Array) -> Array:
        answers = self.level_names or list(map(simplify_number, self.levels))
        return np.array(answers, object)[self.find_nearest_levels(scores)]

    def describe_scale(self) -> str:
        if not self.level_names:
            return super().describe_scale()
        return f"{super().describe_scale()} ({format_name_list(self.level_names, 7)})"

    def to_codebook_entry(self) -> dict[str, Any]:
        entry = super().to_codebook_entry()
        if self.level_names or set(np.diff(self.levels)) != {1}:
            del entry["range"]
            entry["levels"] = self.format_scores(np.array(self.levels)).tolist()
        return entry


@dataclass(frozen=True, kw_only=True)
class MultilabelQuestion(Question):
    """Any subset of ``labels``, written in one cell with ``separator`` between them."""

    labels: tuple[str, ...]
    separator: str

    @property
    def type(self) -> QuestionType:
        return QuestionType.MULTILABEL

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(BinaryQuestion(name=f"{self.name}={label}") for label in self.labels)

    def encode_answers(self, answers: pd.Series) -> Array:
        codes, distinct = pd.factorize(answers)
        parts = split_label_sets(pd.Series(distinct), self.separator)
        label_indices = find_name_indices(parts, self.labels)
        is_known = np.isfinite(label_indices)
        # The extra last row is for the code -1 of a missing answer.
        scores = np.zeros((len(distinct) + 1, len(self.labels)))
        scores[parts.index[is_known], label_indices[is_known].astype(int)] = 1
        scores[[*parts.index[~is_known], -1]] = np.nan
        return scores[codes]

    def decode_labels(self, probabilities: Array) -> tuple[Array, Array]:
        subsets, codes = np.unique(probabilities > 0.5, axis=0, return_inverse=True)
        labels = np.array(self.labels, object)
        answers = [self.separator.join(labels[subset]) or EMPTY_LABEL_SET for subset in subsets]
        confidence = np.maximum(probabilities, 1 - probabilities).prod(axis=1)
        return np.array(answers, object)[codes], confidence

    def describe_scale(self) -> str:
        count = format_count(len(self.labels), "label")
        return f"any of {count} ({format_name_list(self.labels)}), joined by {self.separator!r}"

    def to_codebook_entry(self) -> dict[str, Any]:
        return {"type": self.type.value, "levels": list(self.labels), "separator": self.separator}


def split_label_sets(answers: pd.Series, separator: str) -> pd.Series:
    """Return one row per label in ``answers``, with the index of its answer."""
    parts = answers.astype("str").str.split(separator, regex=False).explode().astype("str")
    parts = parts.str.strip()
    return parts[parts.notna() & ~parts.isin(["", EMPTY_LABEL_SET])]


def find_name_indices(answers: pd.Series, names: Sequence[Hashable]) -> Array:
    """Return each answer's index in ``names``, or NaN. An exact match precedes a folded one."""
    codes, distinct = pd.factorize(answers)
    indices = {fold_answer(name): index for index, name in enumerate(names)}
    exact_indices = {str(name): index for index, name in enumerate(names)}
    matches = [
        exact_indices.get(str(answer), indices.get(fold_answer(answer), np.nan))
        for answer in distinct
    ]
    return np.array([*matches, np.nan], float)[codes]


def simplify_number(value: float) -> float:
    """Return a whole number as an ``int``, so that it is written without a decimal point."""
    return int(value) if float(value).is_integer() else float(value)


def list_variables(questions: Iterable[Question]) -> tuple[Variable, ...]:
    """Return the concatenated variables of ``questions``."""
    return tuple(variable for question in questions for variable in question.variables)


def list_states(questions: Iterable[Question]) -> list[Hashable]:
    """Return the concatenated states of ``questions``."""
    return [state for question in questions for state in question.states]


def get_state_slices(questions: Sequence[Question]) -> list[slice]:
    """Return each question's slice of the concatenated states of ``questions``."""
    offsets = np.cumsum([0, *(len(question.states) for question in questions)])
    return [slice(start, stop) for start, stop in pairwise(offsets)]
