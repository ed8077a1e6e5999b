"""A pool of Jupyter kernels that start early, serve several notebooks each, and are always killed.

Importing the libraries takes longer than running a small notebook, so a kernel does it only once.
"""

import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, Self

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

# Each kernel is a process with its own copy of the data.
KERNEL_COUNT = 2
# Bounds the delay in handling a signal and in killing a kernel.
POLL_INTERVAL_SECONDS = 0.1
# One thread for each kernel prevents concurrent notebooks from oversubscribing the processor.
KERNEL_ENVIRONMENT = {"SUBJLAB_QUIET": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
KERNEL_ARGUMENTS = [
    "--HistoryManager.enabled=False",
    "--IPKernelApp.exec_lines=import subjlab.reporting.chapter",
]
# A Unix socket's whole path is limited to about 100 bytes.
MAX_SOCKET_PARENT_BYTES = 70


class KernelPool:
    """A context manager whose kernels start in the background, with ``environment`` added."""

    def __init__(self, environment: Mapping[str, str] = frozendict()) -> None:
        self._environment = os.environ | KERNEL_ENVIRONMENT | dict(environment)
        self._directory = TemporaryDirectory(dir=select_socket_parent())
        self._managers = [
            create_kernel_manager(Path(self._directory.name, str(index)))
            for index in range(KERNEL_COUNT)
        ]
        self._executor = ThreadPoolExecutor(KERNEL_COUNT)
        self._futures: list[Future[Any]] = []
        self._idle: SimpleQueue[Future[AsyncKernelManager]] = SimpleQueue()

    def __enter__(self) -> Self:
        try:
            for manager in self._managers:
                self._futures.append(self._executor.submit(self._start_kernel, manager))
                self._idle.put(self._futures[-1])
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel the pending calls and kill the kernels. It may be called again."""
        self._executor.shutdown(wait=False, cancel_futures=True)
        # The kill is repeated, since a kernel may still be starting.
        while not all(future.done() for future in self._futures):
            for manager in self._managers:
                if process := getattr(manager.provisioner, "process", None):
                    process.kill()
            time.sleep(POLL_INTERVAL_SECONDS)
        self._executor.shutdown()
        for manager in self._managers:
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)(now=True)
        self._directory.cleanup()

    def submit_call[Result](
        self, function: Callable[[AsyncKernelManager], Result]
    ) -> Future[Result]:
        """Call ``function`` in a thread, with the manager of the next idle kernel."""
        self._futures.append(future := self._executor.submit(self._call_with_kernel, function))
        return future

    def _start_kernel(self, manager: AsyncKernelManager) -> AsyncKernelManager:
        run_sync(manager.start_kernel)(
            cwd=self._directory.name, env=self._environment, extra_arguments=KERNEL_ARGUMENTS
        )
        return manager

    def _call_with_kernel[Result](self, function: Callable[[AsyncKernelManager], Result]) -> Result:
        started = self._idle.get()
        try:
            return function(started.result())
        finally:
            self._idle.put(started)


def select_socket_parent() -> str | None:
    """Return None for the usual temporary directory, unless its path is too long for a socket."""
    is_too_long = os.name == "posix" and len(os.fsencode(gettempdir())) > MAX_SOCKET_PARENT_BYTES
    return "/tmp" if is_too_long else None


def create_kernel_manager(socket_path: Path) -> AsyncKernelManager:
    """Return a manager for the current interpreter that ignores the user's installed kernels.

    On POSIX it uses Unix sockets, so no TCP port is opened. The manager is asynchronous because
    the synchronous one does not detect a dead kernel.
    """
    transport_options = {"transport": "ipc", "ip": str(socket_path)} if os.name == "posix" else {}
    return AsyncKernelManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **transport_options
    )
