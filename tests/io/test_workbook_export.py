"""Tests of the rating workbooks: their content, and their round trip through ``read_panel``."""

import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from subjlab import InputError, read_panel
from subjlab.io.workbook_export import build_file_names, write_rating_workbooks
from tests.conftest import SPECIAL_RATER_NAMES, SPECIAL_STATE_NAMES, run_cli
from tests.io.rating_study import (
    GENRES,
    ITEMS,
    RATINGS,
    TEXTS,
    build_content_panel,
    get_rater_scores,
    read_study,
)

ANSWERS = {
    "007": {"stars": 5, "length": 1.125, "tone": "high", "spam": "yes", "genre": "=2+2"},
    "=1+1": {"tags (1)": "owl", "tags (3)": "cat", "tags (6)": "eel;yak"},
    "'=x": {"tags (1)": "(none)", "spam": "no"},
}
EXPECTED_SCORES = {
    "007": {"stars": 5, "length": 1.125, "tone": 3, "spam": 1, "genre": 29},
    "=1+1": {"tags=owl": 1, "tags=cat": 1, "tags=eel": 1, "tags=yak": 1, "spam": 0},
    "'=x": {"spam": 0},
}


@pytest.fixture
def panel(tmp_path):
    return build_content_panel(tmp_path)


@pytest.fixture
def workbook_path(panel, tmp_path):
    batch = pd.DataFrame({"item": ITEMS, "rater": "01", "reason": "new item: the model is unsure"})
    (path,) = write_rating_workbooks(panel, batch, tmp_path / "sheets")
    return path


def read_rows(workbook):
    """Return the cells of the ratings sheet as ``{item: {header: cell}}``."""
    header, *rows = workbook["ratings"].iter_rows()
    names = [cell.value for cell in header]
    return {
        re.sub("^''", "'", row[0].value): dict(zip(names, row, strict=True))
        for row in rows
        if row[0].value
    }


def fill_workbook(path, answers):
    workbook = openpyxl.load_workbook(path)
    rows = read_rows(workbook)
    for item, values in answers.items():
        for header, value in values.items():
            rows[item][header].value = value
            if isinstance(value, str):
                rows[item][header].data_type = "s"
    workbook.save(path)


def get_validation(workbook, header):
    cell = read_rows(workbook)["007"][header]
    validations = workbook["ratings"].data_validations.dataValidation
    (validation,) = (entry for entry in validations if cell.coordinate in entry.sqref)
    return validation


def get_choices(workbook, header):
    validation = get_validation(workbook, header)
    assert validation.type == "list"
    sheet_name, cell_range = validation.formula1.split("!")
    return [cell.value for (cell,) in workbook[sheet_name.strip("'")][cell_range.replace("$", "")]]


def test_ids_and_texts_are_strings_and_never_formulas(workbook_path):
    rows = read_rows(openpyxl.load_workbook(workbook_path))
    assert sorted(rows) == sorted(ITEMS)
    for row in rows.values():
        assert row["rater"].value == "01"
        assert (row["item"].data_type, row["item"].number_format) == ("s", "@")
        assert all(cell.data_type != "f" for cell in row.values())
    assert [rows[item]["review (text)"].value.strip() for item in ITEMS[:3]] == TEXTS[:3]


def test_row_height_fits_its_text(workbook_path):
    workbook = openpyxl.load_workbook(workbook_path)
    two_line_row = read_rows(workbook)[ITEMS[1]]["item"].row
    assert workbook["ratings"].row_dimensions[two_line_row].height == 30


def test_images_and_long_texts_are_linked_copies(workbook_path, panel):
    rows = read_rows(openpyxl.load_workbook(workbook_path))

    def resolve_link(cell):
        return workbook_path.parent / cell.hyperlink.target.replace("\\", "/")

    for item, source in panel.images["photo"].items():
        assert resolve_link(rows[item]["photo (image)"]).read_bytes() == Path(source).read_bytes()
    assert resolve_link(rows[ITEMS[3]]["review (text)"]).read_text("utf-8-sig") == TEXTS[3]


def test_workbook_reveals_no_reason_rater_or_image_path(workbook_path):
    with zipfile.ZipFile(workbook_path) as archive:
        content = b"".join(map(archive.read, archive.namelist())).decode()
    assert not re.search(r"unsure|reason|malignant|>ann<|>bo<", content)


