"""Runs on a scheduler that someone else started."""

import shutil
from pathlib import Path

import pytest

import observers
from tests.command import sweep as command
from tests.faults.runs import assert_same_table, drive, driving, hiding, sabotage

pytestmark = pytest.mark.system


def cluster_file(folder, server, wait="2 min"):
    file = folder / "c.toml"
    file.write_text(f'kind = "scheduler"\naddress = "{server.address}"\nwait = "{wait}"')
    return file


def test_a_lost_scheduler_stops_the_run_which_then_resumes(dask_server, study, out, notes, clean):
    server = dask_server()
    server.add_worker(**sabotage("hold", notes))
    with driving(study, out, "--scheduler", server.address) as driver:
        driver.wait_until_held(notes)
        server.process.kill()
        assert f"lost the scheduler at {server.address}" in driver.finish(2).stderr
    server = dask_server()
    server.add_worker()
    done = drive(study, out, "--scheduler", server.file)
    assert done.stdout.endswith("6 computed, 3 reused, 0 failed\n")
    assert_same_table(out, clean)


def test_a_run_with_no_worker_says_so_and_gives_up(dask_server, study, out, tmp_path):
    server = dask_server()
    done = drive(study, out, "--cluster", cluster_file(tmp_path, server, "5 s"), status=2)
    reason = f"none has joined the scheduler at {server.address}"
    assert f"Waiting for a worker: {reason}. Giving up in" in done.stderr
    assert f"error: no worker for 5 s: {reason}" in done.stderr


def test_a_read_that_keeps_failing_stops_the_run(dask_server, study, out, notes, clean):
    server = dask_server()
    server.add_worker(**sabotage("read", notes))
    done = drive(study, out, "--scheduler", server.address, status=2)
    assert "Input/output error" in done.stderr
    (notes / "release").touch()
    drive(study, out, "--scheduler", server.address)
    assert_same_table(out, clean)


def test_workers_need_the_store_but_not_the_results_folder(
    dask_server, study, store, out, clean, tmp_path, mounts
):
    out.mkdir()
    server = dask_server()
    blind = server.add_worker(prefix=hiding(store.parent))
    check = ("cluster", "check", cluster_file(tmp_path, server), "--store", store)
    assert f"cannot use {store}, although the driver could" in command(*check, status=2).stderr
    blind.kill()
    server.add_worker(prefix=hiding(out))
    drive(study, out, "--scheduler", server.address)
    assert_same_table(out, clean)


@pytest.mark.parametrize("installed", [True, False])
def test_a_worker_that_joins_with_other_code_is_refused(
    installed, dask_server, study, out, notes, tmp_path
):
    root, other = Path(observers.__file__).parents[1], tmp_path / "other"
    if installed:
        for package in ("sweep", "observers"):
            shutil.copytree(root / package, other / package)
        with (other / "observers" / "draws.py").open("a") as file:
            file.write("CHANGED = True\n")
    else:
        other.mkdir()
        (other / "sweep.py").write_text("raise ImportError('there is no sweep here')")
    server = dask_server()
    server.add_worker(**sabotage("hold", notes))
    with driving(study, out, "--scheduler", server.address) as driver:
        driver.wait_until_held(notes)
        server.add_worker(PYTHONPATH=other)
        message = driver.finish(2).stderr
    assert "this run uses observer-sweep" in message
    assert ("has observer-sweep" if installed else "there is no sweep here") in message
    assert "3 done, 0 failed, 6 pending" in command("status", out).stdout
