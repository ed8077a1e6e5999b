"""The picture of a study: each question's agreement and predictability, as bars of HTML.

Unlike an image, the bars keep their text legible at any width.
"""

from html import escape

import numpy as np
import pandas as pd

from subjlab.core.panel import Panel
from subjlab.core.questions import NominalQuestion
from subjlab.quality.audit import Audit

# With more rows the picture would not fit on a phone's first screen.
MAX_ROW_COUNT = 8
# Each measure's value by chance, where its bar starts, and its colour.
MEASURES = {"agreement": (0.0, "#9ccbe8"), "predictability": (0.5, "#9adbc4")}
DEFINITIONS = {
    "agreement": "Agreement between two raters is 0 by chance and 1 at best.",
    "predictability": "Predictability from the items' features is 0.5 by chance and 1 at best.",
}


def tabulate_overview(panel: Panel, audit: Audit) -> pd.DataFrame:
    """Return each question's alpha and held-out concordance, as means if it has several states."""
    owners = np.repeat(np.arange(len(panel.questions)), [len(q.states) for q in panel.questions])
    means = audit.states[["alpha", "question_alpha", "concordance"]].groupby(owners).mean()
    is_nominal = [isinstance(question, NominalQuestion) for question in panel.questions]
    return pd.DataFrame(
        {
            "question": [question.name for question in panel.questions],
            "agreement": np.where(is_nominal, means["question_alpha"], means["alpha"]),
            "predictability": means["concordance"],
        }
    )


def format_bar(value: float, chance: float, colour: str) -> str:
    """Return a table cell that shows ``value`` on a bar from ``chance`` to 1."""
    if np.isnan(value):
        return "<td>–</td>"
    percent = round(100 * max(value - chance, 0) / (1 - chance))
    background = f"linear-gradient(to right, {colour} {percent}%, #f2f2f2 {percent}%)"
    return f'<td style="background:{background}">{value:z.2f}</td>'


def format_overview(table: pd.DataFrame) -> str:
    """Return the HTML of ``tabulate_overview``. Of many questions, it shows the two extremes."""
    measures = [name for name in MEASURES if table[name].notna().any()]
    if not measures:
        return ""
    notes = [DEFINITIONS[name] for name in measures]
    table = table.sort_values(measures[0], ascending=False, kind="stable")
    if len(table) > MAX_ROW_COUNT:
        notes.append(f"These are the highest and the lowest of {len(table):,} questions.")
        table = pd.concat([table.head(MAX_ROW_COUNT // 2), table.tail(MAX_ROW_COUNT // 2)])
    header = "".join(f"<th>{name.capitalize()}</th>" for name in ["question", *measures])
    rows = "".join(
        f'<tr><th scope="row">{escape(str(row["question"]))}</th>'
        + "".join(format_bar(row[name], *MEASURES[name]) for name in measures)
        + "</tr>"
        for _, row in table.iterrows()
    )
    return (
        f'<table class="overview"><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>'
        f'<p class="caption">{escape(" ".join(notes))}</p>'
    )