def test_order_is_shuffled_and_independent_of_plan_order(panel, tmp_path):
    orders = []
    for name, items in {"forward": ITEMS, "reverse": ITEMS[::-1]}.items():
        batch = pd.DataFrame({"item": items, "rater": "cy"})
        (path,) = write_rating_workbooks(panel, batch, tmp_path / name)
        orders.append(list(read_rows(openpyxl.load_workbook(path))))
    assert orders[0] == orders[1]
    assert orders[0] not in (ITEMS, ITEMS[::-1], list(panel.items))


def test_each_question_has_its_validation(workbook_path):
    workbook = openpyxl.load_workbook(workbook_path)
    assert get_choices(workbook, "genre") == GENRES
    assert get_choices(workbook, "stars") == [1, 2, 3, 4, 5]
    assert get_choices(workbook, "tone") == ["low", "medium", "high"]
    assert get_choices(workbook, "spam") == ["yes", "no"]
    assert get_choices(workbook, "tags (2)")[-2:] == ["yak", "(none)"]
    assert get_validation(workbook, "tags (5)").errorStyle is None
    assert get_validation(workbook, "tags (6)").errorStyle == "warning"
    length = get_validation(workbook, "length")
    assert (length.type, float(length.formula1), float(length.formula2)) == ("decimal", 0, 50)


def test_partly_filled_and_renamed_workbook_adds_only_its_answers(workbook_path, panel):
    fill_workbook(workbook_path, ANSWERS)
    returned = read_study(workbook_path.rename(workbook_path.with_name("ann.xlsx")))
    assert get_rater_scores(returned, "01") == EXPECTED_SCORES
    assert get_rater_scores(returned, "ann") == get_rater_scores(panel, "ann")
    assert returned.questions == panel.questions
    assert not returned.features.shape[1]


def test_blank_workbook_changes_nothing(workbook_path, panel):
    returned = read_study(workbook_path)
    assert (returned.rating_count, list(returned.raters)) == (panel.rating_count, ["ann", "bo"])


@pytest.mark.skipif(shutil.which("soffice") is None, reason="LibreOffice (soffice) is not on PATH")
@pytest.mark.parametrize(
    "target", ["xlsx", "xls", "ods", "csv:Text - txt - csv (StarCalc):44,34,76"]
)
def test_round_trip_through_libreoffice(workbook_path, tmp_path, tmp_path_factory, target):
    profile = tmp_path_factory.getbasetemp() / "libreoffice"

    def convert_file(path, target, directory):
        options = [f"-env:UserInstallation={profile.as_uri()}", "--headless"]
        command = ["soffice", *options, "--convert-to", target, "--outdir", directory, path]
        subprocess.run(command, check=True, capture_output=True, timeout=180)
        (converted_path,) = directory.iterdir()
        return converted_path

    opened_path = convert_file(workbook_path, "xlsx", tmp_path / "opened")
    assert get_choices(openpyxl.load_workbook(opened_path), "genre") == GENRES
    fill_workbook(opened_path, ANSWERS)
    saved_path = convert_file(opened_path, target, tmp_path / "saved")
    assert get_rater_scores(read_study(saved_path), "01") == EXPECTED_SCORES


@pytest.mark.parametrize(
    ("values", "expected_message"),
    [
        ({"stars": 9}, "column 'stars': '9' is not an answer"),
        ({"stars": 1, "item": "8"}, "no other file has the item '8'"),
        ({"stars": 1, "item": None}, "the item is blank"),
        ({"stars": 1, "rater": None}, "the rater of item '007' is blank"),
        ({"tags (1)": "(none)", "tags (2)": "cat"}, r"both \(none\) and a label"),
    ],
)
def test_invalid_cell_is_located(workbook_path, values, expected_message):
    fill_workbook(workbook_path, {"007": values})
    with pytest.raises(InputError, match=rf"01\.xlsx, sheet ratings, row \d+.*{expected_message}"):
        read_study(workbook_path)


def test_added_column_is_excluded_and_edited_header_is_rejected(workbook_path, panel):
    workbook = openpyxl.load_workbook(workbook_path)
    sheet = workbook["ratings"]
    layout_cell = sheet.cell(1, sheet.max_column)
    sheet.cell(1, layout_cell.column + 1, "my remarks")
    sheet.cell(2, layout_cell.column + 1, 3)
    workbook.save(workbook_path)
    returned = read_study(workbook_path)
    assert returned.questions == panel.questions
    assert any("left out my remarks" in note for note in returned.notes)

    sheet["E1"] = "style"
    workbook.save(workbook_path)
    with pytest.raises(InputError, match="must have one column 'genre'; got 0"):
        read_study(workbook_path)
    layout_cell.value = layout_cell.value[:-5]
    workbook.save(workbook_path)
    with pytest.raises(InputError, match="is malformed"):
        read_study(workbook_path)


