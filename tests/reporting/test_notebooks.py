"""Test the committed notebooks, their student copies, and their execution with papermill."""

import ast
import importlib
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest

import subjlab
from subjlab.reporting import html_report, notebook_files, parameters
from subjlab.reporting.execution import get_default_parameters
from subjlab.reporting.exercises import check_answer, hash_answer

ROOT = Path(__file__).parent.parent.parent
NOTEBOOKS = notebook_files.load_notebooks()
LESSON_NAMES = [name for name in NOTEBOOKS if "findings" not in name]


def get_code_cells(notebook):
    return [cell for cell in notebook.cells if notebook_files.is_code_cell(cell)]


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_is_executed_in_order_and_has_one_parameters_cell(name):
    cells = get_code_cells(NOTEBOOKS[name])
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert sum("parameters" in notebook_files.get_cell_tags(cell) for cell in cells) == 1
    assert not any("NBVAL" in cell.source or "nbval" in str(cell.metadata) for cell in cells)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_markdown_length_exceeds_code_length(name):
    lengths = {"code": 0, "markdown": 0}
    for cell in NOTEBOOKS[name].cells:
        lengths[cell.cell_type] += len(cell.source)
    assert lengths["markdown"] > lengths["code"]


def find_private_references(source):
    """Return the subjlab modules and names that ``source`` uses outside the public interface.

    The public interface is ``subjlab``, its subpackages, and the names in their ``__all__``.
    """
    nodes = list(ast.walk(ast.parse(source)))
    # Map each local name to the dotted path that it imports.
    imported_paths, referenced_paths = {}, set()
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                imported_paths[alias.asname or alias.name] = prefix + alias.name
                referenced_paths.add(prefix + alias.name)
    for node in nodes:
        if isinstance(node, ast.Attribute):
            name, _, attributes = ast.unparse(node).partition(".")
            if name in imported_paths and all(map(str.isidentifier, attributes.split("."))):
                referenced_paths.add(f"{imported_paths[name]}.{attributes}")
    return {
        path
        for path in referenced_paths
        if path.startswith("subjlab.") and not is_public_path(path)
    }


def is_public_path(path):
    """Return whether ``subjlab[.subpackage][.name]`` resolves through an ``__all__``."""
    _, name, *attributes = path.split(".")
    package = subjlab
    if (ROOT / "subjlab" / name).is_dir():
        if not attributes:
            return True
        package, name = importlib.import_module(f"subjlab.{name}"), attributes[0]
    return name in getattr(package, "__all__", ()) and hasattr(package, name)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebook_uses_only_public_names(name):
    source = "\n".join(cell.source for cell in get_code_cells(NOTEBOOKS[name]))
    assert find_private_references(source) == set()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import subjlab; subjlab.load('lidc').xy", set()),
        ("from subjlab import reporting; reporting.Chapter.show_text", set()),
        ("import subjlab.active.urd", {"subjlab.active.urd"}),
        ("from subjlab import work", {"subjlab.work"}),
        ("from subjlab.core.panel import Panel", {"subjlab.core.panel.Panel"}),
        ("from subjlab import active as alias; alias.urd", {"subjlab.active.urd"}),
        ("import subjlab; subjlab.quality.raters", {"subjlab.quality.raters"}),
    ],
)
def test_find_private_references_checks_imports_and_attributes(source, expected):
    assert find_private_references(source) == expected


def test_parameter_specs_match_notebook_parameters():
    notebook_defaults = [get_default_parameters(notebook) for notebook in NOTEBOOKS.values()]
    assert set().union(*notebook_defaults) == set(parameters.PARAMETER_SPECS)
    for defaults in notebook_defaults:
        parameters.validate_parameters(defaults)


@pytest.mark.parametrize("name", LESSON_NAMES)
def test_solutions_pass_check_answer(name):
    checks = [
        cell for cell in get_code_cells(NOTEBOOKS[name]) if cell.source.startswith("check_answer(")
    ]
    assert len(checks) >= 3
    assert {cell.outputs[0].text for cell in checks} == {"Correct.\n"}


@pytest.mark.parametrize(
    ("answer", "expected_message"),
    [
        (0.801, "Correct"),
        ("0.80", "Correct"),
        (0.75, "Not yet"),
        (..., "Not answered"),
        ([0.8], "single number"),
    ],
)
def test_check_answer_prints_feedback(answer, expected_message, capsys):
    check_answer(answer, hash_answer(0.8))
    assert expected_message in capsys.readouterr().out


def test_copy_notebooks_omits_solutions_and_refuses_to_overwrite(tmp_path):
    paths = notebook_files.copy_notebooks(tmp_path, solutions=False)
    assert [path.name for path in paths] == list(NOTEBOOKS)
    first_notebook = nbformat.read(paths[0], 4)
    answers = [
        cell.source for cell in get_code_cells(first_notebook) if cell.source.startswith("answer_")
    ]
    assert answers == [f"answer_{number} = ..." for number in (1, 2, 3)]
    assert not any(cell.outputs for cell in get_code_cells(first_notebook))
    paths[0].unlink()
    paths[1].write_text("user content")
    with pytest.raises(subjlab.InputError, match="exists"):
        notebook_files.copy_notebooks(tmp_path)
    assert paths[1].read_text() == "user content"
    assert not paths[0].exists()


def test_figure_index_lists_every_figure():
    files = [f"figures/{path.name}" for path in (ROOT / "figures").iterdir()]
    index = html_report.render_figure_index(
        NOTEBOOKS.values(), dict(zip(files, files, strict=True))
    )
    assert index == (ROOT / "figures" / "README.md").read_text(encoding="utf-8")
    image_paths = {f"figures/{name}" for name in re.findall(r'<img src="(.+?)" alt=".+?"', index)}
    assert image_paths == {name for name in files if name.endswith(".png")}


def test_html_report_has_mathml_and_no_code():
    html = html_report.render_report("lidc", NOTEBOOKS, {}).partition("<script>")[0]
    assert "<mfrac>" in html
    assert not re.search(r"\$|\.ipynb|chapter\.show_text|Exercises", html)
    assert set(re.findall(r'href="#(.+?)"', html)) <= set(re.findall(r'id="(.+?)"', html))


def test_papermill_rejects_unknown_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="nearest is 'max_error'"):
        papermill.execute_notebook(
            notebook_files.NOTEBOOK_DIRECTORY / LESSON_NAMES[1],
            None,
            {"max_eror": 0.2},
            cwd=tmp_path,
            progress_bar=False,
        )
    assert not list(tmp_path.iterdir())


def test_sweep_combines_results_into_one_table(tmp_path):
    command = [sys.executable, ROOT / "examples" / "sweep.py", tmp_path, "3"]
    table = pd.read_csv(StringIO(subprocess.check_output(command, text=True)))
    assert table["dataset"].tolist() == ["lidc", "lidc", "clinic", "clinic"]
    assert table["model"].tolist() == ["svm", "discriminant"] * 2
    assert table["round 1"].nunique() == 4
    assert table["recommended"].nunique() == 2
