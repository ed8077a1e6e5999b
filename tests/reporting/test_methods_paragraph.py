"""The methods paragraph states the design, the recommended values and the interval method."""

import numpy as np
import pandas as pd
import pytest

from subjlab.core.panel import make_panel
from subjlab.quality.coefficients import build_agreement_table
from subjlab.reporting.methods_paragraph import format_methods_paragraph


def simulate_scores(rater_count=3, question_count=1):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(60), range(rater_count)])
    latent = np.repeat(rng.normal(size=(60, question_count)), rater_count, axis=0)
    return pd.DataFrame(rng.normal(latent, 0.6), index).add_prefix("q")


def build_paragraph(ratings, **options):
    panel = make_panel(ratings, **options)
    return format_methods_paragraph(panel, build_agreement_table(panel))


def test_paragraph_states_design_value_and_interval():
    panel = make_panel(simulate_scores())
    table = build_agreement_table(panel)
    row = table[table["recommended"]].iloc[0]
    paragraph = format_methods_paragraph(panel, table)
    assert "180 ratings of 60 items from 3 raters on 1 continuous question." in paragraph
    assert "Every rater rated every item." in paragraph
    assert "ICC(2,1)" in paragraph
    assert f"{row['value']:.2f} (95% CI {row['low']:.2f} to {row['high']:.2f}; 60" in paragraph
    assert paragraph.endswith("came from the F distribution.")


@pytest.mark.parametrize(
    ("group_size", "expected"), [(2, "20 random blocks of whole groups"), (6, "each group of")]
)
def test_paragraph_names_jackknife_unit(group_size, expected):
    paragraph = build_paragraph(simulate_scores(), groups=pd.Series(np.arange(60) // group_size))
    assert f"in {60 // group_size} groups" in paragraph
    assert expected in paragraph


def test_paragraph_names_weights_and_retests():
    ratings = (simulate_scores(2) + 3).round().clip(1, 5)
    paragraph = build_paragraph(pd.concat([ratings, ratings[:4]]))
    assert "Cohen's kappa with quadratic weights" in paragraph
    assert "counted once" in paragraph


def test_paragraph_describes_incomplete_anonymous_design():
    paragraph = build_paragraph(simulate_scores()[1:], anonymous=True)
    assert "anonymous raters" in paragraph
    assert "2 to 3 raters (median 3)" in paragraph
    assert "ICC(1,1)" in paragraph


def test_paragraph_stays_short_with_many_questions():
    paragraph = build_paragraph((simulate_scores(question_count=100) > 0).astype(int))
    assert "median over 100 questions" in paragraph
    assert len(paragraph.split()) < 120


@pytest.mark.parametrize("rater_count", [1, 3])
def test_paragraph_omits_undefined_values(rater_count):
    ratings = simulate_scores(rater_count)
    paragraph = build_paragraph(ratings if rater_count == 1 else (ratings > 99).astype(int))
    assert ("could not be estimated for q0" if rater_count == 1 else "do not vary") in paragraph
    assert "nan" not in paragraph
    assert "CI" not in paragraph
