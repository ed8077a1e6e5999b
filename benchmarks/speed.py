"""Time subjlab and its peers, each in a new process so that peak memory is measured separately.

    python benchmarks/speed.py DATA_DIRECTORY [letter million embeddings crowd dai]

DATA_DIRECTORY contains olfaction (see panels.py). Each time is the minimum over repeated runs,
and each ratio is that time over subjlab's. The batch cases include logistic regression with margin
sampling, the fastest peer.
"""

import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from speed_peers import CASE_BUILDERS

# A workload is repeated until it reaches either limit.
TIME_BUDGET_SECONDS = 20
MAX_RUN_COUNT = 7
# The absolute difference below which a peer's result counts as equal to subjlab's.
RESULT_TOLERANCE = 1e-4
# Linux reports ru_maxrss in KB.
KB_PER_GB = 2**20


def measure_workload(
    case: str, name: str, data_directory: Path
) -> tuple[float, float, list[float] | None]:
    """Return the minimum time in seconds, the peak memory in GB, and the result if it is a list."""
    warnings.simplefilter("ignore")
    run_workload = CASE_BUILDERS[case](data_directory)[name]
    durations = []
    while sum(durations) < TIME_BUDGET_SECONDS and len(durations) < MAX_RUN_COUNT:
        start_time = time.perf_counter()
        result = run_workload()
        durations.append(time.perf_counter() - start_time)
    peak_memory_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / KB_PER_GB
    return min(durations), peak_memory_gb, result if isinstance(result, list) else None


def list_workload_names(case: str, data_directory: Path) -> list[str]:
    """Build ``case``, and return the names of its workloads."""
    return list(CASE_BUILDERS[case](data_directory))


def call_in_subprocess[Result](function: Callable[..., Result], *arguments) -> Result:
    """Return ``function(*arguments)``, computed in a newly spawned process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        return executor.submit(function, *arguments).result()


def benchmark_case(case: str, data_directory: Path) -> None:
    """Print each workload's time and memory, and how many of its results match subjlab's."""
    measurements = {
        name: call_in_subprocess(measure_workload, case, name, data_directory)
        for name in call_in_subprocess(list_workload_names, case, data_directory)
    }
    subjlab_seconds, _, expected = measurements["subjlab"]
    for name, (seconds, peak_memory_gb, result) in measurements.items():
        time_ratio = seconds / subjlab_seconds
        print(
            f"{case}, {name}: {seconds:.2f} s ({time_ratio:.2f}x), {peak_memory_gb:.2f} GB",
            flush=True,
        )
        if expected and name != "subjlab":
            is_equal = np.isclose(result, expected, atol=RESULT_TOLERANCE, equal_nan=True)
            print(f"  the same result for {is_equal.sum()} of {len(is_equal)}")


def main() -> None:
    """Run the cases named in ``sys.argv``, or all of them."""
    data_directory = Path(sys.argv[1])
    for case in sys.argv[2:] or CASE_BUILDERS:
        benchmark_case(case, data_directory)


if __name__ == "__main__":
    main()
