"""Google Forms, and plain tables with one column per item."""

import io

import pandas as pd
import pytest

from subjlab import read_panel
from subjlab.io.exports.personal_data import make_pseudonym
from tests.io.helpers import expect_input_error, list_ratings, make_suggested_sheet

FORM = (
    "Timestamp,Sweet [ale],Sweet [rum],Sour [ale],Sour [rum],Any comments?\n"
    "2023/08/08 6:07:50 PM GMT+5:30,1,4,2,,Fine\n"
    "2023/08/08 6:07:50 PM GMT+5:30,3,,5,1,\n"
)
EXPECTED_FORM_RATINGS = [
    ("ale", "1", "Sour", 2),
    ("ale", "1", "Sweet", 1),
    ("ale", "2", "Sour", 5),
    ("ale", "2", "Sweet", 3),
    ("rum", "1", "Sweet", 4),
    ("rum", "2", "Sour", 1),
]
TABLE = "judge,ale,rum\nann,1,4\nbo,5,\n"
EXPECTED = [("ale", "ann", "liking", 1), ("ale", "bo", "liking", 5), ("rum", "ann", "liking", 4)]


def load_frame(text, **columns):
    """Return the CSV ``text`` as a DataFrame with the additional ``columns``."""
    return pd.read_csv(io.StringIO(text)).assign(**columns)


def test_grid_gives_items_and_questions(write_file):
    localized = write_file(FORM.replace("Timestamp", "Zeitstempel"), "german.csv")
    for source in (write_file(FORM), localized, write_file({"a": load_frame(FORM)}, "a.xlsx")):
        assert list_ratings(read_panel(source)) == EXPECTED_FORM_RATINGS


def test_free_text_does_not_displace_header(write_file):
    path = write_file(FORM.replace("Fine", "a;b;sample;c;d"))
    assert list_ratings(read_panel(path)) == EXPECTED_FORM_RATINGS


def test_timestamp_in_title_is_not_a_form(write_file):
    panel = read_panel(write_file("Timestamp,2024-01-02\nitem,rater,x\na,r,1\nb,r,4\n"))
    assert list_ratings(panel) == [("a", "r", "x", 1), ("b", "r", "x", 4)]


def test_question_options_select_grids():
    assert read_panel(load_frame(FORM), questions="Sweet").states == ["Sweet"]
    assert read_panel(load_frame(FORM), ignore="Sweet").states == ["Sour"]
    with expect_input_error("'ale' is an item", "questions='Sweet'"):
        read_panel(load_frame(FORM), questions="Sweet [ale]")
    with expect_input_error("No file has the column", "Salty"):
        read_panel(load_frame(FORM), questions="Salty")


def test_quiz_marks_are_not_items():
    marks = {"Total score": "1 / 2", "Why? [Score]": "1 / 1", "Why? [Feedback]": "--"}
    assert list_ratings(read_panel(load_frame(FORM, **marks))) == EXPECTED_FORM_RATINGS


def test_grid_row_called_location_is_an_item():
    frame = load_frame("Timestamp,Rate [Location],Rate [Food]\nx,Meh,Yay\ny,Yay,Meh\n")
    assert read_panel(frame).items.tolist() == ["Food", "Location"]


def test_response_in_two_downloads_counts_once(write_file):
    earlier = write_file(FORM[: FORM.rindex("2023")], "earlier.csv")
    assert list_ratings(read_panel([earlier, write_file(FORM)])) == EXPECTED_FORM_RATINGS


def test_numbered_raters_of_two_forms_are_distinct(write_file):
    other = write_file(FORM.replace("2023", "2024"), "other.csv")
    assert len(read_panel([other, write_file(FORM)]).raters) == 4


@pytest.mark.parametrize(
    ("name", "values"),
    [("Username", ["Ann@example.org", "bo@example.org"]), ("Your name", ["Ann Lee", "Bo Li"])],
)
def test_identities_become_stable_pseudonyms(name, values):
    panel = read_panel(load_frame(FORM, **{name: values}))
    assert set(panel.raters) == {make_pseudonym(value.upper()) for value in values}
    assert not any(value in str(panel.notes) for value in values)


