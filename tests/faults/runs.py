"""A small study, its clean table, and runs of it in which something goes wrong."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import zarr

import sweep
from sweep.table.state import read_state
from tests.cluster.servers import running, until
from tests.command import SWEEP

STUDY = """
[images]
{images}

[signal]
shape = "gaussian"
fwhm_mm = 3
amplitude = 8

[observers.reader]
kind = "cho"
channels = {{ kind = "laguerre_gauss", count = 3, width_px = 6 }}

[grid]
seed = [1, 2, 3]  # each is a batch of its own, so that rows arrive in three steps
acquisition.noise_level = [1, 2, 3]
"""
GENERATED = 'generate = "white"\ncount = 120\nshape = [16, 16]\nmean = 100\nsd = 10\npixel_mm = 1'
ROWS = 9
SABOTEUR = Path(__file__).with_name("saboteur.py")


def write_study(folder, store=None):
    """Write the study, on a store or else on generated images."""
    images = f'store = "{store}"' if store else GENERATED
    (folder / "study.toml").write_text(STUDY.format(images=images))
    return folder / "study.toml"


def write_store(path):
    group = zarr.open_group(path, mode="w", attributes={"pixel_mm": 1})
    pixels = np.random.default_rng(0).normal(100, 10, (120, 16, 16)).astype(np.float32)
    group.create_array("absent", data=pixels, chunks=(40, 16, 16))
    return path


def assert_same_table(folder, clean):
    """The rows and scores are those of a clean run, and the history's files hold each row once."""
    results = sweep.results(folder)
    # The path of a store is a column, and no part of a row's identity.
    where = [name for name in results if name.startswith("images_store")]
    pd.testing.assert_frame_equal(
        results.drop(columns=where), sweep.results(clean).drop(columns=where), rtol=1e-9
    )
    stored = pd.read_parquet(folder / "history")
    assert sorted(stored.point_id) == sorted(results.point_id)
    every_score = 'SELECT * FROM scores ORDER BY point_id, "class", "index"'
    scores, expected = (sweep.query(one, every_score) for one in (folder, clean))
    pd.testing.assert_frame_equal(scores, expected, rtol=1e-9)


def sabotage(fault, notes):
    """Return the variables that make workers suffer a fault of saboteur.py."""
    return {
        "DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(SABOTEUR)]),
        "FAULT": fault,
        "FAULT_NOTES": str(notes),
    }


class Driver:
    """A `sweep run` in progress."""

    def __init__(self, process, out):
        self.process, self.out = process, out

    def state(self):
        assert self.process.poll() is None, self.process.stderr.read()
        return read_state(self.out) or {}

    def wait_until_held(self, notes):
        """Return the process of a worker that the `hold` fault keeps, once some rows are saved."""
        until(lambda: self.state().get("computed") and any(notes.glob("held-*")))
        return psutil.Process(int(max(notes.glob("held-*")).name.removeprefix("held-")))

    def finish(self, status=0):
        self.stdout, self.stderr = self.process.communicate(timeout=180)
        assert self.process.returncode == status, self.stderr
        assert "Traceback" not in self.stderr, self.stderr
        return self


@contextmanager
def driving(study, out, *options, prefix=(), **environment):
    command = [*prefix, *SWEEP, "run", study, "--out", out, *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running(command, env=os.environ | environment, **pipes) as process:
        yield Driver(process, out)


def drive(study, out, *options, status=0, **environment):
    with driving(study, out, *options, **environment) as driver:
        return driver.finish(status)


def hiding(folder, size="1m"):
    """Return a command prefix under which `folder` is another, empty file system."""
    mount = f'mount -t tmpfs -o size={size} none "$0" && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mount, str(folder)]
