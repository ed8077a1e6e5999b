"""Candidates: raters, usually models, who are evaluated and have no vote."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.questions import NominalQuestion, OrderedQuestion
from subjlab.core.scale_words import fold_text
from subjlab.core.text import format_name_list


def separate_candidates(panel: Panel, names: Sequence[Hashable]) -> Panel:
    """Return ``panel`` with the raters ``names`` moved to ``Panel.candidates``.

    A candidate's repeated scores are averaged. Of repeated answers, the most frequent counts.
    """
    folded_raters = panel.raters.map(fold_text)
    for name in names:
        if fold_text(name) not in folded_raters:
            raise InputError(
                f"candidates (--candidates) names {name!r}, who is not a rater. "
                f"The raters are {format_name_list(panel.raters, 20)}."
            )
    is_candidate = folded_raters.isin(list(map(fold_text, names)))
    if is_candidate.all():
        raise InputError("candidates (--candidates) names every rater. Leave at least one to vote.")
    is_moved = is_candidate[panel.rater_indices]
    columns = np.cumsum(is_candidate)[panel.rater_indices[is_moved]] - 1
    scores = np.full((len(panel.items), is_candidate.sum(), len(panel.variables)), np.nan)
    for index, variable in enumerate(panel.variables):
        ratings = pd.DataFrame(
            {
                "item": panel.item_indices[is_moved],
                "column": columns,
                "score": panel.scores[is_moved, index],
            }
        ).dropna()
        if isinstance(variable, OrderedQuestion):
            ratings = ratings.groupby(["item", "column"], as_index=False).mean()
        else:
            counts = ratings.value_counts(sort=False).sort_values(kind="stable")
            ratings = counts.reset_index().drop_duplicates(["item", "column"], keep="last")
        scores[ratings["item"], ratings["column"], index] = ratings["score"]
    candidates, voters = panel.raters[is_candidate], panel.select_rows(~is_moved)
    note = f"Candidates, without a vote: {format_name_list(candidates, 8)}."
    return replace(
        voters,
        raters=panel.raters[~is_candidate],
        rater_indices=np.cumsum(~is_candidate)[voters.rater_indices] - 1,
        candidates=tuple(candidates),
        candidate_scores=scores,
        notes=(*panel.notes, note),
    )


def add_candidate_features(panel: Panel) -> Panel:
    """Return ``panel`` with a feature for each candidate and variable, if it has none yet."""
    if not panel.candidates or panel.candidate_feature_names[0] in panel.features:
        return panel
    variables = panel.variables * len(panel.candidates)
    scores = panel.candidate_scores.reshape(len(panel.items), -1)
    columns = {}
    for name, variable, values in zip(
        panel.candidate_feature_names, variables, scores.T, strict=True
    ):
        columns[name] = pd.Series(values, panel.items)
        if isinstance(variable, NominalQuestion):
            columns[name] = columns[name].map(dict(enumerate(map(str, variable.answers))))
    return replace(
        panel,
        features=pd.concat([panel.features, pd.DataFrame(columns)], axis=1),
        has_features=panel.has_features | ~np.isnan(scores).all(axis=1),
    )
