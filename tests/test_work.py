"""The same results serially, on local workers, and on a real Dask cluster on loopback."""

import os
import signal
import socket
import threading
import time

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config

import subjlab
from subjlab import InputError, work
from subjlab.core import parallel
from subjlab.experiments import dai_study
from tests.conftest import run_cli


@pytest.fixture(scope="module")
def address():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as cluster:
        yield cluster.scheduler_address


def run_experiment():
    panel = subjlab.load("clinic")
    pairs = dai_study.list_rater_state_pairs(panel)
    return dai_study.evaluate_in_sample(panel, pairs, ["svm", "tree"])[1]


@pytest.fixture(scope="module")
def serial_result():
    return run_experiment()


def test_local_workers_match_serial_results(serial_result):
    with parallel_config(n_jobs=2):
        pd.testing.assert_frame_equal(run_experiment(), serial_result)


def test_cluster_runs_jobs_remotely_and_matches_serial_results(address, serial_result):
    with work.cluster(address):
        assert os.getpid() not in parallel.run_jobs(os.getpid, [()] * 4, "processes")
        pd.testing.assert_frame_equal(run_experiment(), serial_result)


def test_cli_verdicts_match_with_scheduler(address):
    local, remote = (
        run_cli("assess", "--dataset", "clinic", *flags) for flags in ([], ["--scheduler", address])
    )
    assert "usable" in local.stdout
    assert remote.stdout == local.stdout


def test_results_are_unchanged_after_worker_is_killed(address, serial_result):
    killed_workers, finished = [], threading.Event()

    def kill_busy_worker(client, process_ids):
        while not (killed_workers or finished.is_set()):
            busy_workers = [worker for worker, tasks in client.processing().items() if tasks]
            killed_workers.extend(busy_workers[:1])
            time.sleep(0.005)
        os.kill(process_ids[killed_workers[0]], signal.SIGKILL)

    with Client(address, set_as_default=False) as client, work.cluster(address):
        kill_thread = threading.Thread(
            target=kill_busy_worker, args=(client, client.run(os.getpid))
        )
        kill_thread.start()
        try:
            result = run_experiment()
        finally:
            finished.set()
            kill_thread.join()
    assert killed_workers
    pd.testing.assert_frame_equal(result, serial_result)


def test_unreachable_scheduler_raises_input_error(monkeypatch):
    monkeypatch.setattr(work, "CONNECT_TIMEOUT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        unused_address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with (
            pytest.raises(InputError, match="Cannot connect to a Dask scheduler"),
            work.cluster(unused_address),
        ):
            pass


def test_malformed_address_raises_input_error(address):
    malformed_address = address.replace("tcp://", "unknown://")
    with pytest.raises(InputError, match="not a valid Dask"), work.cluster(malformed_address):
        pass
