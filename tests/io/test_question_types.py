"""Tests of question type and threshold inference."""

import numpy as np
import pandas as pd
import pytest
import tomli_w

from subjlab.core.codebook import build_codebook
from subjlab.io.reader import read_panel
from tests.io.helpers import expect_input_error, make_suggested_sheet


def read_question(answers, **options):
    """Read one column of answers, each on its own item."""
    table = pd.DataFrame({"q": answers}).assign(item=lambda t: t.index, rater="r")
    return read_panel(table, **options).questions[0]


LIKERT = [1] + [2] * 5 + [3] * 12 + [4] * 15 + [5] * 6


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (LIKERT, ("ordinal", 1, 5, 3)),
        (LIKERT[1:], ("ordinal", 1, 5, 3)),
        ([*LIKERT, 0], ("ordinal", 0, 5, 3)),
        ([*LIKERT, 7], ("ordinal", 1, 7, 3)),
        ([1, 1, 2, 5, 4, 4, 0, 1], ("ordinal", 0, 5, 1)),
        ([0] * 20 + [1, 2, 5, 10, 10], ("ordinal", 0, 10, 0)),
        ([0, 1, 1, 2, 2, 3], ("ordinal", 0, 3, 1.5)),
        ([1.5, 2, 3.5, 3.5, 5], ("ordinal", 1, 5, 3)),
        ([-3, -1, 0, 0, 2], ("ordinal", -3, 3, 0)),
        ([0, 1, 1], ("binary", 0, 1, 0)),
        ([1, 2, 2], ("binary", 1, 2, 1)),
        ([-100, -35, 0, 0, 0, 80], ("continuous", -100, 100, 0)),
        ([3, 41, 58, 97], ("continuous", 0, 100, 50)),
        ([0, 0, 0, 41, 97], ("continuous", 0, 100, 0)),
        ([120.5, 180.25, 342], ("continuous", -np.inf, np.inf, 200)),
        (["4 - Good", "1 - Poor", "3", "5 - Excellent", "3"], ("ordinal", 1, 5, 3)),
        (["Good (4)", "Poor (1)", "Good (4)", "Best (5)"], ("ordinal", 1, 5, 3)),
        (["Agree", "Neutral", "Strongly agree"], ("ordinal", 1, 5, 3)),
        (["Strongly disagree"] * 3 + ["Disagree", "Agree"], ("ordinal", 1, 4, 2.5)),
        (["none", "none", "severe", "mild"], ("ordinal", 1, 3, 1)),
        (pd.Categorical(["m", "m", "xl"], ["s", "m", "l", "xl"], True), ("ordinal", 1, 4, 2.5)),
    ],
)
def test_scale_and_threshold_are_inferred_and_codebook_pins_them(answers, expected, tmp_path):
    question = read_question(answers)
    assert (question.type, question.low, question.high, question.present_above) == expected
    path = tmp_path / "codebook.toml"
    path.write_text(tomli_w.dumps(build_codebook([question])))
    assert read_question(list(answers)[:2], codebook=path) == question


def test_each_question_has_its_own_threshold():
    table = pd.DataFrame({"item": range(39), "rater": "r", "stars": LIKERT, "ok": [0, 1, 1] * 13})
    assert [question.present_above for question in read_panel(table).questions] == [0, 3]
    for present_above in (4, {"Stars": 4}):
        questions = read_panel(table, present_above=present_above).questions
        assert [question.present_above for question in questions] == [0, 4]
    with expect_input_error("'ok'", "not an ordinal", "stars"):
        read_panel(table, present_above={"ok": 0})


@pytest.mark.parametrize("separator", ["#", ";", "|", ", "])
def test_label_sets_are_multilabel_in_any_order(separator):
    cells = [f"tax{separator}law", f"law{separator}tax", "tax", "(none)", None]
    panel = read_panel(pd.DataFrame({"item": range(5), "rater": "r", "tags": cells}))
    assert panel.states == ["tags=law", "tags=tax"]
    assert panel.scores.tolist() == [[1, 1], [1, 1], [0, 1], [0, 0]]
    assert panel.rating_count == 4


