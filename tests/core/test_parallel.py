"""Local execution of jobs."""

import io
import sys

import pytest

from subjlab.core import parallel
from subjlab.core.parallel import run_jobs

pytestmark = pytest.mark.filterwarnings("error")


def test_run_jobs_preserves_order():
    assert run_jobs(pow, [(2, n) for n in range(4)], "powers") == [1, 2, 4, 8]
    assert run_jobs(pow, [], "powers") == []


@pytest.mark.parametrize("in_notebook", [True, False])
def test_progress_bar_uses_stdout_only_in_notebook(monkeypatch, in_notebook):
    from ipykernel.iostream import OutStream

    class NotebookStream(io.StringIO):
        __module__ = OutStream.__module__

    stdout = NotebookStream() if in_notebook else io.StringIO()
    monkeypatch.setattr(sys, "stdout", stdout)
    monkeypatch.setattr(parallel, "PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.delenv("SUBJLAB_QUIET", raising=False)
    run_jobs(pow, [(2, 3)], "powers")
    assert ("powers" in stdout.getvalue()) == in_notebook
