"""Execute notebooks concurrently with papermill."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from copy import copy
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import Any

from jupyter_client.manager import AsyncKernelManager
from tqdm import tqdm
lazy import papermill
lazy from nbclient.exceptions import CellTimeoutError, DeadKernelError
lazy from nbformat import NotebookNode
lazy from nbformat.v4 import new_code_cell

from subjlab.reporting.errors import NotebookError
from subjlab.reporting.kernels import POLL_INTERVAL_SECONDS, KernelPool
from subjlab.reporting.notebook_files import get_cell_tags, is_code_cell
from subjlab.reporting.parameters import parse_assignments

# Stops a hung cell, while leaving time for the full-size experiments.
CELL_TIMEOUT_SECONDS = 4 * 3600
# The slowest notebooks start first, so that the kernels finish together.
SLOWEST_PREFIXES = ("05", "04", "02", "03")
# These two limit the length of a NotebookError's message.
MAX_ERROR_SOURCE_LINES = 3
MAX_ERROR_VALUE_LENGTH = 500
# Runs before each notebook, so that none sees another's variables.
SETUP_SOURCE = "__import__('os').chdir({directory!r}); get_ipython().reset(new_session=False)"
# The tag of the cell that papermill injects.
INJECTED_CELL_TAG = "injected-parameters"


def get_default_parameters(notebook: NotebookNode) -> dict[str, Any]:
    """Return the values assigned in the notebook's cell with the tag ``parameters``."""
    cell = next(cell for cell in notebook.cells if "parameters" in get_cell_tags(cell))
    return parse_assignments(cell.source)


def run_notebooks(
    notebooks: Mapping[str, NotebookNode],
    parameters: Mapping[str, Any],
    working_directory: Path,
    kernels: KernelPool,
) -> dict[str, NotebookNode]:
    """Execute the notebooks in ``working_directory``, and return them sorted by file name."""
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    cell_count = sum(sum(map(is_code_cell, notebook.cells)) for notebook in notebooks.values())
    ranks = {prefix: rank for rank, prefix in enumerate(SLOWEST_PREFIXES)}
    with tqdm(total=cell_count, unit="cell", leave=False, disable=None, smoothing=0) as bar:
        names = {
            kernels.submit_call(
                partial(run_notebook, name, notebooks[name], parameters, working_directory, bar)
            ): name
            for name in sorted(notebooks, key=lambda name: ranks.get(name[:2], len(ranks)))
        }
        executed = {}
        for future in iterate_completed_futures(names):
            executed[names[future]] = future.result()
            bar.write(f"[{len(executed)}/{len(names)}] {names[future]}", sys.stderr)
    return dict(sorted(executed.items()))


def iterate_completed_futures[Result](
    futures: Iterable[Future[Result]],
) -> Iterator[Future[Result]]:
    """Yield ``futures`` as they complete.

    This polls, because ``as_completed`` keeps blocking when another thread receives a signal.
    """
    pending = set(futures)
    while pending:
        completed, pending = wait(pending, POLL_INTERVAL_SECONDS, FIRST_COMPLETED)
        yield from completed


def run_notebook(
    name: str,
    notebook: NotebookNode,
    parameters: Mapping[str, Any],
    working_directory: Path,
    progress_bar: tqdm,
    manager: AsyncKernelManager,
) -> NotebookNode:
    """Execute ``notebook`` with those of ``parameters`` that it declares, and return the result."""
    defaults = get_default_parameters(notebook)
    declared_parameters = {key: value for key, value in parameters.items() if key in defaults}
    setup_cell = new_code_cell(SETUP_SOURCE.format(directory=str(working_directory.absolute())))
    notebook = copy(notebook)
    notebook.cells = [setup_cell, *notebook.cells]

    def update_progress(cell: NotebookNode, **_: Any) -> None:
        # The bar's total includes neither added cell.
        if INJECTED_CELL_TAG not in get_cell_tags(cell) and cell.id != setup_cell.id:
            progress_bar.update()

    try:
        executed = papermill.execute_notebook(
            notebook,
            output_path=None,
            parameters=declared_parameters,
            km=manager,
            progress_bar=False,
            on_cell_executed=update_progress,
            request_save_on_cell_execute=False,
            execution_timeout=CELL_TIMEOUT_SECONDS,
        )
    except papermill.PapermillExecutionError as error:
        source = "\n".join(error.source.splitlines()[:MAX_ERROR_SOURCE_LINES])
        raise NotebookError(
            f"{name} failed in code cell {error.exec_count - 1}:\n{indent(source, '    ')}\n"
            f"{error.ename}: {error.evalue[:MAX_ERROR_VALUE_LENGTH]}"
        ) from error
    except DeadKernelError as error:
        raise NotebookError(f"{name} failed: its kernel died, possibly out of memory.") from error
    except CellTimeoutError as error:
        raise NotebookError(
            f"{name} failed: a cell exceeded the timeout of {CELL_TIMEOUT_SECONDS} seconds."
        ) from error
    del executed.cells[0]
    for count, cell in enumerate(filter(is_code_cell, executed.cells), 1):
        for node in (cell, *cell.outputs):
            if "execution_count" in node:
                node.execution_count = count
    return executed
