"""Raters' confusion matrices on clear and on hard items, stored only for the answers they gave.

Each level is shrunk towards the one above it: the panel's matrix, that matrix scaled by the rater's
skill, the rater's own, and the rater's on one subtype of items. Subtypes let raters err together,
as in EBCC (Li, Rubinstein and Cohn 2019).
"""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy import sparse

from subjlab.core.arrays import Array

# The prior probability that a rater reports the true class rather than guessing.
PRIOR_SKILL = 0.9
# The weight, in ratings, of the prior on the panel's matrix and on a rater's skill.
SKILL_PRIOR_COUNT = 5
# The weight, in ratings, of the prior on a rater's matrix, divided among the classes.
CONFUSION_PRIOR_COUNT = 30
# The minimum weight per class, so that shrinkage does not vanish with many classes.
MIN_CONFUSION_PRIOR_COUNT_PER_CLASS = 3
# The weight, in ratings, of a rater's overall matrix in that of each subtype.
SUBTYPE_PRIOR_COUNT = 10


def sum_rows(codes: Array, values: Array, code_count: int) -> Array:
    """Return the sums of the (rows, classes, subtypes) ``values`` that share a code."""
    columns = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    indicator = sparse.csc_array(columns, (code_count, len(codes)))
    return (indicator @ values.reshape(len(codes), -1)).reshape(code_count, *values.shape[1:])


def sum_subtypes(values: Array) -> Array:
    """Return the sum over the last axis, which ``np.sum`` is slow at when it is this short."""
    return reduce(np.add, np.moveaxis(values, -1, 0))


@dataclass(frozen=True)
class Confusions:
    """The expected counts of answers, from which their probabilities follow.

    Attributes
    ----------
    cell_keys : ndarray of shape (cells,)
        ``rater * classes + answer`` for each pair that occurs, ascending.
    counts : ndarray of shape (cells, classes, subtypes)
    frequencies : ndarray of shape (classes,)
        The frequency of each answer, which a guess follows.
    """

    cell_keys: Array
    counts: Array
    frequencies: Array
    rater_count: int

    @cached_property
    def cells(self) -> tuple[Array, Array]:
        """Each cell's rater and answer."""
        return np.divmod(self.cell_keys, len(self.frequencies))

    @cached_property
    def totals(self) -> Array:
        """The counts of shape (raters + 1, classes, subtypes). The last rater is a newcomer."""
        return sum_rows(self.cells[0], self.counts, self.rater_count + 1)

    @cached_property
    def panel(self) -> tuple[Array, Array]:
        """The panel's (answers, classes) matrix, and each subtype's ratio to it."""
        class_count = len(self.frequencies)
        prior = PRIOR_SKILL * np.eye(class_count) + (1 - PRIOR_SKILL) * self.frequencies[:, None]
        counts = sum_rows(self.cells[1], self.counts, class_count)
        overall = counts.sum(axis=2) + SKILL_PRIOR_COUNT * prior
        overall /= overall.sum(axis=0)
        by_subtype = counts + SKILL_PRIOR_COUNT * overall[:, :, None]
        return overall, by_subtype / by_subtype.sum(axis=0) / overall[:, :, None]

    @property
    def prior_count(self) -> float:
        """The weight of the prior on each column of a rater's matrix."""
        per_class = CONFUSION_PRIOR_COUNT / len(self.frequencies)
        return max(per_class, MIN_CONFUSION_PRIOR_COUNT_PER_CLASS)

    @cached_property
    def skill_factors(self) -> tuple[Array, Array]:
        """The (raters + 1, classes) factors on the panel's right and wrong answers."""
        raters, answers = self.cells
        totals, accuracy = sum_subtypes(self.totals), self.panel[0].diagonal()
        hits = sum_subtypes(self.counts[np.arange(len(answers)), answers])
        observed, expected = np.bincount(raters, hits, len(totals)), totals @ accuracy
        count, smoothing = totals.sum(axis=1), SKILL_PRIOR_COUNT / 2
        right = ((observed + smoothing) / (expected + smoothing))[:, None]
        wrong = ((count - observed + smoothing) / (count - expected + smoothing))[:, None]
        scale = self.prior_count / (accuracy * right + (1 - accuracy) * wrong)
        return right * scale, wrong * scale

    def get_counts(self, raters: Array, answers: Array) -> Array:
        """Return the (pairs, classes, subtypes) counts, 0 for an answer that was never given."""
        keys = raters * len(self.frequencies) + answers
        if np.array_equal(keys, self.cell_keys):
            return self.counts
        rows = np.minimum(np.searchsorted(self.cell_keys, keys), len(self.cell_keys) - 1)
        return np.where((self.cell_keys[rows] == keys)[:, None, None], self.counts[rows], 0)

    def compute_probabilities(self, raters: Array, answers: Array) -> Array:
        """Return the probability of each rater's answer, of shape (pairs, classes, subtypes)."""
        (overall, ratios), (right, wrong) = self.panel, self.skill_factors
        counts, classes = self.get_counts(raters, answers), np.arange(len(overall))
        factors = np.where(answers[:, None] == classes, right[raters], wrong[raters])
        smoothed = sum_subtypes(counts) + factors * overall[answers]
        if ratios.shape[2] == 1:
            return smoothed[:, :, None] / (self.totals[raters] + self.prior_count)
        # The sum of smoothed * ratios over all answers, including those that were never given.
        observed = sum_subtypes(self.counts)[:, :, None] * ratios[self.cells[1]]
        diagonal = overall.diagonal()[:, None] * ratios[classes, classes]
        norms = sum_rows(self.cells[0], observed, self.rater_count + 1)
        norms += wrong[:, :, None] + (right - wrong)[:, :, None] * diagonal
        prior = smoothed[:, :, None] * ratios[answers] / norms[raters]
        return (counts + SUBTYPE_PRIOR_COUNT * prior) / (self.totals[raters] + SUBTYPE_PRIOR_COUNT)

    def compute_recalls(self) -> Array:
        """Return each rater's probability of naming each class: (raters + 1, classes)."""
        raters, answers = self.cells
        hits = self.skill_factors[0] * self.panel[0].diagonal()
        hits[raters, answers] += sum_subtypes(self.counts[np.arange(len(answers)), answers])
        return hits / (sum_subtypes(self.totals) + self.prior_count)