def test_undeclared_questions_keep_their_types(tmp_path):
    ratings = pd.DataFrame(
        {
            "unit": ["007", "b", "c", "d"],
            "who": 3,
            "item": [True, False, True, False],
            "codes": ["1;3", "2", "3", "1;2"],
            "mass": [1200.5, 130.25, 4000.0, 77.0],
        }
    )
    options = {"item": "unit", "rater": "who"}
    panel = read_panel(ratings, **options)
    (path,) = write_rating_workbooks(panel, pd.DataFrame({"item": ["007"], "rater": 4}), tmp_path)
    fill_workbook(path, {"007": {"item_": 1, "codes (1)": "(none)", "mass": 900.5}})
    returned = read_panel([path, ratings], **options)
    assert returned.questions == panel.questions
    assert get_rater_scores(returned, "4") == {"007": {"item": 1, "mass": 900.5}}


def test_anonymous_panel_gets_one_workbook_without_raters(tmp_path):
    panel = read_study(anonymous=True)
    (path,) = write_rating_workbooks(panel, pd.DataFrame({"item": ITEMS, "rater": None}), tmp_path)
    assert path.name == "anonymous.xlsx"
    fill_workbook(path, ANSWERS)
    returned = read_study(path, anonymous=True)
    assert get_rater_scores(returned, "reading 3") == EXPECTED_SCORES


def test_file_names_are_safe_and_distinct():
    raters = ["ann", "Bo", "bo", "a/../b", "a b", "..", "CON", "x" * 300, "x" * 301, "田中", "-r"]
    names = build_file_names([*raters, "", "anonymous"])
    assert names[0] == "ann.xlsx"
    assert len({name.casefold() for name in names}) == len(names)
    assert all(re.fullmatch(r"\w[\w+-]{0,70}\.xlsx", name) for name in names)
    assert "CON.xlsx" not in names


def test_failure_writes_nothing_and_keeps_existing_files(panel, tmp_path):
    directory = tmp_path / "sheets"
    directory.mkdir()
    existing_path = directory / "dee.xlsx"
    existing_path.write_text("answers")
    batch = pd.DataFrame({"item": "007", "rater": ["cy", "dee"]})
    with pytest.raises(InputError, match="already has dee.xlsx"):
        write_rating_workbooks(panel, batch, directory)
    with pytest.raises(InputError, match="cannot be written"):
        write_rating_workbooks(panel, batch, existing_path)
    with pytest.raises(InputError, match="not in panel: z"):
        write_rating_workbooks(panel, batch.assign(item="z"), directory)
    Path(panel.images["photo"]["007"]).unlink()
    with pytest.raises(InputError, match=r"0\.png cannot be read"):
        write_rating_workbooks(panel, batch[:1], directory)
    assert list(directory.iterdir()) == [existing_path]
    assert existing_path.read_text() == "answers"


def test_workbook_loaded_with_pandas_is_recognized(workbook_path):
    fill_workbook(workbook_path, {"007": {"stars": 2}})
    returned = read_study(pd.read_excel(workbook_path, dtype="str", engine="openpyxl"))
    assert get_rater_scores(returned, "01") == {"007": {"stars": 2, "spam": 0}}
    assert len(returned.questions) == len(RATINGS.columns) - 2


def test_suggest_command_continues_from_returned_workbooks(study_directory):
    def run_suggest(directory, *returned_paths):
        options = ["--features", "features.csv", "--batch", 12, "--sheets", directory]
        result = run_cli("suggest", "ratings.csv", *returned_paths, *options, cwd=study_directory)
        assert result.returncode == 0, result.stderr
        paths = [study_directory / line for line in result.stdout.splitlines()]
        return {path: read_rows(openpyxl.load_workbook(path)) for path in paths}

    def list_pairs(workbooks):
        rows = [entry for sheet in workbooks.values() for entry in sheet.items()]
        return {(item, row["rater"].value) for item, row in rows}

    first = run_suggest("first")
    for path, rows in first.items():
        assert path.parent == study_directory / "first"
        assert len(list_pairs({path: rows})) == len(rows)
        fill_workbook(path, dict.fromkeys(rows, dict.fromkeys(SPECIAL_STATE_NAMES, 1)))
    first_pairs, second_pairs = list_pairs(first), list_pairs(run_suggest("second", *first))
    assert len(first_pairs) == len(second_pairs) == 12
    assert first_pairs.isdisjoint(second_pairs)
    assert {rater for _, rater in first_pairs} <= set(SPECIAL_RATER_NAMES)
