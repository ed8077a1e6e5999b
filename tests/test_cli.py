"""The command line: exit codes, imports, and the output of each command except ``report``."""

import errno
import io
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

import subjlab
from subjlab.cli import main
from subjlab.commands import COMMANDS
from subjlab.reporting.errors import NotebookError
from tests.conftest import SPECIAL_RATER_NAMES, SPECIAL_STATE_NAMES

MODEL_PATH = Path(__file__).parent / "data" / "model_v1.npz"


@pytest.fixture
def call_main(study_directory, monkeypatch, capsys):
    """A function that runs ``main`` beside the study and returns (exit code, stdout, stderr)."""
    monkeypatch.chdir(study_directory)

    def call_with_arguments(*arguments):
        return main(arguments), *capsys.readouterr()

    return call_with_arguments


@pytest.fixture
def call_failing_command(call_main, monkeypatch):
    """A function that runs a command which raises the given exception."""

    def call_with_error(error):
        def raise_error(args, parameters):
            raise error

        monkeypatch.setitem(COMMANDS, "assess", raise_error)
        return call_main("assess", "ratings.csv")

    return call_with_error


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("report -p max_eror 0.2", "no parameter 'max_eror'. The nearest is 'max_error'"),
        ("report -p max_error 2", "max_error must be a number in (0, 0.5]; got max_error=2"),
        ("report -p budget lots", "budget must be an integer"),
        ("report -p models svm,forest", "each one of svm, discriminant, tree"),
        ("report -p reading {[]:1}", "reading must be a dictionary"),
        ("report --dataset lidl", "one of lidc, clinic"),
        ("report missing.csv", "missing.csv does not exist"),
        ("report ratings.csv --features .", ". is a directory"),
        ("report ratings.csv --dataset lidc", "not both"),
        ("report --features features.csv", "require ratings files"),
        ("report ratings.csv --group ward", "ward"),
        ("report ratings.csv --out features.csv", "features.csv is a file"),
        ("report -p cap 3", "anonymous"),
        ("assess", "at least one ratings file"),
        ("suggest ratings.csv --batch 0", "--batch must be at least 1"),
        ("predict ratings.csv features.csv", "not a subjlab model"),
        ("notebooks ratings.csv", "ratings.csv is a file"),
    ],
)
def test_bad_input_exits_2_without_writing_files(
    call_main, study_directory, arguments, expected_message
):
    exit_code, stdout, stderr = call_main(*arguments.split())
    assert (exit_code, stdout) == (2, "")
    assert expected_message in stderr.splitlines()[-1]
    assert sorted(path.name for path in study_directory.iterdir()) == [
        "features.csv",
        "ratings.csv",
    ]


@pytest.mark.parametrize(
    ("error", "expected_exit_code"),
    [
        (subjlab.InputError("invalid column"), 2),
        (NotebookError("cell 4 failed"), 1),
        (OSError(errno.ENOSPC, "No space left on device"), 1),
    ],
)
def test_expected_error_prints_only_its_message(call_failing_command, error, expected_exit_code):
    assert call_failing_command(error) == (expected_exit_code, "", f"subjlab: {error}\n")


@pytest.mark.parametrize("error_type", [ValueError, RuntimeError, TypeError])
def test_unexpected_error_exits_1_with_traceback(call_failing_command, error_type):
    exit_code, stdout, stderr = call_failing_command(error_type("shape mismatch"))
    assert (exit_code, stdout) == (1, "")
    assert "Traceback" in stderr
    assert f"{error_type.__name__}: shape mismatch" in stderr
    assert not stderr.startswith("subjlab:")


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code"),
    [(["--help"], 0), (["report", "--help"], 0), (["assess", "missing.csv"], 2)],
)
def test_help_and_missing_file_import_no_third_party_library(arguments, expected_exit_code):
    program = """
import sys
initial_modules = set(sys.modules)
from subjlab.cli import main
try:
    sys.exit(main())
finally:
    packages = {name.partition(".")[0] for name in set(sys.modules) - initial_modules}
    print(sorted(packages - sys.stdlib_module_names), "numpy" in sys.modules)
"""
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == expected_exit_code
    assert result.stdout.splitlines()[-1] == "['subjlab'] False"


