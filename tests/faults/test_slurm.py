"""Studies on a real SLURM."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.cluster.servers import until
from tests.command import sweep as command
from tests.faults.runs import ROWS, SABOTEUR, assert_same_table, drive, driving, sabotage

pytestmark = pytest.mark.system
EXAMPLES = Path(__file__).parents[2] / "configs" / "clusters"


def test_cancelled_and_expired_jobs_are_replaced(slurm, study, out, notes, clean):
    python = f"""sh -c 'exec {sys.executable} "$@" --preload {SABOTEUR}' python"""
    file = slurm.file(walltime="1 min", python=python)
    with driving(study, out, "--cluster", file, **sabotage("hold", notes)) as driver:
        driver.wait_until_held(notes)
        (cancelled,) = slurm.jobs()
        slurm.run("scancel", cancelled)
        until(lambda: len(list(notes.glob("held-*"))) == 2)
        (expiring,) = slurm.jobs("RUNNING")
        until(lambda: set(slurm.jobs()) - {cancelled, expiring}, 150)
        (notes / "release").touch()
        driver.finish()
    assert not slurm.jobs("PENDING,RUNNING")
    until(lambda: not slurm.jobs())
    assert driver.stdout.endswith(f"{ROWS} computed, 0 reused, 0 failed\n")
    assert "ssh -N -L" in driver.stderr
    assert_same_table(out, clean)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_the_queued_jobs(number, slurm, study, out):
    with driving(study, out, "--cluster", slurm.file(jobs=3, directives=["--hold"])) as driver:
        until(lambda: "3 jobs in state PENDING (JobHeld" in driver.state().get("waiting", ""))
        assert "0, 3 jobs in state PENDING" in command("status", out).stdout
        for _ in range(2):
            driver.process.send_signal(number)
        driver.finish(130)
    assert not slurm.jobs()


def test_the_driver_runs_as_a_job(slurm, study, out, clean, tmp_path, monkeypatch):
    launcher = tmp_path / "bin" / "sweep"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m sweep "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{launcher.parent}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    slurm.run("sbatch", EXAMPLES / "driver.sbatch", study, "--out", out, "--cluster", slurm.file())
    until(lambda: not slurm.jobs(), 150)
    (log,) = tmp_path.glob("sweep-driver-*.log")
    assert log.read_text().endswith(f"{ROWS} computed, 0 reused, 0 failed\n")
    assert_same_table(out, clean)


def test_check_shows_the_script_and_tries_one_job(slurm, store):
    lines = command("cluster", "check", slurm.file(jobs=50), "--store", store).stdout.splitlines()
    assert "#SBATCH -t 01:00:00" in lines
    assert lines[-3].startswith("ok: a worker connected from tls://127.0.0.1:")
    assert lines[-2].startswith("ok: it has observer-sweep")
    assert lines[-1] == f"ok: it reads {store}"
    assert not slurm.jobs("PENDING,RUNNING")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"queue": "nowhere"}, "invalid partition specified: nowhere"),
        ({"python": "/no/python"}, "/no/python: No such file or directory"),
        ({"interface": "none0", "host": None}, "'none0' is not a valid network interface"),
    ],
)
def test_a_job_that_cannot_run_gives_the_cause(keys, message, slurm, study, out):
    assert message in drive(study, out, "--cluster", slurm.file(**keys), status=2).stderr
    assert not slurm.jobs("PENDING,RUNNING")


def test_a_machine_without_sbatch_says_so(study, out, tmp_path):
    done = drive(study, out, "--cluster", EXAMPLES / "slurm.toml", status=2, PATH=str(tmp_path))
    assert "`sbatch` is not on the PATH" in done.stderr
