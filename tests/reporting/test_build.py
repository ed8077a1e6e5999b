"""``subjlab report`` on a user's files, and the output directory's state after failures."""

import errno
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from html import escape
from pathlib import Path

import nbformat
import pandas as pd
import psutil
import pytest

import subjlab
from subjlab.reporting import notebook_files
from subjlab.reporting.build import build_report
from subjlab.reporting.errors import NotebookError
from subjlab.reporting.output_directory import OutputDirectory, compute_checksum
from subjlab.reporting.reuse import compute_keys
from tests.conftest import (
    CLI_COMMAND,
    FAST_OPTIONS,
    SPECIAL_RATER_NAMES,
    SPECIAL_STATE_NAMES,
    run_cli,
)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def read_page(directory):
    return (directory / "report" / "report.html").read_text(encoding="utf-8")


def find_kernel_processes(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "ipykernel_launcher" in child.cmdline()]


@pytest.fixture
def copied_directory(built_directory, tmp_path):
    return shutil.copytree(built_directory, tmp_path / "copy")


@pytest.fixture
def install_minimal_notebook(tmp_path, monkeypatch):
    """A function that replaces the notebooks with one that reads the panel and runs ``source``."""

    def install_notebook(source):
        notebook = notebook_files.load_notebooks()["01_data_quality.ipynb"]
        setup_cells = [cell for cell in notebook.cells if notebook_files.is_code_cell(cell)][:3]
        notebook.cells = [notebook.cells[0], *setup_cells, nbformat.v4.new_code_cell(source)]
        nbformat.write(notebook, tmp_path / "01_minimal.ipynb")
        monkeypatch.setattr(notebook_files, "NOTEBOOK_DIRECTORY", tmp_path)

    return install_notebook


def test_page_contains_findings_and_provenance(built_directory):
    html = read_page(built_directory)
    headings = re.findall("<dt>(.+?)</dt>", html)
    assert headings == ["Questions", "Raters", "Re-check", "Model", "Rate next", "Model raters"]
    assert "Usable (2 of 2)" in html
    assert "No better than chance (1 of 4): 田中." in html
    assert compute_checksum(built_directory / "ratings.csv") in html
    assert "budget: <code>12</code>" in html
    assert "lidc" not in html
    assert "puzzle" not in html


def test_names_are_escaped_and_page_has_no_external_resources(built_directory):
    html = read_page(built_directory)
    assert html.count("<script") == 1
    assert "<msub>" not in html
    assert all(escape(name) in html for name in SPECIAL_RATER_NAMES + SPECIAL_STATE_NAMES)
    assert "default-src 'none'" in html
    assert not re.search(r'(src|href)="(?!data:|#)', html)
    for path in (built_directory / "report").rglob("*.csv"):
        assert not re.search(r'(^|,)"?(=|-@)', path.read_text(encoding="utf-8"), re.M), path


def test_files_contain_no_absolute_paths_and_referenced_files_exist(built_directory):
    files = read_files(built_directory / "report")
    for content in files.values():
        assert built_directory.name.encode() not in content
        assert b"site-packages" not in content
    for name in re.findall(r"<code>([\w/]+\.(?:csv|npz))</code>", read_page(built_directory)):
        assert Path(name) in files
    assert len(list((built_directory / "report" / "notebooks").iterdir())) == 5


def test_saved_model_predictions_match_python_api(built_directory):
    features = pd.read_csv(built_directory / "features.csv", dtype={"item": str})
    features[["c", "item", "b", "a"]].to_csv(built_directory / "new.csv", index=False)
    lines = run_cli(
        "predict", "report/model.npz", "new.csv", cwd=built_directory
    ).stdout.splitlines()
    panel = subjlab.read_panel(built_directory / "ratings.csv", built_directory / "features.csv")
    model = subjlab.PanelClassifier().fit(panel)
    rows = [line.split(",") for line in lines[1:]]
    assert lines[0] == "item,state,probability,answer,score,low,high"
    assert [row[0] for row in rows[::2]] == [*features["item"][:-1], "'-@x"]
    expected = model.predict_proba(features).to_numpy().ravel()
    assert [float(row[2]) for row in rows] == pytest.approx(expected, abs=1e-4)
    assert [row[3] for row in rows] == model.predict(features).to_numpy().ravel().tolist()


