"""Check that the benchmarks match the package, without the peer libraries or a full run."""

import ast
import importlib
import pkgutil
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARK_DIRECTORY = Path(__file__).parent.parent / "benchmarks"
BENCHMARK_NAMES = sorted(path.stem for path in BENCHMARK_DIRECTORY.glob("*.py"))
PEER_PACKAGES = ("cleanlab", "crowdkit", "graphlearning", "skactiveml")


@pytest.fixture
def import_benchmark(monkeypatch):
    """Yield a function that imports a benchmark by name while the peers are unimportable."""
    monkeypatch.syspath_prepend(BENCHMARK_DIRECTORY)
    for package in PEER_PACKAGES:
        monkeypatch.setitem(sys.modules, package, None)
    yield importlib.import_module
    for name in BENCHMARK_NAMES:
        sys.modules.pop(name, None)


def find_subjlab_references(source):
    """Return the dotted names that ``source`` imports from subjlab or reads from those imports."""
    nodes = list(ast.walk(ast.parse(source)))
    references, targets_by_alias = set(), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                references.add(alias.name)
                package = alias.name.partition(".")[0]
                targets_by_alias[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                target = f"{node.module}.{alias.name}"
                references.add(target)
                targets_by_alias[alias.asname or alias.name] = target
    for node in nodes:
        if isinstance(node, ast.Attribute):
            root, *attributes = ast.unparse(node).split(".")
            if root in targets_by_alias and all(map(str.isidentifier, attributes)):
                references.add(".".join([targets_by_alias[root], *attributes]))
    return {name for name in references if name.partition(".")[0] == "subjlab"}


def find_missing_references(source):
    """Return the sorted subjlab references in ``source`` that do not resolve."""
    missing_names = []
    for name in sorted(find_subjlab_references(source)):
        try:
            pkgutil.resolve_name(name)
        except AttributeError, ImportError:
            missing_names.append(name)
    return missing_names


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import subjlab\nsubjlab.assess(subjlab.load('lidc')).states", []),
        ("import numpy\nnumpy.missing", []),
        ("import subjlab\nsubjlab.missing()", ["subjlab.missing"]),
        ("import subjlab.missing", ["subjlab.missing"]),
        ("lazy from subjlab.core import missing", ["subjlab.core.missing"]),
        ("from subjlab.active import urd as alias\nalias.missing", ["subjlab.active.urd.missing"]),
        ("import subjlab.active.urd as alias\nalias.missing", ["subjlab.active.urd.missing"]),
        ("from subjlab import Panel\nPanel.missing", ["subjlab.Panel.missing"]),
    ],
)
def test_find_missing_references_reports_unresolved_names(source, expected):
    assert find_missing_references(source) == expected


@pytest.mark.parametrize("name", BENCHMARK_NAMES)
def test_benchmark_imports_without_peers_or_output(name, import_benchmark, capfd):
    assert Path(import_benchmark(name).__file__).parent == BENCHMARK_DIRECTORY
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", BENCHMARK_NAMES)
def test_benchmark_references_exist(name):
    source = (BENCHMARK_DIRECTORY / f"{name}.py").read_text(encoding="utf-8")
    assert find_missing_references(source) == []


def test_interface_program_references_exist(import_benchmark):
    interfaces = import_benchmark("interfaces")
    programs = [interfaces.NOTEBOOK_TEMPLATE.format(prefix="01")]
    for invocations in interfaces.FEATURES.values():
        if invocations.statement:
            programs.append(interfaces.PYTHON_TEMPLATE.format(statement=invocations.statement))
    for program in programs:
        assert find_subjlab_references(program)
        assert find_missing_references(program) == []


# The static check cannot see instance attributes or keyword arguments, so these tests run code.


def test_plans_replays_ratings_on_small_panel(import_benchmark, monkeypatch):
    plans = import_benchmark("plans")
    monkeypatch.setattr(plans, "ITEM_COUNT", 40)
    crowd = plans.simulate_complete_crowd(seed=0, class_count=2, has_features=True)
    curve = plans.replay_ratings(
        crowd, plans.select_with_plan, plans.compute_consensus_accuracy, 40, [40, 160], seed=0
    )
    assert len(curve) == 2
    assert 0.5 < curve[1] <= 1


def test_dai_reference_implementation_matches_subjlab(import_benchmark, tmp_path):
    interfaces = import_benchmark("interfaces")
    (tmp_path / "olfaction").mkdir()
    interfaces.write_panel(tmp_path / "olfaction", interfaces.PanelShape(100, 2, 2, 2, 25))
    # The reference implementation requires every item to be rated, as in olfaction.
    features_path = tmp_path / "olfaction" / "features.csv"
    features_path.write_text("\n".join(features_path.read_text().splitlines()[:81]))

    workloads = import_benchmark("speed_peers").build_dai_case(tmp_path)
    expected = workloads["scikit-learn loop"]()
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(workloads["subjlab"](), expected, atol=1e-4)
