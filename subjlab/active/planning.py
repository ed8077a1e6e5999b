"""``plan``: allocate a budget of ratings to new items, second opinions and rater overlap."""

from collections.abc import Hashable, Iterable, Sequence
from enum import StrEnum

import numpy as np
import pandas as pd
from scipy import sparse

from subjlab.active.assignment import (
    MIN_OVERLAP_ITEMS,
    RaterCandidates,
    assign_ratings,
    select_rater_candidates,
)
from subjlab.active.new_items import mix_sampled_items, shortlist_new_items
from subjlab.active.noise_questions import compute_question_weights
from subjlab.active.rater_skills import fit_skill_model
from subjlab.active.validation import validate_random_state
from subjlab.core.arrays import Array, number_rating_pairs, round_for_ties, select_top_indices
from subjlab.core.candidates import add_candidate_features
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.text import format_count
from subjlab.core.validation import validate_number
from subjlab.models.analysis import PanelAnalysis, get_analysis
from subjlab.models.consensus_model import ClassModel, ConsensusModel

# The load per rater assumed when estimating how many raters the budget requires.
ASSUMED_RATER_LOAD = 20
# The estimate is multiplied by this, because a rater cannot take the items they have rated.
RATER_COUNT_MARGIN = 2
# Rated items shortlisted per unit of budget: gains are computed for the shortlist only.
SHORTLIST_BUDGET_MULTIPLE = 4
# The number of candidates with a shortlist of their own. Each costs one pass over the ratings.
MAX_RATER_SHORTLISTS = 20
# The weight of SkillModel in a class question's gains. It ranks raters with few shared items
# better, and the consensus model knows their biases.
SKILL_MODEL_SHARE = 0.5


class PlanKind(StrEnum):
    """The purpose of a planned rating: the values of ``build_plan``'s ``kind`` column.

    Attributes
    ----------
    NEW_ITEM
        The item has no rating yet.
    SECOND_OPINION
        The item has ratings, but its consensus is uncertain.
    OVERLAP
        The rater needs more items in common with other raters.

    Examples
    --------
    >>> PlanKind.NEW_ITEM == "new item"
    True
    """

    NEW_ITEM = "new item"
    SECOND_OPINION = "second opinion"
    OVERLAP = "overlap"


def plan(
    panel: Panel,
    budget: int = 50,
    *,
    cap: int | None = None,
    raters: Sequence[Hashable] | None = None,
    random_state: int = 0,
) -> pd.DataFrame:
    """Select the ratings that most reduce the uncertainty of the consensus, over all states.

    Parameters
    ----------
    panel : Panel
        The ratings so far, and optionally the features of rated and unrated items.
    budget : int, default=50
        The number of ratings to plan.
    cap : int, optional
        The maximum number of rows per rater.
    raters : sequence, optional
        The available raters, who can include new ones. By default, the panel's raters.
    random_state : int, default=0
        Seeds the folds, the sample of a large pool and the new items that are drawn at random.

    Returns
    -------
    DataFrame
        One row per rating, with the columns ``item``, ``rater`` and ``reason``. No rater is
        assigned an item that they have rated, so there are fewer than ``budget`` rows if too few
        pairs remain. ``rater`` is missing for an anonymous panel.

    Examples
    --------
    >>> from subjlab.core.panel import make_panel
    >>> ratings = pd.DataFrame({"ann": [0, 1, 1], "bo": [0, 1, None]}).stack().dropna()
    >>> plan(make_panel(ratings.to_frame("happy")), budget=1)[["item", "rater"]]
       item rater
    0     2    bo
    """
    table = build_plan(panel, budget, cap=cap, raters=raters, random_state=random_state)
    return table.drop(columns="kind")


