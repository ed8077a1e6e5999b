"""Conversion of ratings to votes."""

import pytest

from subjlab.core.votes import QuestionVotes
from tests.core.test_panel import PANEL

pytestmark = pytest.mark.filterwarnings("error")


def test_retests_are_averaged_into_one_vote():
    votes = QuestionVotes.from_panel(PANEL, 0)
    assert votes.values[:, 0].tolist() == [2.5, 2, 5, 3]
    assert votes.vote_fractions[0].tolist() == [0.5, 0.5]
