"""The sentences that ``subjlab.reporting.summaries`` writes about models and raters."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

import subjlab
from subjlab.datasets.simulation import simulate_clinic
from subjlab.reporting import model_summaries, summaries


def make_answers(state, answers, labels):
    table = pd.DataFrame({"state": state, "answer": answers, "label": labels})
    errors = table["label"].where(table["answer"] == "absent", 1 - table["label"])
    return table.assign(wrong=errors.mask(table["answer"] == "unsure"))


def make_model(max_error, **zones):
    rows = [(state, *zone) for state, zone in zones.items()]
    table = pd.DataFrame(rows, columns=["state", "absent_below", "present_above"])
    return SimpleNamespace(max_error=max_error, zones_=table)


def test_format_estimate_keeps_the_sign_of_a_small_bound():
    assert summaries.format_estimate(0.01, -0.0004, 0) == "+0.010 (95% interval -0.0004 to +0.000)"


def test_summarize_model_excludes_constant_state():
    fatigue = make_answers("fatigue", ["present"] * 8 + ["unsure"] * 12, [1] * 6 + [0] * 14)
    fever = make_answers("fever", ["absent"] * 20, 0)
    answers = pd.concat([fatigue, fever], ignore_index=True)
    summary = model_summaries.summarize_model(
        subjlab.load("clinic"), answers, make_model(0.025, fatigue=(0, 0.9))
    )
    assert "limit of 2.5%" in summary
    assert "not counted: fever" in summary
    assert "an answer 40% of the time" in summary
    assert "25% are wrong (by chance: 70%)" in summary
    assert "never says “absent” for fatigue" in summary


def test_summarize_model_counts_only_present_answers_for_categorical_question():
    panel = subjlab.read_panel(pd.DataFrame({"item": [1, 2], "pet": ["cat", "dog"]}))
    cat = make_answers("pet=cat", ["present", "unsure", "unsure", "unsure"], [1, 1, 0, 0])
    dog = make_answers("pet=dog", ["absent", "absent", "unsure", "unsure"], [0, 0, 1, 1])
    answers = pd.concat([cat, dog], ignore_index=True)
    model = make_model(0.1, **{"pet=cat": (0.1, 0.9), "pet=dog": (0.1, 0.9)})
    assert "never names" not in model_summaries.summarize_model(panel, answers, model)
    model.zones_.loc[1, "present_above"] = 1
    summary = model_summaries.summarize_model(panel, answers, model)
    assert "For pet, it names an answer 25% of the time; 0% are wrong (by chance: 50%)" in summary
    assert "never names pet=dog" in summary


def test_summarize_raters_reports_rater_at_chance_level_on_one_state():
    panel = simulate_clinic(raters=dict.fromkeys("abcd", (0.9, 0))).panel
    is_first_rater = panel.rater_indices == 0
    rng = np.random.default_rng(0)
    panel.scores[is_first_rater, 1] = rng.permutation(panel.scores[is_first_rater, 1])
    summary = summaries.summarize_raters(panel, subjlab.assess(panel))
    assert summary.startswith("All 4 raters are reliable")
    assert summary.endswith("on some states: a (stress).")