def build_plan(
    panel: Panel,
    budget: int = 50,
    *,
    cap: int | None = None,
    raters: Sequence[Hashable] | None = None,
    random_state: int = 0,
    allowed_pairs: pd.MultiIndex | None = None,
) -> pd.DataFrame:
    """Return the table of ``plan`` with each row's kind, so that no caller parses ``reason``.

    Parameters
    ----------
    panel, budget, cap, raters, random_state
        As in ``plan``.
    allowed_pairs : MultiIndex, optional
        The only (item, rater) pairs that can be assigned. By default, all of them.

    Returns
    -------
    DataFrame
        The columns ``item``, ``rater``, ``reason`` and ``kind``, which holds ``PlanKind`` values.

    Examples
    --------
    >>> from subjlab.core.panel import make_panel
    >>> ratings = pd.DataFrame({"ann": [0, 1, 1], "bo": [0, 1, None]}).stack().dropna()
    >>> build_plan(make_panel(ratings.to_frame("happy")), budget=1)["kind"].tolist()
    ['overlap']
    """
    validate_number(budget, "budget", minimum=1, integer=True)
    if cap is not None:
        validate_number(cap, "cap", minimum=1, integer=True)
    validate_random_state(random_state)
    raters = None if raters is None else validate_raters(raters)
    if panel.anonymous and (cap or raters):
        raise InputError(
            f"cap and raters must be None for an anonymous panel; got {cap=} and {raters=}."
        )
    if allowed_pairs is not None and (
        panel.anonymous
        or not isinstance(allowed_pairs, pd.MultiIndex)
        or allowed_pairs.nlevels != 2
    ):
        raise InputError(
            "allowed_pairs must be a MultiIndex of (item, rater), and None for an anonymous panel."
        )

    # As features, the candidates' ratings show which items they are likely to get wrong.
    panel = add_candidate_features(panel)
    analysis = get_analysis(panel)
    models = fit_current_consensus(analysis, random_state)
    weights = compute_question_weights(analysis.consensus.votes)
    uncertainty = weights * np.column_stack([model.compute_uncertainty() for model in models])
    rater_load = min(cap or ASSUMED_RATER_LOAD, ASSUMED_RATER_LOAD)
    required_rater_count = RATER_COUNT_MARGIN * budget // rater_load
    candidates = select_rater_candidates(panel, models, raters, required_rater_count)
    total_uncertainty = uncertainty.sum(axis=1)
    allowed = locate_allowed_pairs(panel, candidates, allowed_pairs)
    is_assignable = find_assignable_items(panel, candidates, allowed)
    rated = shortlist_rated_items(panel, total_uncertainty, is_assignable, candidates, budget)
    unrated = shortlist_new_items(analysis, total_uncertainty, is_assignable, budget, random_state)
    scored = np.r_[rated, unrated]
    gains = compute_gains(analysis, models, weights, scored, candidates.panel_indices)
    # A random item inherits the gains of the item that it replaces, or it would never be assigned.
    is_in_pool = is_assignable & ~panel.rated & panel.has_features
    random_items = np.empty(0, int)
    # Without a model, the coverage batch is already representative.
    if panel.is_learnable:
        unrated, random_items = mix_sampled_items(panel, models, unrated, is_in_pool, random_state)
    shortlist = np.r_[rated, unrated]
    is_random = np.isin(np.arange(len(panel.items)), random_items)
    assignments = assign_ratings(
        panel,
        candidates,
        shortlist,
        gains=gains,
        uncertainty=total_uncertainty[scored],
        is_allowed=(
            np.ones(gains.shape, bool) if allowed is None else allowed[shortlist].toarray()
        ),
        dependence=analysis.consensus.dependence,
        budget=budget,
        cap=cap or budget,
    )

    rating_counts = np.bincount(panel.item_indices, minlength=len(panel.items))
    kinds, reasons = [], []
    for item_index, candidate_index, is_overlap in assignments:
        question = panel.variables[int(round_for_ties(uncertainty[item_index]).argmax())].name
        if is_overlap:
            kind = PlanKind.OVERLAP
            shared_items = format_count(candidates.shared_counts[candidate_index], "item")
            detail = f"this rater shares only {shared_items} with others so far"
        elif rating_counts[item_index]:
            kind = PlanKind.SECOND_OPINION
            ratings = format_count(rating_counts[item_index], "rating")
            detail = f"in doubt on {question} after {ratings}"
        elif is_random[item_index]:
            kind, detail = PlanKind.NEW_ITEM, "sampled, to test the model's confidence"
        elif panel.is_learnable:
            kind, detail = PlanKind.NEW_ITEM, f"the model is unsure of {question}"
        else:
            kind, detail = PlanKind.NEW_ITEM, "nobody has rated it"
        kinds.append(kind.value)
        reasons.append(f"{kind}: {detail}")
    return pd.DataFrame(
        {
            "item": panel.items[[assignment.item_index for assignment in assignments]],
            "rater": candidates.names[[assignment.candidate_index for assignment in assignments]],
            "reason": reasons,
            "kind": kinds,
        }
    )


