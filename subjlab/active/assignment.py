"""Candidate raters for ``plan``, and the greedy assignment of items to them."""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, round_for_ties, select_top_indices
from subjlab.core.panel import Panel
from subjlab.core.votes import RaterDependence
from subjlab.models.consensus_model import ConsensusModel

# A rater needs about this many items in common with others before a verdict is likely.
MIN_OVERLAP_ITEMS = 20
# After the first batch, overlap takes at most this fraction, so the rest can reduce uncertainty.
MAX_OVERLAP_FRACTION = 0.5
# In a panel's first batch, this many raters share an item, so that each is scored against a
# majority that is usually right.
PILOT_RATERS_PER_ITEM = 8
# With fewer items per rater, the raters cannot be ranked even roughly.
MIN_RANKING_ITEMS = 5
# A rater with an equal share of the budget has their gains divided by 1 + LOAD_PENALTY, which
# distributes the load over raters of similar accuracy.
LOAD_PENALTY = 0.15
# Bounds the width of the (items, raters) gain matrix, unless the budget requires more raters.
MAX_CANDIDATE_RATERS = 300
# One rater with the least overlap is added per this many accurate candidates, because the
# accuracy of such raters is not yet known.
CANDIDATES_PER_LOW_OVERLAP_RATER = 10
# Discounts an item's gains after each assignment: whether it needs a further rating is better
# decided once this one is available.
REPEAT_DISCOUNT = 0.6
# Added to every gain, so that the load penalty still ranks raters when all gains are 0.
MIN_GAIN = 1e-6
# A re-evaluated priority within this ratio of the heap's best is accepted. Each assignment changes
# a load, so exact comparison would re-evaluate most items.
PRIORITY_TOLERANCE_RATIO = 0.98
# Priorities are rounded so that ties do not depend on the processor. They can be as small as
# MIN_GAIN, so they keep more decimals than round_for_ties does.
PRIORITY_DECIMALS = 12


class Assignment(NamedTuple):
    """One planned rating, as indices into ``Panel.items`` and ``RaterCandidates.names``."""

    item_index: int
    candidate_index: int
    is_overlap: bool


@dataclass(frozen=True)
class RaterCandidates:
    """The raters to whom items can be assigned. Every field has shape (candidates,).

    ``panel_indices`` index ``Panel.raters`` and are -1 for a new rater. ``rated_counts`` count each
    rater's distinct items, and ``shared_counts`` those that another rater has also rated.
    """

    names: pd.Index
    panel_indices: Array
    rated_counts: Array
    shared_counts: Array


