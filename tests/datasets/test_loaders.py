"""The built-in data sets, and the olfaction download from a loopback server."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from subjlab import InputError, load
from subjlab.datasets import loaders

TRIAL_LINES = [
    "Compound Identifier|Replicate|Intensity|Dilution|subject #|VALENCE|BAKERY|AMMONIA/URINOUS",
    '7||low |"1/100,000 "|1|50|99|99',
    '7||high |"1/1,000 "|1|50|20|0',
    '7||high |"1/1,000 "|2|NaN|NaN|NaN',
    '7|replicate|high |"1/1,000 "|1|50|88|88',
    '9||high |"1/10"|1|50|0|35',
]
DESCRIPTOR_LINES = ["CID|SMILES|Log Kow ", "7|CC|1.5", "8|CO|2.5", "9|CN|3.5"]
FILE_CONTENTS = {
    "TrainSet.txt": "\r".join(TRIAL_LINES).replace("|", "\t").encode(),
    "descriptors.txt": "\n".join(DESCRIPTOR_LINES).replace("|", "\t").encode(),
}


@pytest.fixture
def cache_directory(monkeypatch, tmp_path):
    checksums = {
        name: hashlib.sha256(content).hexdigest() for name, content in FILE_CONTENTS.items()
    }
    monkeypatch.setattr(loaders, "OLFACTION_CHECKSUMS", checksums)
    monkeypatch.setenv("SUBJLAB_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


@pytest.fixture
def requested_files(cache_directory, monkeypatch):
    """Serve ``FILE_CONTENTS`` on loopback, and yield the list of requested file names."""
    file_names = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file_names.append(self.path[1:])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(FILE_CONTENTS[file_names[-1]])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr(loaders, "OLFACTION_URL", f"http://127.0.0.1:{server.server_port}/")
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield file_names
        server.shutdown()
        thread.join()


@pytest.fixture
def unreachable_url(cache_directory, monkeypatch):
    """Use a loopback port that is bound but not listening, so that connections are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}/"
        monkeypatch.setattr(loaders, "OLFACTION_URL", url)
        yield url


@pytest.mark.parametrize(
    ("name", "shape", "class_count"),
    [("letter", (20000, 16), 26), ("pendigits", (10992, 16), 10), ("usps", (9298, 256), 10)],
)
def test_labelled_datasets_have_published_shapes(name, shape, class_count):
    X, y = loaders.load_labelled_dataset(name)
    assert (X.shape, len(y), len(np.unique(y))) == (shape, shape[0], class_count)
    assert np.isfinite(X).all()


def test_labelled_dataset_loads_as_single_rater_panel_with_named_answers():
    panel = load("pendigits")
    assert (len(panel.raters), len(panel.states)) == (1, 10)
    X, y = loaders.load_labelled_dataset("pendigits")
    assert (panel.xy("label")[0].to_numpy() == X).all()
    assert (panel.xy("label")[1].to_numpy() == y).all()


def test_default_dataset_is_anonymous_lidc_grouped_by_patient():
    panel = load()
    assert panel.anonymous and panel.is_learnable
    assert "patient" not in panel.features
    assert len(np.unique(panel.groups)) < len(panel.items)


def test_clinic_has_shape_of_dai_study_and_simulation_note():
    panel = load("clinic")
    assert (*panel.features.shape, len(panel.raters), len(panel.states)) == (150, 71, 4, 13)
    assert "simulated" in repr(panel)


def test_unknown_name_raises_error_that_lists_valid_names():
    with pytest.raises(InputError, match="no data set 'lidk'.*lidc, clinic"):
        load("lidk")


def test_olfaction_keeps_high_concentration_and_reads_missing_scores_as_zero(requested_files):
    panel = load("olfaction")
    assert (panel.items.tolist(), panel.raters.tolist()) == ([7, 9], ["s01", "s02"])
    assert panel.states == ["ammonia", "bakery"]
    assert panel.scores.tolist() == [[0, 20], [0, 0], [35, 0]]
    assert panel.features.to_dict("list") == {"Log Kow": [1.5, 3.5], "log10 dilution": [-3, -1]}


def test_olfaction_is_cached_and_downloaded_again_if_corrupt(requested_files, cache_directory):
    load("olfaction")
    load("olfaction")
    assert requested_files == list(FILE_CONTENTS)
    (cache_directory / "TrainSet.txt").write_text("corrupt")
    assert len(load("olfaction").items) == 2
    assert requested_files == [*FILE_CONTENTS, "TrainSet.txt"]


def test_download_with_wrong_checksum_is_rejected_and_not_cached(requested_files, cache_directory):
    loaders.OLFACTION_CHECKSUMS["TrainSet.txt"] = "0" * 64
    with pytest.raises(InputError, match="failed its checksum"):
        load("olfaction")
    assert not list(cache_directory.iterdir())


def test_failed_download_names_cache_directory_and_manual_copy_is_used(
    unreachable_url, cache_directory
):
    with pytest.raises(InputError, match="Could not download") as error:
        load("olfaction")
    assert all(
        part in str(error.value) for part in (unreachable_url, str(cache_directory), *FILE_CONTENTS)
    )
    for name, content in FILE_CONTENTS.items():
        (cache_directory / name).write_bytes(content)
    assert len(load("olfaction").items) == 2