def test_rater_option_shows_names():
    panel = read_panel(load_frame(FORM, Name=["Ann", "Bo"]), rater="Name")
    assert panel.raters.tolist() == ["Ann", "Bo"]


def test_form_with_item_column_hides_emails():
    text = "Timestamp,Email Address,Sample,Sweet\nx,a@example.org,ale,1\ny,a@example.org,rum,4\n"
    rater = make_pseudonym("a@example.org")
    expected = [("ale", rater, "Sweet", 1), ("rum", rater, "Sweet", 4)]
    assert list_ratings(read_panel(load_frame(text))) == expected


def test_form_without_grid_requires_item_columns():
    frame = load_frame("Timestamp," + TABLE.replace("\n", "\nx,", 2))
    with expect_input_error("Google Form", "item_columns='QUESTION'"):
        read_panel(frame)
    assert list_ratings(read_panel(frame, item_columns="liking")) == EXPECTED


@pytest.mark.parametrize(
    "header", ["Timestamp,item,rater", "Timestamp,id,rater", "Timestamp,sample,judge"]
)
def test_table_with_item_column_is_not_a_survey(write_file, header):
    panel = read_panel(write_file(f"{header},Q [a],Q [b]\nx,i,ann,1,4\ny,i,bo,2,5\n"))
    assert (panel.items.tolist(), panel.states) == (["i"], ["Q [a]", "Q [b]"])


@pytest.mark.parametrize("rater_name", ["judge", "participant", "id", ""])
def test_item_columns_finds_rater_column(write_file, rater_name):
    path = write_file(TABLE.replace("judge", rater_name))
    assert list_ratings(read_panel(path, item_columns="liking")) == EXPECTED


def test_item_columns_numbers_raters():
    panel = read_panel(pd.DataFrame({7: [1, 5], 8: [4, None]}), item_columns="liking")
    expected = [("7", "1", "liking", 1), ("7", "2", "liking", 5), ("8", "1", "liking", 4)]
    assert list_ratings(panel) == expected


def test_item_columns_excludes_other_columns_in_one_note():
    frame = load_frame(TABLE, ip="192.0.2.7", Age=[3, 4], town=["Bern", "Chur"], years=[34, 51])
    panel = read_panel(frame, item_columns="liking")
    assert list_ratings(panel) == EXPECTED
    assert any("ip (personal data); Age (about the rater); town, years" in n for n in panel.notes)


def test_item_columns_keeps_word_answers():
    text = (
        "rater,a,b,c,mood\nx,Agree,Agree,Strongly disagree,calm\ny,Neutral,Neutral,Disagree,sad\n"
    )
    assert read_panel(load_frame(text), item_columns="q").items.tolist() == ["a", "b", "c"]


def test_item_columns_excludes_summaries():
    frame = pd.DataFrame(
        {"a": [1, 2, 5], "b": [4, 4, 2], "c": [2, 5, 3]}, ["x", "y", "z"], dtype=float
    )
    frame["Mean"] = frame.mean(axis=1)
    frame.loc["Average"] = frame.mean()
    panel = read_panel(frame, item_columns="liking")
    assert (panel.items.tolist(), panel.raters.tolist()) == (list("abc"), list("xyz"))


def test_suggested_sheet_is_read_beside_item_columns(write_file):
    sheet = write_file(make_suggested_sheet(["rum"], ["bo"], liking=[2]), "sheet.csv")
    panel = read_panel([write_file(TABLE), sheet], item_columns="liking")
    assert list_ratings(panel) == [*EXPECTED, ("rum", "bo", "liking", 2)]


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("item,rater,x\na,r,1\n", "Omit item_columns='liking'"),
        ("rater,a,a\nr,1,2\n", "two columns called 'a'"),
        ("rater,a,b\n", "no responses"),
        ("rater,email\nr,a@example.org\n", "left out email (personal data)"),
        ("rater,a,b\nr,1,2\ns,3,4x\nt,2,1\n", "row 3, column 'b'"),
    ],
)
def test_invalid_table_raises_input_error(write_file, text, fragment):
    with expect_input_error(fragment):
        read_panel(write_file(text), item_columns="liking")
