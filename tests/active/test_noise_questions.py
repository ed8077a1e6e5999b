"""A question on which the raters answer at random does not steer the plan."""

import numpy as np
import pandas as pd

import subjlab


def test_plan_ignores_a_noise_question():
    rng = np.random.default_rng(0)
    items = np.arange(300).repeat(3)
    table = pd.DataFrame({"item": items, "rater": (items + np.arange(900) % 3) % 6})
    table["lesion"] = rng.integers(2, size=300)[items] ^ (rng.random(900) < 0.15)
    expected = subjlab.plan(subjlab.read_panel(table), 20)
    table["mood"] = rng.choice(list("abcd"), 900)
    pd.testing.assert_frame_equal(subjlab.plan(subjlab.read_panel(table), 20), expected)