def select_rater_candidates(
    panel: Panel,
    models: list[ConsensusModel],
    raters: Sequence[Hashable] | None,
    required_count: int,
) -> RaterCandidates:
    """Return ``raters`` (default: the panel's), reduced to the most accurate and least overlapping.

    At least ``required_count`` are kept if available. An anonymous panel has one unnamed candidate
    who needs no overlap.
    """
    if panel.anonymous:
        return RaterCandidates(
            names=pd.Index([None]),
            panel_indices=np.array([-1]),
            rated_counts=np.array([MIN_OVERLAP_ITEMS]),
            shared_counts=np.array([MIN_OVERLAP_ITEMS]),
        )
    names = pd.Index(raters).unique() if raters else panel.raters
    if not len(names):
        names = pd.Index(["rater"])
    panel_indices = panel.raters.astype(str).get_indexer(names.astype(str))
    pairs = pd.DataFrame({"item": panel.item_indices, "rater": panel.rater_indices})
    pairs = pairs.drop_duplicates()
    is_shared = pairs["item"].duplicated(keep=False)
    # The extra bin is empty, so a new rater's index of -1 selects a count of 0.
    bin_count = len(panel.raters) + 1
    rated_counts = np.bincount(pairs["rater"], minlength=bin_count)[panel_indices]
    shared_counts = np.bincount(pairs["rater"][is_shared], minlength=bin_count)[panel_indices]

    skills = [model.compute_rater_skills(panel_indices) for model in models]
    max_count = max(MAX_CANDIDATE_RATERS, required_count)
    selected = np.union1d(
        select_top_indices(np.sum(skills, axis=0), max_count),
        select_top_indices(-shared_counts, max_count // CANDIDATES_PER_LOW_OVERLAP_RATER),
    )
    return RaterCandidates(
        names=names[selected],
        panel_indices=panel_indices[selected],
        rated_counts=rated_counts[selected],
        shared_counts=shared_counts[selected],
    )


def build_rated_mask(panel: Panel, candidates: RaterCandidates, item_indices: Array) -> Array:
    """Return an (items, candidates) mask of the pairs that already have a rating."""
    # The extra last element absorbs the -1 of new raters.
    candidate_by_rater = np.full(len(panel.raters) + 1, -1)
    candidate_by_rater[candidates.panel_indices] = np.arange(len(candidates.names))
    rows = pd.Index(item_indices).get_indexer(panel.item_indices)
    columns = candidate_by_rater[panel.rater_indices]
    is_included = (rows >= 0) & (columns >= 0)
    mask = np.zeros((len(item_indices), len(candidates.names)), bool)
    mask[rows[is_included], columns[is_included]] = True
    return mask


def compute_independence(dependence: RaterDependence, rows: Array, columns: Array) -> Array:
    """Return the fraction of a rating's information that is new, for each pair of rater indices.

    Two ratings whose errors have correlation r are worth 2 / (1 + r) independent ones.
    """
    compared = pd.Index(dependence.rater_indices)
    # The padding gives a rater who was not compared, at index -1, a correlation of 0.
    correlation = np.pad(dependence.error_correlation, (0, 1)).clip(0, 1)
    correlation = correlation[np.ix_(compared.get_indexer(rows), compared.get_indexer(columns))]
    return (1 - correlation) / (1 + correlation)


def discount_shared_errors(
    panel: Panel,
    dependence: RaterDependence,
    candidates: RaterCandidates,
    item_indices: Array,
    gains: Array,
) -> Array:
    """Return ``gains``, reduced where a candidate shares errors with one of the item's raters."""
    gains = gains.copy()
    raters = dependence.rater_indices[dependence.error_correlation.any(axis=1)]
    independence = compute_independence(dependence, raters, candidates.panel_indices)
    for rater, factors in zip(raters, independence, strict=True):
        gains[np.isin(item_indices, panel.item_indices[panel.rater_indices == rater])] *= factors
    return gains


def select_pilot_groups(is_available: Array, budget: int, cap: int) -> list[Array]:
    """Return the candidates who share each of the first rows of ``is_available``.

    A panel's first batch gives each candidate up to ``MIN_OVERLAP_ITEMS`` shared items, so that
    later batches can prefer the accurate ones. It is empty if ``budget`` cannot rank them.
    """
    loads = np.zeros(is_available.shape[1], int)
    groups: list[Array] = []
    if len(loads) == 1 or budget < MIN_RANKING_ITEMS * len(loads):
        return groups
    rng = np.random.default_rng(0)
    max_load = min(cap, MIN_OVERLAP_ITEMS)
    for row_mask in is_available:
        if loads.sum() == budget or loads.min() == max_load:
            break
        # Random tie-breaking varies the groups, so that all the candidates are comparable.
        order = np.lexsort((rng.random(len(loads)), loads))
        order = order[row_mask[order] & (loads[order] < max_load)]
        groups.append(order[: min(PILOT_RATERS_PER_ITEM, budget - loads.sum())])
        loads[groups[-1]] += 1
    return groups


def assign_ratings(
    panel: Panel,
    candidates: RaterCandidates,
    item_indices: Array,
    *,
    gains: Array,
    uncertainty: Array,
    is_allowed: Array,
    dependence: RaterDependence,
    budget: int,
    cap: int,
) -> list[Assignment]:
    """Assign up to ``budget`` ratings greedily: overlap ratings first, then the largest gains.

    The rows of ``gains`` and ``is_allowed`` (items, candidates) and of ``uncertainty`` (items,)
    follow ``item_indices``. No candidate receives more than ``cap`` ratings.
    """
    is_unavailable = build_rated_mask(panel, candidates, item_indices) | ~is_allowed
    total_gains = round_for_ties(gains.sum(axis=0))
    gains = discount_shared_errors(panel, dependence, candidates, item_indices, gains)
    has_shared_errors = dependence.error_correlation.any()
    loads = np.zeros(len(candidates.names))
    discounts = np.ones(len(item_indices))
    assignments: list[Assignment] = []

    def add_assignment(row: int, candidate: int, *, is_overlap: bool) -> None:
        assignments.append(Assignment(item_indices[row], candidate, is_overlap))
        # An anonymous panel's single candidate can rate an item repeatedly.
        is_unavailable[row, candidate] = not panel.anonymous
        loads[candidate] += 1
        resolved_fraction = min(gains[row, candidate] / (uncertainty[row] + 1e-9), 1)
        discounts[row] *= REPEAT_DISCOUNT * (1 - resolved_fraction)
        if has_shared_errors:
            raters = candidates.panel_indices
            gains[row] *= compute_independence(dependence, raters[[candidate]], raters)[0]

    def build_heap_entry(row: int) -> tuple[float, int, int]:
        """Return (-priority, row, best candidate). The priority is -1 if none is available."""
        load_factors = 1 / (1 + LOAD_PENALTY * loads * len(loads) / budget)
        priorities = (gains[row] * discounts[row] + MIN_GAIN) * load_factors
        priorities = np.where(is_unavailable[row] | (loads >= cap), -1, priorities)
        candidate = int(priorities.round(PRIORITY_DECIMALS).argmax())
        return -round(priorities[candidate], PRIORITY_DECIMALS), row, candidate

    if not panel.rated.any():
        for row, group in enumerate(select_pilot_groups(~is_unavailable, budget, cap)):
            for rank, candidate in enumerate(group):
                add_assignment(row, candidate, is_overlap=rank > 0)

    overlap_budget = int(MAX_OVERLAP_FRACTION * budget + 0.5)
    # As in successive halving (Karnin et al. 2013), only the better half needs more overlap.
    is_contender = (candidates.rated_counts < MIN_RANKING_ITEMS) | (
        total_gains >= round_for_ties(np.median(total_gains))
    )
    while len(assignments) < overlap_budget:
        is_eligible = ~is_unavailable & panel.rated[item_indices, None]
        # rated_counts, not shared_counts: a rater's unshared items are uncertain, so second
        # opinions supply that overlap anyway.
        needs_overlap = candidates.rated_counts + loads < MIN_OVERLAP_ITEMS
        needs_overlap &= is_contender & (loads < cap) & is_eligible.any(axis=0)
        if not needs_overlap.any():
            break
        candidate = int(np.where(needs_overlap, candidates.shared_counts + loads, np.inf).argmin())
        item_gains = np.where(is_eligible[:, candidate], gains[:, candidate] * discounts, -1)
        add_assignment(int(select_top_indices(item_gains, 1)[0]), candidate, is_overlap=True)

    # Lazy greedy selection: priorities only decrease, so a stale entry is an upper bound.
    heap = sorted(build_heap_entry(row) for row in range(len(item_indices)))
    while heap and len(assignments) < budget:
        _, row, _ = heapq.heappop(heap)
        entry = build_heap_entry(row)
        negated_priority, _, candidate = entry
        if negated_priority > 0:  # No candidate is available for this item.
            continue
        if not heap or negated_priority <= PRIORITY_TOLERANCE_RATIO * heap[0][0]:
            add_assignment(row, candidate, is_overlap=False)
            entry = build_heap_entry(row)
        heapq.heappush(heap, entry)
    return assignments
