"""Revise raters' verdicts where one correlation with the others would mislead."""

import numpy as np
import pandas as pd

from subjlab.core.arrays import Array, number_rating_pairs
from subjlab.core.panel import Panel
from subjlab.core.questions import GradedQuestion
from subjlab.quality.verdicts import RaterVerdict

# A rater at chance overall is reversed if they are on at least this fraction of the scales.
MIN_REVERSED_STATE_FRACTION = 0.25
# A lead rater is one of exactly two raters on at least this fraction of the shared items.
MIN_LEAD_ITEM_FRACTION = 0.9
AGREEING_VERDICTS = (RaterVerdict.RELIABLE, RaterVerdict.WEAK)


def find_lead_rater(panel: Panel) -> int | None:
    """Return the index of the rater who is everyone else's only comparison, if there is one."""
    if len(panel.raters) < 3 or not np.isnan(panel.gold).all():
        return None
    is_first = np.diff(number_rating_pairs(panel.item_indices, panel.rater_indices), prepend=-1) > 0
    items, raters = panel.item_indices[is_first], panel.rater_indices[is_first]
    rater_counts = np.bincount(items)
    pair_counts = np.bincount(raters[rater_counts[items] == 2], minlength=1)
    is_lead = pair_counts > MIN_LEAD_ITEM_FRACTION * np.count_nonzero(rater_counts > 1)
    return int(is_lead.argmax()) if is_lead.sum() == 1 else None


def withhold_blame(verdicts: Array, lead_index: int) -> Array:
    """Return (raters, columns) ``verdicts``, withheld where nobody agrees with the lead rater.

    The fault may then be the lead's alone.
    """
    has_support = np.isin(np.delete(verdicts, lead_index, axis=0), AGREEING_VERDICTS).any(axis=0)
    return np.where(has_support, verdicts, RaterVerdict.TOO_FEW_RATINGS.value)


def revise_verdicts(panel: Panel, by_rater: pd.DataFrame, by_state: pd.DataFrame) -> None:
    """Change both tables' ``verdict`` in place. Their rows follow ``panel.raters``."""
    shape = len(panel.raters), len(panel.states)
    verdicts = by_rater[["verdict"]].to_numpy(object)
    state_verdicts = by_state["verdict"].to_numpy(object).reshape(shape)
    is_scale = [isinstance(v, GradedQuestion) for v in panel.variables for _ in v.states]
    reversed_counts = np.sum(state_verdicts[:, is_scale] == RaterVerdict.REVERSED, axis=1)
    # Agreement on some scales and its opposite on others cancel.
    is_cancelled = (reversed_counts >= max(MIN_REVERSED_STATE_FRACTION * sum(is_scale), 1)) & (
        by_rater["verdict"].isin([RaterVerdict.CHANCE_LEVEL, RaterVerdict.DIFFERENT]).to_numpy()
    )
    verdicts = np.where(is_cancelled[:, None], RaterVerdict.REVERSED.value, verdicts)
    if (lead_index := find_lead_rater(panel)) is not None:
        verdicts = withhold_blame(verdicts, lead_index)
        state_verdicts = withhold_blame(state_verdicts, lead_index)
    by_rater["verdict"] = pd.array(verdicts.ravel(), "str")
    by_state["verdict"] = pd.array(state_verdicts.ravel(), "str")