def test_rerun_preserves_user_files_and_removes_stale_outputs(copied_directory):
    report_directory = copied_directory / "report"
    scores = dict.fromkeys(SPECIAL_STATE_NAMES, 1)
    sheet = pd.read_csv(report_directory / "next_batch.csv", dtype=str).assign(**scores)
    sheet.to_csv(report_directory / "next_batch.csv", index=False)
    (report_directory / "figures" / "notes.txt").write_text("user file")
    (report_directory / "figures" / "01_states.csv").write_text("user edit")
    user_files = ["next_batch.csv", "figures/notes.txt", "figures/01_states.csv", "../ratings.csv"]
    expected_checksums = [compute_checksum(report_directory / name) for name in user_files]

    # The second run has no features, so the model and its figures become stale.
    new_ratings = sheet.assign(item=[f"{index:03}" for index in range(12)], rater="newcomer")
    new_ratings.to_csv(copied_directory / "more.csv", index=False)
    result = run_cli("report", "ratings.csv", "more.csv", *FAST_OPTIONS, cwd=copied_directory)

    assert result.returncode == 0, result.stderr
    assert [compute_checksum(report_directory / name) for name in user_files] == expected_checksums
    html = read_page(copied_directory)
    assert 'download="next_batch-2.csv"' in html
    assert 'download="01_states-2.csv"' in html
    assert 'id="chapter-02"' not in html
    assert set(pd.read_csv(report_directory / "next_batch-2.csv")["rater"]) == {"newcomer"}
    assert "needs at least a file of features" in html
    assert "Can its probabilities be believed" not in html
    assert not (report_directory / "model.npz").exists()
    assert not (report_directory / "figures" / "02_calibration.png").exists()


# SIGINT arrives while the kernels start, and SIGTERM after a delay.
@pytest.mark.parametrize(
    ("signal_number", "delay_seconds"), [(signal.SIGINT, 0), (signal.SIGTERM, 3)]
)
def test_signal_preserves_previous_report_and_terminates_kernels(
    copied_directory, signal_number, delay_seconds
):
    expected_files = read_files(copied_directory)
    # Restore the default SIGINT handler, because a shell's background job starts with it ignored.
    with subprocess.Popen(
        [*CLI_COMMAND, "report"],
        cwd=copied_directory,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while len(kernels := find_kernel_processes(process)) < 2:
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(delay_seconds)
        process.send_signal(signal_number)
        try:
            _, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert "Traceback" not in stderr
    assert not any(kernel.is_running() for kernel in kernels)
    assert read_files(copied_directory) == expected_files


def test_notebook_error_identifies_failed_cell(copied_directory, install_minimal_notebook):
    expected_files = read_files(copied_directory)
    install_minimal_notebook("chapter.save_table('states', panel.features)\n1 / 0")
    with pytest.raises(NotebookError, match=r"01_minimal.ipynb failed in code cell 4") as exc_info:
        build_report(copied_directory / "report", {})
    assert str(exc_info.value).splitlines()[2:] == [
        "    1 / 0",
        "ZeroDivisionError: division by zero",
    ]
    assert read_files(copied_directory) == expected_files


def test_full_disk_preserves_previous_report(
    copied_directory, install_minimal_notebook, monkeypatch
):
    expected_files = read_files(copied_directory)
    original_write_file = OutputDirectory.write_file
    install_minimal_notebook("chapter.save_table('states', panel.features)")

    def fail_on_page(self, name, content):
        if name == "report.html":
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_write_file(self, name, content)

    monkeypatch.setattr(OutputDirectory, "write_file", fail_on_page)
    with pytest.raises(OSError, match="No space"):
        build_report(copied_directory / "report", {})
    assert read_files(copied_directory) == expected_files


def test_long_temporary_path_works_and_a_killed_run_is_cleaned_up(
    tmp_path, install_minimal_notebook, monkeypatch
):
    install_minimal_notebook("chapter.save_table('states', panel.features)")
    (tmp_path / ("d" * 99)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("d" * 99)))
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        stale_path = tmp_path / "report" / ".subjlab" / f"staging-{process.pid}-draft"
    stale_path.mkdir(parents=True)
    assert build_report(tmp_path / "report", {}).is_file()
    assert not stale_path.exists()


def test_rerun_reuses_only_the_notebooks_that_nothing_changed(copied_directory):
    arguments = ["report", "ratings.csv", "--features", "features.csv", *FAST_OPTIONS]
    expected_page = read_page(copied_directory)
    assert "Running 0 notebooks" in run_cli(*arguments, cwd=copied_directory).stderr
    assert read_page(copied_directory) == expected_page
    result = run_cli(*arguments, "-p", "budget", "7", cwd=copied_directory)
    assert "Running 1 notebook; 4 are unchanged" in result.stderr
    assert len(pd.read_csv(copied_directory / "report" / "next_batch.csv")) == 7
    assert (copied_directory / "report" / "model.npz").is_file()


def test_keys_change_with_the_content_of_an_input(tmp_path):
    notebooks, path, keys = notebook_files.load_notebooks(), tmp_path / "ratings.csv", []
    for content in ("a", "b"):
        path.write_text(content)
        keys += compute_keys(notebooks, {}, [path]).values()
    assert len(set(keys)) == 2 * len(notebooks)
