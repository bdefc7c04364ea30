"""However tasks are joined or divided, the table is the same."""

import pandas as pd
import pytest

import sweep
from sweep.engine import batches, bundles, tasks
from tests.studies import READER, noise, write_store


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """With no known signal, NPW estimates its template in a pass of its own."""
    path = tmp_path_factory.mktemp("store") / "s.zarr"
    store = write_store(path, (5, 4, 12, 12), absent=noise(40), present=noise(40, seed=1) + 10)
    return {
        "images": {"store": store},
        "observers": {"reader": READER, "trained": {"kind": "npw"}},
        "grid": {"acquisition.noise_level": [0, 10, 20]},
    }


@pytest.fixture(scope="module")
def plain(trained, client, tmp_path_factory):
    return sweep.run(trained, tmp_path_factory.mktemp("plain"), client=client)


def test_the_joined_tasks_of_a_long_study(trained, plain, client, tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(batches, "TASK_S", (1e-9, 2e-5))
    monkeypatch.setattr(bundles, "_TASKS_IN_A_RUN", 1e-3)
    monkeypatch.setattr(tasks, "fit", noting(tasks.fit, sizes))
    pd.testing.assert_frame_equal(sweep.run(trained, tmp_path, client=client), plain)
    ((rows, blocks),) = sizes
    assert rows == 6
    assert blocks > 4


def test_rows_that_fit_in_memory_only_one_at_a_time(trained, plain, client, tmp_path, monkeypatch):
    def cramped(job, *args, project=tasks.project):
        if len(job.readings) > 1:
            raise MemoryError
        return project(job, *args)

    monkeypatch.setattr(tasks, "project", cramped)
    pd.testing.assert_frame_equal(sweep.run(trained, tmp_path, client=client), plain)


def noting(fit, sizes):
    def noted(fits, *blocks):
        sizes.append((len(fits.rows), len(blocks)))
        return fit(fits, *blocks)

    return noted
