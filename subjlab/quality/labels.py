"""The final answer to each question for each item."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array
from subjlab.core.panel import Panel
from subjlab.core.questions import OrdinalQuestion
from subjlab.core.votes import QuestionVotes
from subjlab.models.consensus_model import ConsensusModel
from subjlab.models.score_consensus import ScoreConsensus

LABEL_COLUMNS = ["item", "question", "label", "confidence", "score", "low", "high", "ratings"]
# A continuous label has this many significant digits of the ratings' standard deviation.
LABEL_DIGITS = 4


def build_label_table(
    panel: Panel, votes: Sequence[QuestionVotes], models: Sequence[ConsensusModel]
) -> pd.DataFrame:
    """Return ``Audit.labels`` from each variable's votes and model.

    The row of a rated item is blank for a question on which nobody rated it.
    """
    rated_indices = np.flatnonzero(panel.rated | np.isfinite(panel.gold).any(axis=1))
    tables, start = [], 0
    for question in panel.questions:
        variables = range(start, start := start + len(question.variables))
        model = models[variables[0]]
        if isinstance(model, ScoreConsensus):
            columns = decode_scores(model)
        else:
            probabilities = [votes[i].select_state_columns(models[i].posterior) for i in variables]
            labels, confidence = question.decode_labels(np.hstack(probabilities))
            columns = {"label": labels, "confidence": confidence}
        rating_counts = votes[variables[0]].item_vote_counts
        has_gold = np.isfinite(votes[variables[0]].gold)
        if rating_counts.max() < 2:  # The raters' skill is then assumed, not measured.
            columns["confidence"] = np.where(has_gold, 1, np.nan)
        table = pd.DataFrame(columns).astype({"label": object})[votes[variables[0]].is_known]
        tables.append(
            table.reindex(rated_indices).assign(
                item=panel.items[rated_indices],
                question=question.name,
                ratings=rating_counts[rated_indices],
            )
        )
    table = pd.concat(tables).sort_index(kind="stable")
    return table.reindex(columns=LABEL_COLUMNS).reset_index(drop=True)


def decode_scores(model: ScoreConsensus) -> dict[str, Array]:
    """Return the columns of an ordered question. A continuous label is the rounded score."""
    question, score = model.question, model.score
    low, high = model.interval
    columns = {"score": score, "low": low, "high": high}
    if not isinstance(question, OrdinalQuestion):
        decimals = LABEL_DIGITS - 1 - int(np.floor(np.log10(model.scale)))
        return columns | {"label": score.round(decimals)}
    levels, edges = question.find_nearest_levels(score), question.level_edges
    confidence = model.compute_cdf(edges[levels + 1]) - model.compute_cdf(edges[levels])
    return columns | {"label": question.format_scores(score), "confidence": confidence}
