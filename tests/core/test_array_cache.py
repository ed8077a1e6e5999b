"""The cache of arrays that a report's kernels share."""

import time

import numpy as np

from subjlab.core.array_cache import CACHE_VARIABLE, call_with_cache, remove_unused_entries


def test_cache_serves_only_equal_arguments_and_survives_damage(tmp_path, monkeypatch):
    calls = []

    def compute_sums(values):
        calls.append(values)
        return values.cumsum(), values[::-1]

    def get_result(*values):
        return [part.tolist() for part in call_with_cache(compute_sums, np.array(values))]

    assert get_result(1, 2) == [[1, 3], [2, 1]]
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    assert get_result(1, 2) == get_result(1, 2) == [[1, 3], [2, 1]]
    assert len(calls) == 2
    (path,) = tmp_path.iterdir()
    assert get_result(1, 5) == [[1, 6], [5, 1]]
    path.write_bytes(b"PK damaged")
    assert get_result(1, 2) == [[1, 3], [2, 1]]
    remove_unused_entries(tmp_path, time.time() + 10)
    assert not list(tmp_path.iterdir())
