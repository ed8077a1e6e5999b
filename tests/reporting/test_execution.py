"""Signal handling while waiting for notebooks."""

import signal
import threading
from concurrent.futures import Future

import pytest

from subjlab.reporting.execution import iterate_completed_futures


def test_signal_on_another_thread_interrupts_iterate_completed_futures():
    future, test_finished = Future(), threading.Event()

    def raise_interrupt():
        signal.raise_signal(signal.SIGINT)
        # If the signal is missed, unblock the main thread so that the test fails without hanging.
        if not test_finished.wait(20):
            future.set_result(None)

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.3, raise_interrupt).start()
            list(iterate_completed_futures([future]))
    finally:
        test_finished.set()
        signal.signal(signal.SIGINT, previous_handler)
    assert not future.done()
