"""Re-execute the notebooks and compare the committed outputs and figures. These tests are slow."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from matplotlib.image import imread

ROOT = Path(__file__).parent.parent.parent
NOTEBOOK_PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# Tables are saved to four decimals, and another processor may round the last one differently.
TOLERANCE = 2e-4


def run_nbval(directory, **environment):
    shutil.copy(ROOT / "notebooks" / "conftest.py", directory)
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "-q"]
    return subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.fixture(scope="module", params=NOTEBOOK_PATHS, ids=lambda path: path.stem)
def nbval_run(request, tmp_path_factory):
    """The notebook's number prefix, the completed nbval process, and its figure directory."""
    directory = tmp_path_factory.mktemp("nbval")
    shutil.copy(request.param, directory)
    return request.param.name[:2], run_nbval(directory), directory / "report" / "figures"


def test_nbval_reproduces_stored_outputs(nbval_run):
    _, result, _ = nbval_run
    assert result.returncode == 0, result.stdout


def test_committed_figures_match_generated_figures(nbval_run):
    prefix, _, figure_directory = nbval_run
    stored_paths = sorted((ROOT / "figures").glob(f"{prefix}_*"))
    assert [path.name for path in stored_paths] == sorted(
        path.name for path in figure_directory.iterdir()
    )
    for path in stored_paths:
        if path.suffix == ".png":
            assert path.with_suffix(".csv").exists()
            assert imread(path).shape == imread(figure_directory / path.name).shape
        else:
            tables = [pd.read_csv(path), pd.read_csv(figure_directory / path.name)]
            if "doubt" in tables[0]:
                # Rows whose "doubt" is equal to six decimals may be in either order.
                tables = [table.sort_values(list(table)[:3], ignore_index=True) for table in tables]
            pd.testing.assert_frame_equal(*tables, atol=TOLERANCE, rtol=0, obj=path.name)


def test_nbval_detects_changed_qostd_weight(tmp_path):
    notebook = nbformat.read(NOTEBOOK_PATHS[0], 4)
    last_index = next(
        index for index, cell in enumerate(notebook.cells) if "qostd(toy_panel)" in cell.source
    )
    notebook.cells = notebook.cells[: last_index + 1]
    nbformat.write(notebook, tmp_path / "truncated.ipynb")
    package_directory = shutil.copytree(ROOT / "subjlab", tmp_path / "subjlab")
    module_path = package_directory / "quality" / "dai_qostd.py"
    source = module_path.read_text(encoding="utf-8")
    assert "QOSTD_WEIGHTS = (0.5, 0.5)" in source
    source = source.replace("QOSTD_WEIGHTS = (0.5, 0.5)", "QOSTD_WEIGHTS = (0.51, 0.5)")
    module_path.write_text(source, encoding="utf-8")
    result = run_nbval(tmp_path, PYTHONPATH=str(tmp_path))
    assert "1 failed" in result.stdout
    assert "0.681" in result.stdout
