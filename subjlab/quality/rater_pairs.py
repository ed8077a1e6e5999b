"""Agreement between each two raters, and whether they share errors."""

import numpy as np
import pandas as pd
from scipy import sparse

from subjlab.core.arrays import Array, select_top_indices
from subjlab.core.questions import OrdinalQuestion
from subjlab.core.votes import QuestionVotes
from subjlab.models.consensus import PanelConsensus

# The number of pairs is quadratic, so only this many of the most active raters are compared.
MAX_RATER_COUNT = 500
PAIR_COLUMNS = ["rater", "other_rater", "shared_items", "agreement", "shares_errors"]


def count_matches(keys: Array, columns: Array, column_count: int) -> Array:
    """Return how many distinct ``keys`` each two ``columns`` have in common."""
    rows, distinct = pd.factorize(keys)
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(distinct), column_count))
    matrix.data[:] = 1
    return np.asarray((matrix.T @ matrix).toarray())


def encode_answers(votes: QuestionVotes) -> Array:
    """Return a code for each vote's answer. A continuous score is only present or absent."""
    if isinstance(votes.variable, OrdinalQuestion):
        return votes.variable.find_nearest_levels(votes.values[:, 0])
    return votes.vote_fractions.argmax(axis=1)


def build_rater_pair_table(consensus: PanelConsensus) -> pd.DataFrame:
    """Return ``Audit.rater_pairs``: one row for each two raters who share an item."""
    panel = consensus.panel
    activity = np.bincount(panel.rater_indices, minlength=len(panel.raters))
    raters = np.sort(select_top_indices(activity, 0 if panel.anonymous else MAX_RATER_COUNT))
    count = len(raters)
    is_compared = np.isin(panel.rater_indices, raters)
    columns = np.searchsorted(raters, panel.rater_indices[is_compared])
    shared_items = count_matches(panel.item_indices[is_compared], columns, count)
    shared_votes, equal_votes, error_correlation = np.zeros((3, count, count))
    for votes in consensus.votes:
        votes = votes.select_rows(np.isin(votes.panel_rater_indices, raters))
        columns = np.searchsorted(raters, votes.panel_rater_indices)
        shared_votes += count_matches(votes.item_indices, columns, count)
        keys = encode_answers(votes) * votes.item_count + votes.item_indices
        equal_votes += count_matches(keys, columns, count)
    dependence = consensus.dependence
    is_listed = np.isin(dependence.rater_indices, raters)
    indices = np.searchsorted(raters, dependence.rater_indices[is_listed])
    error_correlation[np.ix_(indices, indices)] = dependence.error_correlation[is_listed][
        :, is_listed
    ]

    first, second = pairs = np.nonzero(np.triu(shared_votes, 1))
    values = (
        panel.raters[raters[first]],
        panel.raters[raters[second]],
        shared_items[pairs].astype(int),
        equal_votes[pairs] / shared_votes[pairs],
        error_correlation[pairs] > 0,
    )
    table = pd.DataFrame(dict(zip(PAIR_COLUMNS, values, strict=True)))
    return table.assign(
        error_correlation=np.where(table["shares_errors"], error_correlation[pairs], np.nan)
    )