def validate_raters(raters: object) -> list[Hashable]:
    """Return ``raters`` as a non-empty list. A string is one rater's name."""
    if not isinstance(raters, Iterable):
        raise InputError(f"raters must be a sequence of rater names; got {raters=}.")
    names: list[Hashable] = [raters] if isinstance(raters, str) else list(raters)
    if not names:
        raise InputError("raters is empty; pass at least one name, or None for the panel's raters.")
    return names


def fit_current_consensus(analysis: PanelAnalysis, random_state: int) -> list[ConsensusModel]:
    """Fit each question's consensus from ratings and features, including the unrated items."""
    panel = analysis.panel
    scores = analysis.predict_out_of_fold(random_state=random_state)
    is_in_pool = ~panel.rated & panel.has_features
    if panel.is_learnable and is_in_pool.any():
        scores[is_in_pool] = analysis.learner.predict(panel.features[is_in_pool])
    return analysis.consensus.add_features(scores)


def compute_gains(
    analysis: PanelAnalysis,
    models: list[ConsensusModel],
    weights: Array,
    item_indices: Array,
    rater_indices: Array,
) -> Array:
    """Return the (items, raters) expected decrease in uncertainty, summed with ``weights``."""
    total = np.zeros((len(item_indices), len(rater_indices)))
    for votes, model, weight in zip(analysis.consensus.votes, models, weights, strict=True):
        gains = model.compute_expected_gains(item_indices, rater_indices)
        if isinstance(model, ClassModel) and votes.rater_count > 1:
            skill_model = fit_skill_model(votes, model)
            skill_gains = skill_model.compute_expected_gains(item_indices, rater_indices)
            gains += SKILL_MODEL_SHARE * (skill_gains - gains)
        total += weight * gains
    return total


def locate_allowed_pairs(
    panel: Panel, candidates: RaterCandidates, allowed_pairs: pd.MultiIndex | None
) -> sparse.csr_array | None:
    """Return the (items, candidates) mask of the ``allowed_pairs`` that have no rating yet."""
    if allowed_pairs is None:
        return None
    rows = panel.items.get_indexer(allowed_pairs.get_level_values(0))
    columns = candidates.names.get_indexer(allowed_pairs.get_level_values(1))
    rated_pairs = pd.MultiIndex.from_arrays([panel.item_indices, panel.rater_indices])
    is_rated = pd.MultiIndex.from_arrays([rows, candidates.panel_indices[columns]]).isin(
        rated_pairs
    )
    is_kept = (rows >= 0) & (columns >= 0) & ~is_rated
    return sparse.csr_array(
        (is_kept[is_kept], (rows[is_kept], columns[is_kept])),
        (len(panel.items), len(candidates.names)),
    )


def find_assignable_items(
    panel: Panel, candidates: RaterCandidates, allowed: sparse.csr_array | None
) -> Array:
    """Return the mask of the items that some candidate can still rate."""
    if allowed is not None:
        return np.asarray(allowed.sum(axis=1) > 0)
    pair_numbers = number_rating_pairs(panel.item_indices, panel.rater_indices)
    is_first_of_pair = np.diff(pair_numbers, prepend=-1) != 0
    is_by_candidate = np.isin(panel.rater_indices, candidates.panel_indices)
    candidate_counts = np.bincount(
        panel.item_indices[is_first_of_pair & is_by_candidate], minlength=len(panel.items)
    )
    return candidate_counts < len(candidates.names)


def shortlist_rated_items(
    panel: Panel, uncertainty: Array, is_assignable: Array, candidates: RaterCandidates, budget: int
) -> Array:
    """Return the indices of the most uncertain rated items that can be assigned."""
    assignable = np.flatnonzero(panel.rated & is_assignable)
    ranked = assignable[select_top_indices(uncertainty[assignable], len(assignable))]
    shortlists = [ranked[: SHORTLIST_BUDGET_MULTIPLE * budget + MIN_OVERLAP_ITEMS]]
    # Under a cap, each rater of a small panel needs enough items that they have not rated.
    for rater_index in candidates.panel_indices[:MAX_RATER_SHORTLISTS]:
        rated_items = panel.item_indices[panel.rater_indices == rater_index]
        shortlists.append(ranked[~np.isin(ranked, rated_items)][:budget])
    return pd.unique(np.concatenate(shortlists))
