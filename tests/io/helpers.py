"""One small panel in several formats, and assertion helpers."""

import json
import re

import pandas as pd
import pytest

from subjlab.core.errors import InputError
from subjlab.core.questions import NominalQuestion
from subjlab.io.csv_export import format_csv

WIDE_CSV = "item,rater,sour,sweet\n007,Zoë,0,2.5\n7,Zoë,1,\nNA,Zoë,3,0\n007,bo,0,1\n7,bo,2,4\n"
WIDE_TABLE = pd.DataFrame(
    {
        "item": ["007", "7", "NA", "007", "7"],
        "rater": ["Zoë"] * 3 + ["bo"] * 2,
        "sour": [0, 1, 3, 0, 2],
        "sweet": [2.5, None, 0, 1, 4],
    }
)
LONG_TABLE = WIDE_TABLE.melt(["item", "rater"], var_name="state", value_name="score")
EXPECTED_RATINGS = sorted(LONG_TABLE.dropna().itertuples(index=False, name=None))
EXPECTED_SOUR_RATINGS = [row for row in EXPECTED_RATINGS if row[2] == "sour"]
TWO_ROW_CSV = "item,rater,x\na,r,0\nb,r,1\n"


def list_ratings(panel):
    """Return every rating as a sorted (item, rater, question, score or answer) tuple."""
    ratings = []
    for question_index, question in enumerate(panel.variables):
        columns = panel.get_variable_ratings(question_index)
        for item_index, rater_index, score in zip(*columns, strict=True):
            value = question.answers[int(score)] if isinstance(question, NominalQuestion) else score
            item, rater = panel.items[item_index], panel.raters[rater_index]
            ratings.append((item, rater, question.name, value))
    return sorted(ratings)


def expect_input_error(*fragments):
    """Expect an ``InputError`` whose message contains ``fragments`` in order."""
    return pytest.raises(InputError, match=".*".join(map(re.escape, fragments)))


def make_worksheets():
    """Return ``WIDE_TABLE`` as one worksheet per rater, after a worksheet of instructions."""
    sheets = {"How to": pd.DataFrame({"Score": [0, 4], "Means": ["none", "strong"]})}
    for rater, rows in WIDE_TABLE.groupby("rater"):
        sheets[rater] = rows.drop(columns="rater").rename(columns={"item": "wine"})
    return sheets


def make_annotation(user, is_cancelled=False, **values):
    """Return a Label Studio annotation with one result per keyword."""
    results = [{"from_name": name, "value": value} for name, value in values.items()]
    return {"completed_by": user, "was_cancelled": is_cancelled, "result": results}


def make_label_studio_export():
    """Return ``WIDE_TABLE`` as Label Studio JSON."""
    tasks = {item: {"data": {"item": item}, "annotations": []} for item in WIDE_TABLE["item"]}
    for (item, rater), rows in LONG_TABLE.dropna().groupby(["item", "rater"]):
        values = {row.state: {"number": row.score} for row in rows.itertuples()}
        user = {"id": len(rater), "email": rater}
        tasks[item]["annotations"].append(make_annotation(user, **values))
    return json.dumps(list(tasks.values()))


def make_suggested_sheet(items, raters, **answers):
    """Return the CSV text of a suggested sheet with one answer column per keyword."""
    return format_csv(pd.DataFrame({"item": items, "rater": raters, "reason": "unsure", **answers}))