def test_lists_in_cells_are_multilabel():
    assert read_question([["a|b", "c"], [], ["c"]]).labels == ("a|b", "c")


@pytest.mark.parametrize(
    "answers",
    [["C#", "C", "F#"], ["Yes, often", "Yes, once", "No"], ["3 cats", "3 dogs"], ["good", "bad"]],
)
def test_similar_looking_answers_stay_nominal(answers):
    assert set(read_question(answers).answers) == set(answers)


@pytest.mark.parametrize("tick", ["1", "x", "✓"])
def test_tick_is_present_and_blank_is_absent_unless_declared(write_file, tick):
    path = write_file(f"item,rater,a\n1,r,{tick}\n2,r,\n3,r,{tick}\n4,r,{tick}\n")
    panel = read_panel(path)
    assert panel.scores[:, 0].tolist() == [1, 0, 1, 1]
    assert "a blank is absent" in repr(panel)
    assert read_panel(path, codebook={"a": {"blank_is_absent": False}}).rating_count == 3
    sheet = write_file(make_suggested_sheet([1, 2], "s", a=[tick, None]), "next.csv")
    assert read_panel([path, sheet]).rating_count == 5


def test_codebook_declares_order_threshold_and_missing_values():
    entry = {"type": "ordinal", "levels": ["NA", "b", "a"], "present_above": "b"}
    table = pd.DataFrame({"item": range(4), "rater": "r", "time": ["a", "NA", "skip", "b"]})
    panel = read_panel(table, codebook={"time": entry | {"missing_values": ["skip"]}})
    assert panel.scores[:, 0].tolist() == [3, 1, 2]
    assert panel.questions[0].present_above == 2
    with expect_input_error("row 2", "'skip'", "missing_values"):
        read_panel(table, codebook={"time": entry})


@pytest.mark.parametrize(
    ("codebook", "fragment"),
    [
        ({"z": {}}, "'z'"),
        ({"q": {"kind": "ordinal"}}, "no key 'kind'"),
        ({"q": {"type": "likert"}}, "type must be one of"),
        ({"q": {"range": [5, 1]}}, "range must be"),
        ({"q": {"type": "nominal", "range": [1, 5]}}, "range does not apply"),
        ({"q": {"range": [1, 4]}}, "'5' is not an answer"),
        ({"q": {"type": "binary"}}, "is not an answer"),
        ({"q": {"present_above": "good"}}, "one of its levels"),
        ({"q": 5}, "expected a table"),
        (5, "path or a dictionary"),
    ],
)
def test_invalid_codebook_raises_input_error(codebook, fragment):
    with expect_input_error(fragment):
        read_question(LIKERT, codebook=codebook)


def test_text_and_named_columns_are_categorical(write_file):
    path = write_file("item,rater,digit,pain,sign\na,r,0,None,+\nb,r,9,mild,-\n")
    assert read_panel(path).states == ["digit", "pain=None", "pain=mild", "sign=+", "sign=-"]
    assert "--named digit" in repr(read_panel(path))
    assert read_panel(path, named="digit").states[:2] == ["digit=0", "digit=9"]


@pytest.mark.parametrize(
    ("first", "second"), [(["TRUE", "FALSE"], ["1", "0"]), (["01", "02", "10"], ["1", "2", "10"])]
)
def test_spreadsheet_spellings_of_a_class_are_one_answer(first, second):
    tables = [
        pd.DataFrame({"item": range(len(labels)), "rater": rater, "label": labels})
        for rater, labels in {"ann": first, "bo": first, "cy": second}.items()
    ]
    gold = pd.DataFrame({"item": range(len(second)), "label": second})
    panel = read_panel(tables, gold=gold)
    assert sorted(panel.questions[0].answers) == sorted(first)
    assert (panel.scores == panel.gold[panel.item_indices]).all()
