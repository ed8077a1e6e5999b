"""The docs' examples, the two environments, the wheel, and the exported names."""

import importlib
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from subjlab import cli
from subjlab.reporting import parameters
from tests.conftest import run_cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIREMENTS = {*PROJECT["dependencies"], *PROJECT["optional-dependencies"]["test"]}


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(extract_code_blocks(page, "python")), {})
    assert capsys.readouterr().out


def test_documented_commands_parse():
    lines = [
        line
        for page in PAGES
        for block in extract_code_blocks(page, "sh")
        for line in block.splitlines()
    ]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("subjlab ")]
    assert len(commands) > 5
    for tokens in commands:
        args = cli.build_parser().parse_args(tokens[1 : (tokens + [">"]).index(">")])
        for name, text in getattr(args, "parameter", []):
            parameters.parse_parameter(name, text)


def test_documentation_links_resolve_and_parameters_are_documented():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name in parameters.PARAMETER_SPECS if f"`{name}`" not in reference] == []


def test_conda_environment_matches_python_version_and_lock():
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    version = (ROOT / ".python-version").read_text().strip()
    assert PROJECT["requires-python"] == f">={version}"
    assert f"python={version}" in conda
    assert pip["pip"] == ["--requirement requirements.lock", "--editable ."]


def test_lock_satisfies_every_requirement():
    lock = (ROOT / "requirements.lock").read_text()
    pinned = dict(re.findall(r"^([\w.-]+)==([^\s;]+)", lock, re.M))
    for requirement in map(Requirement, REQUIREMENTS):
        assert pinned[requirement.name] in requirement.specifier


def test_wheel_builds_report_outside_checkout(study_directory, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path / "dist"]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    wheel, site = next((tmp_path / "dist").iterdir()), tmp_path / "site"
    install = ["install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    run_options = {"cwd": study_directory, "env": os.environ | {"PYTHONPATH": str(site)}}

    (site / "subjlab" / "notebooks" / "05_findings.ipynb").unlink()
    assert len(run_cli("notebooks", "class", **run_options).stdout.splitlines()) == 5
    result = run_cli("report", "ratings.csv", **run_options)
    assert result.returncode == 0, result.stderr
    assert "The raters agree (" in (study_directory / "report" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("subjlab/*/__init__.py")), ids=lambda p: p.parent.name
)
def test_reference_lists_every_exported_name(path):
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = getattr(importlib.import_module(f"subjlab.{path.parent.name}"), "__all__", [])
    assert [name for name in names if f"`{name}`" not in reference] == []
