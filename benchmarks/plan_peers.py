"""ActiveLab as a selector for plans.py.

This is a separate module because joblib pickles the functions of ``__main__`` with their globals,
and an unresolved lazy import cannot be pickled.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
lazy from cleanlab.multiannotator import (
    get_active_learning_scores,
    get_label_quality_multiannotator,
)

import subjlab

# The scale of the noise that breaks ties between item scores.
TIE_BREAK_SCALE = 1e-9


def select_with_activelab(
    panel: subjlab.Panel,
    is_acquired: np.ndarray,
    batch_size: int,
    rng: np.random.Generator,
    prefer_best_raters: bool = False,
) -> np.ndarray:
    """Return the rating indices of ActiveLab's next batch.

    ActiveLab selects only items. Each gets a random rater, from CROWDLAB's better half if
    ``prefer_best_raters``. ``panel`` must have every (item, rater) pair, in item-major order.
    """
    shape = item_count, rater_count = len(panel.items), len(panel.raters)
    answers = pd.DataFrame(np.where(is_acquired, panel.scores[:, 0], np.nan).reshape(shape))
    majority_labels = answers.mode(axis=1)[0].astype(int)
    answers = answers.dropna(axis=1, how="all")
    if panel.features.shape[1]:
        probabilities = cross_val_predict(
            LogisticRegression(), panel.features, majority_labels, method="predict_proba"
        )
    else:
        probabilities = np.tile(np.bincount(majority_labels) / item_count, (item_count, 1))
    item_scores = get_active_learning_scores(answers, probabilities)[0]
    item_order = np.argsort(item_scores + TIE_BREAK_SCALE * rng.random(item_count))

    # Priorities lie in [0, 1), or in [1, 2) for preferred raters. Acquired ratings get -1.
    priorities = rng.random(shape)
    if prefer_best_raters and answers.count(axis=1).max() > 1:
        result = get_label_quality_multiannotator(answers, probabilities, verbose=False)
        qualities = result["annotator_stats"]["annotator_quality"].reindex(range(rater_count))
        priorities[:, (qualities >= qualities.median()).to_numpy()] += 1
    priorities[is_acquired.reshape(shape)] = -1
    has_available_rater = priorities[item_order].max(axis=1) >= 0
    item_indices = item_order[has_available_rater][:batch_size]
    return item_indices * rater_count + priorities[item_indices].argmax(axis=1)
