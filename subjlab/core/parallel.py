"""Run independent jobs through joblib, on this machine or a Dask cluster, with a progress bar."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

# Each thread holds its own working arrays, so the cap bounds peak memory.
MAX_THREAD_COUNT = 4
THREAD_COUNT = min(cpu_count(), MAX_THREAD_COUNT)
# Work that finishes sooner shows no progress bar.
PROGRESS_DELAY_SECONDS = 1


def run_jobs[Result](
    function: Callable[..., Result],
    jobs: Iterable[tuple[Any, ...]],
    description: str,
    *,
    threads: bool = False,
) -> list[Result]:
    """Return ``function(*job)`` for each job, in order. Results do not depend on the workers.

    ``joblib.parallel_config`` sets the workers. Without it the jobs run sequentially, or in a
    thread pool if ``threads`` is true, which suits work that is mostly compiled code.
    ``description`` labels the progress bar.
    """
    jobs = list(jobs)
    backend, configured_job_count = get_active_backend()
    # The "multiprocessing" backend returns all results at once.
    return_as = "generator" if backend.supports_return_generator else "list"
    if threads and configured_job_count is None:
        executor = Parallel(THREAD_COUNT, prefer="threads", return_as=return_as)
    else:
        executor = Parallel(return_as=return_as)
    with limit_blas_threads():
        results = executor(delayed(call_with_arguments)(function, job) for job in jobs)
        return list(show_progress(results, description, len(jobs)))


def call_with_arguments[Result](function: Callable[..., Result], job: tuple[Any, ...]) -> Result:
    """Return ``function(*job)``. The tuple is serialized with its task, so Dask can rerun it.

    joblib would scatter a bare array to one worker only, and lose it if that worker died.
    """
    return function(*job)


def map_in_threads[Result](
    function: Callable[[Any], Result], arguments: Iterable[Any]
) -> list[Result]:
    """Map ``function`` in a local thread pool, for tasks too short to send to other processes."""
    with limit_blas_threads(), ThreadPoolExecutor(THREAD_COUNT) as executor:
        return list(executor.map(function, arguments))


def call_in_threads[First, Second](
    first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """Call two independent functions at once, and return both results."""
    with limit_blas_threads(), ThreadPoolExecutor(1) as executor:
        future = executor.submit(second)
        return first(), future.result()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread: the matrices are small, and idle BLAS threads busy-wait."""
    with get_threadpool_controller().limit(limits=1, user_api="blas"):
        yield


@cache
def get_threadpool_controller() -> ThreadpoolController:
    """Return a cached controller, since creating one scans the loaded libraries."""
    return ThreadpoolController()


def show_progress[Result](
    iterable: Iterable[Result], description: str, total: int | None = None
) -> Iterable[Result]:
    """Wrap ``iterable`` in a progress bar, in a terminal or a notebook.

    ``SUBJLAB_QUIET=1`` hides the bar. The report sets it so that no bar is stored in a notebook.
    """
    # Check the stream, since a script or a test runner may import ipykernel without running it.
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel.")
    if os.environ.get("SUBJLAB_QUIET") or not (in_notebook or sys.stderr.isatty()):
        return iterable
    # JupyterLab renders standard error in red.
    stream = sys.stdout if in_notebook else sys.stderr
    return tqdm(
        iterable,
        desc=description,
        total=total,
        leave=False,
        file=stream,
        delay=PROGRESS_DELAY_SECONDS,
    )