def test_assess_prints_panel_description_and_verdicts(call_main):
    exit_code, stdout, stderr = call_main("assess", "ratings.csv", "--features", "features.csv")
    assert exit_code == 0
    assert stderr.startswith("60 rated items and 20 unrated; 4 raters")
    assert "{sweet}: usable." in stdout
    assert "No better than chance (1 of 4): 田中." in stdout


def test_completed_sheet_is_valid_input_for_next_batch(call_main):
    def read_suggested_sheet(*arguments):
        _, stdout, _ = call_main("suggest", *arguments, "--features", "features.csv")
        return pd.read_csv(StringIO(stdout), dtype=str)

    sheet = read_suggested_sheet("ratings.csv", "--batch", "40")
    assert list(sheet) == ["item", "rater", "reason", *SPECIAL_STATE_NAMES]
    assert "'=1+1" in set(sheet["rater"])
    sheet.assign(**dict.fromkeys(SPECIAL_STATE_NAMES, 2)).to_csv("filled.csv", index=False)

    panel = subjlab.read_panel(["ratings.csv", "filled.csv"], "features.csv")
    assert (len(panel.item_indices), len(panel.items)) == (280, 80)
    assert set(panel.raters) == set(SPECIAL_RATER_NAMES)
    next_sheet = read_suggested_sheet("filled.csv", "ratings.csv")
    assert len(next_sheet) == 40
    assert next_sheet.merge(sheet, on=["item", "rater"]).empty


def test_out_of_range_score_in_sheet_does_not_change_scale(call_main, study_directory):
    (study_directory / "one.csv").write_text("item,rater,sweet\n1,a,1\n2,a,5\n")
    (study_directory / "low.csv").write_text("item,rater,reason,sweet\n1,b,new,2\n2,b,new,0\n")
    (study_directory / "high.csv").write_text("item,rater,reason,sweet\n1,b,new,44\n")
    exit_code, _, stderr = call_main("assess", "one.csv", "low.csv")
    assert exit_code == 2
    assert re.search(r"low.csv, \w+ 3, column 'sweet': the score '0' is outside", stderr)
    exit_code, _, _ = call_main("assess", "one.csv", "low.csv", "--present-above", "0")
    assert exit_code == 0
    exit_code, _, stderr = call_main("assess", "one.csv", "high.csv")
    assert exit_code == 2 and "the score '44' is outside" in stderr


def test_predict_abstains_on_unseen_category(call_main, study_directory):
    (study_directory / "new.csv").write_text("item,größe,7,site\nx,2,4,a\ny,2,4,A\n", "utf-8")
    _, stdout, stderr = call_main("predict", str(MODEL_PATH), "new.csv")
    answers = pd.read_csv(StringIO(stdout)).groupby("item")["answer"].agg(set)
    assert answers.to_dict() == {"x": {"present", "absent"}, "y": {"unsure"}}
    assert "never seen A in site" in stderr


def test_suggest_prints_only_header_when_all_pairs_are_rated(call_main):
    exit_code, stdout, stderr = call_main("suggest", "ratings.csv")
    assert (exit_code, len(stdout.splitlines())) == (0, 1)
    assert "Nothing is left to rate" in stderr


def test_aggregate_prints_one_label_per_item_and_question(call_main, study_directory):
    (study_directory / "two.csv").write_text(
        "item,rater,stars,pet\n1,a,5,cat\n1,b,5,cat\n2,a,1,dog\n2,b,2,dog\n2,c,3,cat\n"
    )
    exit_code, stdout, stderr = call_main("aggregate", "two.csv", "--present-above", "stars=4")
    labels = pd.read_csv(io.StringIO(stdout))
    assert exit_code == 0 and "a score above 4 counts" in stderr
    assert labels[["item", "question", "label"]].to_numpy().tolist() == [
        [1, "pet", "cat"],
        [1, "stars", "5"],
        [2, "pet", "dog"],
        [2, "stars", "2"],
    ]


@pytest.mark.parametrize("arguments", [["many"], ["3", "--present-above", "sweet=2"], ["other=2"]])
def test_invalid_present_above_is_bad_input(call_main, study_directory, arguments):
    exit_code, _, stderr = call_main("aggregate", "ratings.csv", "--present-above", *arguments)
    assert exit_code == 2 and "present" in stderr
