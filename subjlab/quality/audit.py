"""``assess``: verdicts on states and raters, the consensus, and the ratings to recheck."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.splits import BLOCK_COUNT, assign_group_folds
from subjlab.core.validation import validate_number
from subjlab.core.votes import QuestionVotes
from subjlab.models.analysis import get_analysis
from subjlab.models.consensus_model import ClassModel, ConsensusModel
from subjlab.models.rater_weights import compute_weighted_means
from subjlab.models.score_consensus import ScoreConsensus
from subjlab.quality.coefficients import build_agreement_table
from subjlab.quality.dai_qostd import qostd
from subjlab.quality.gold import build_gold_tables
from subjlab.quality.labels import build_label_table
from subjlab.quality.rater_pairs import build_rater_pair_table
from subjlab.quality.raters import assess_raters, estimate_accuracies
from subjlab.quality.recheck import find_suspect_ratings
from subjlab.quality.score_recheck import find_suspect_scores
from subjlab.quality.states import assess_states
from subjlab.quality.verdicts import EXCLUDED_RATER_VERDICTS, RaterVerdict

# Bounds ``Audit.rater_states`` to about 2 GB.
MAX_RATER_STATE_ROWS = 10_000_000


@dataclass(frozen=True)
class Audit:
    """The tables that ``assess`` returns. ``docs/reading-the-report.md`` defines every column.

    Attributes
    ----------
    states : DataFrame
        One row per state: ``state``, ``verdict``, ``reason``, ``alpha``, ``auc`` and more.
        ``verdict`` holds the string values of ``StateVerdict``.
    raters : DataFrame
        One row per rater: ``rater``, ``reliability``, ``verdict``, ``leniency`` and more, in
        ascending order of reliability, with raters who have too few ratings last. ``verdict``
        holds the string values of ``RaterVerdict``. Empty for an anonymous panel.
    rater_states : DataFrame
        The same measures for each rater and state.
    consensus : DataFrame
        One row per rated item and state: ``item``, ``state``, ``probability``, ``score``,
        ``panel_probability`` and ``ratings``.
    recheck : DataFrame
        One row per suspect rating: ``item``, ``rater``, ``state``, ``given``, ``expected``,
        ``doubt`` and ``reason``, in descending order of ``doubt``.
    qostd : DataFrame
        The result of ``qostd``: the published measure and its chance level. Empty without
        features.
    rater_pairs : DataFrame
        One row for each two raters who share an item: ``rater``, ``other_rater``,
        ``shared_items``, ``agreement``, ``shares_errors`` and ``error_correlation``.
    agreement : DataFrame
        One row per question and coefficient that suits it: ``question``, ``coefficient``,
        ``value``, ``low``, ``high`` and ``recommended``.
    gold : DataFrame
        One row per question and rater, candidate, ``consensus`` and ``model``, against the truth:
        ``rater``, ``question``, ``items``, ``accuracy`` and more. Empty without gold.
    gold_confusion : DataFrame
        Their confusion matrices: ``rater``, ``question``, ``truth``, ``answer`` and ``count``.
    labels : DataFrame
        The final answer for each rated item and question: ``item``, ``question``, ``label``,
        ``confidence``, ``score``, ``low``, ``high`` and ``ratings``.

    Examples
    --------
    >>> import subjlab
    >>> audit = subjlab.assess(subjlab.load("clinic"))
    >>> audit.raters["rater"].iloc[0]
    'doctor D'
    >>> "doctor D" in set(audit.urgent["rater"])
    False
    """

    states: pd.DataFrame
    raters: pd.DataFrame
    rater_states: pd.DataFrame
    consensus: pd.DataFrame
    recheck: pd.DataFrame
    qostd: pd.DataFrame
    labels: pd.DataFrame
    rater_pairs: pd.DataFrame
    agreement: pd.DataFrame
    gold: pd.DataFrame
    gold_confusion: pd.DataFrame

    @property
    def urgent(self) -> pd.DataFrame:
        """``recheck`` without the chance-level and reversed raters, whom the consensus corrects."""
        return self.recheck[~self.recheck["rater"].isin(get_excluded_raters(self.raters))]


def assess(panel: Panel, *, random_state: int = 0) -> Audit:
    """Assess the states and raters of a panel, with folds and intervals that respect its groups.

    Parameters
    ----------
    panel : Panel
        The ratings, with or without features.
    random_state : int, default=0
        The seed of the folds, the jackknife blocks and QoSTD's clustering.

    Returns
    -------
    Audit
        The verdicts, the consensus, the ratings to recheck, and QoSTD.

    Raises
    ------
    InputError
        If ``panel`` has no ratings, or ``random_state`` is not a non-negative integer.

    Examples
    --------
    >>> import subjlab
    >>> verdicts = subjlab.assess(subjlab.load("clinic")).states.set_index("state")["verdict"]
    >>> verdicts["fatigue"]
    'usable'
    """
    validate_arguments(panel, random_state)
    if len(panel.raters) * len(panel.states) > MAX_RATER_STATE_ROWS:
        raise InputError(
            f"{len(panel.raters):,} raters times {len(panel.states):,} states is over the limit of "
            f"{MAX_RATER_STATE_ROWS:,}. Select fewer with questions (--questions)."
        )
    analysis = get_analysis(panel)
    item_blocks = np.zeros(len(panel.items), int)
    rated_groups = panel.groups[panel.rated]
    item_blocks[panel.rated] = assign_group_folds(rated_groups, BLOCK_COUNT, random_state)
    scores = analysis.predict_out_of_fold(random_state=random_state)
    raters, rater_states = assess_raters(analysis, scores, item_blocks, random_state)
    if len(raters):
        raters["accuracy"] = raters["rater"].map(estimate_accuracies(analysis.consensus))
    is_excluded = np.tile(panel.raters.isin(get_excluded_raters(raters)), (len(panel.states), 1)).T
    if len(rater_states):
        is_reversed = (rater_states["verdict"] == RaterVerdict.REVERSED).to_numpy()
        is_excluded |= is_reversed.reshape(is_excluded.shape)

    final_models = analysis.fit_final_models(random_state)
    consensus, consensus_tables, recheck_tables = analysis.consensus, [], []
    for index, model in enumerate(final_models):
        votes = consensus.votes[index]
        consensus_tables.append(build_consensus_table(panel, votes, consensus.models[index], model))
        if isinstance(model, ScoreConsensus):
            recheck_tables.append(find_suspect_scores(panel, index, model))
        elif isinstance(model, ClassModel):
            recheck_tables.append(find_suspect_ratings(panel, index, votes, model))
    recheck = pd.concat(recheck_tables).sort_values("doubt", ascending=False, kind="stable")
    gold, gold_confusion = build_gold_tables(panel, random_state)
    return Audit(
        agreement=build_agreement_table(panel, random_state),
        gold=gold,
        gold_confusion=gold_confusion,
        states=assess_states(analysis, is_excluded, item_blocks, random_state),
        raters=raters,
        rater_states=rater_states,
        consensus=pd.concat(consensus_tables, ignore_index=True),
        recheck=recheck.reset_index(drop=True),
        qostd=qostd(panel, random_state=random_state),
        labels=build_label_table(panel, consensus.votes, final_models),
        rater_pairs=build_rater_pair_table(consensus),
    )


def aggregate_labels(panel: Panel, *, random_state: int = 0) -> pd.DataFrame:
    """Return ``assess(panel).labels`` without computing the verdicts."""
    validate_arguments(panel, random_state)
    analysis = get_analysis(panel)
    return build_label_table(
        panel, analysis.consensus.votes, analysis.fit_final_models(random_state)
    )


def validate_arguments(panel: Panel, random_state: int) -> None:
    """Raise ``InputError`` if ``panel`` has no ratings or ``random_state`` is invalid."""
    validate_number(random_state, "random_state", minimum=0, integer=True)
    if not len(panel.item_indices):
        raise InputError("panel has no ratings to assess. Call `plan` to select a first batch.")


def get_excluded_raters(rater_table: pd.DataFrame) -> pd.Series:
    """Return the ids of the raters who are no better than chance, or reversed."""
    return rater_table["rater"][rater_table["verdict"].isin(EXCLUDED_RATER_VERDICTS)]


def build_consensus_table(
    panel: Panel,
    votes: QuestionVotes,
    ratings_model: ConsensusModel,
    combined_model: ConsensusModel,
) -> pd.DataFrame:
    """Return one question's rows of ``Audit.consensus``.

    ``ratings_model`` is fitted to the ratings only; ``combined_model`` also uses the features.
    """
    rated_indices = np.flatnonzero(votes.item_vote_counts)
    states = pd.Index(votes.variable.states)
    if isinstance(combined_model, ScoreConsensus):
        consensus_scores = combined_model.score[:, None]
    else:
        consensus_scores = compute_weighted_means(votes, votes.values)
    probabilities = votes.select_state_columns(combined_model.posterior)
    panel_probabilities = votes.select_state_columns(ratings_model.posterior)
    return pd.DataFrame(
        {
            "item": panel.items[rated_indices].repeat(len(states)),
            "state": states[np.tile(np.arange(len(states)), len(rated_indices))],
            "probability": probabilities[rated_indices].ravel(),
            "score": consensus_scores[rated_indices].ravel(),
            "panel_probability": panel_probabilities[rated_indices].ravel(),
            "ratings": votes.item_vote_counts[rated_indices].repeat(len(states)),
        }
    )
