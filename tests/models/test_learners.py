"""Out-of-fold scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from subjlab.models.cross_validation import compute_out_of_fold_scores
from tests.models.test_classifier import FEATURES, TRUTH

pytestmark = pytest.mark.filterwarnings("error")


def test_out_of_fold_scores_do_not_depend_on_own_group_targets():
    groups, targets = np.arange(300) % 30, TRUTH[["predictable"]].to_numpy()
    changed = np.where(groups[:, None] == 0, 1 - targets, targets)
    before, after = (
        compute_out_of_fold_scores(None, FEATURES, values, groups) for values in (targets, changed)
    )
    assert_allclose(after[groups == 0], before[groups == 0])
    assert not np.allclose(after, before)
