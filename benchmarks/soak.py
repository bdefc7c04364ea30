"""Kill workers and the driver at random moments, and check that no row is lost or doubled.

    python benchmarks/soak.py [--kills 50] [--seed 1]

The seed fixes each victim and each pause. Two pauses in three begin when a file of rows appears,
and the others at once, so that kills also fall in start-up and in generating images. A run that
finishes is compared with a clean one, and the next starts in an empty folder.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

import sweep

STUDY = """
[images]
generate = "power_law"
count = 400
shape = [8, 32, 32]
mean = 2000
sd = 60
pixel_mm = 0.2
slice_mm = 1

[signal]
shape = "gaussian"
fwhm_mm = 1
fwhm_slices = 3
amplitude = 70

[vision]
method = "lf_noise"

[observers.reader]
kind = "mscho"
slices = 5
channels = { kind = "laguerre_gauss", count = 5, width_px = 10 }

[grid]
seed = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]
acquisition.noise_level = [20, 50, 80]
display.contrast = [2, 50, 486]
viewing.slices_per_s = [10, 100, 1000]
"""
VICTIMS = ("worker", "worker", "driver, SIGKILL", "driver, SIGKILL", "driver, SIGTERM")
SCORES = 'SELECT * FROM scores ORDER BY point_id, "class", "index"'


def start(study: Path, out: Path) -> subprocess.Popen[str]:
    """Start a run on two local workers."""
    command = [sys.executable, "-m", "sweep", "run", study, "--out", out, "--workers", "2"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def saved(out: Path) -> pd.DataFrame:
    """Return the rows that a folder holds now."""
    return sweep.results(out) if (out / "plan.parquet").exists() else pd.DataFrame({"point_id": []})


def await_rows(driver: subprocess.Popen[str], out: Path) -> None:
    """Return when the run begins to save more rows, or ends."""
    known = set(out.glob("scores/*.parquet"))
    while driver.poll() is None and set(out.glob("scores/*.parquet")) <= known:
        time.sleep(0.005)


def finish(driver: subprocess.Popen[str], out: Path, clean: Path) -> None:
    """Wait for a run, and compare its rows, scores and files with those of the clean one."""
    errors = driver.communicate()[1]
    assert driver.returncode == 0, errors
    pd.testing.assert_frame_equal(sweep.results(out), sweep.results(clean), rtol=1e-6)
    scores = sweep.query(out, SCORES)
    pd.testing.assert_frame_equal(scores, sweep.query(clean, SCORES), rtol=1e-5, atol=1e-5)
    assert pd.read_parquet(out / "history").point_id.is_unique


def strike(driver: subprocess.Popen[str], victim: str, pick: float, out: Path) -> bool:
    """Kill the victim, and return False if there was none. Saved rows must stay."""
    before = set(saved(out).point_id)
    if driver.poll() is not None:
        return False
    workers = psutil.Process(driver.pid).children()
    if victim == "worker":
        with suppress(psutil.NoSuchProcess, IndexError):
            workers[int(pick * len(workers))].kill()
            return True
        return False
    driver.send_signal(signal.SIGKILL if "SIGKILL" in victim else signal.SIGTERM)
    errors = driver.communicate(timeout=120)[1]
    assert "Traceback" not in errors, errors
    left = psutil.wait_procs(workers, timeout=60)[1]
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in left), left
    after = saved(out).point_id
    assert after.is_unique
    assert before <= set(after)
    return True


def main() -> None:
    """Run the soak, and print what it did."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    draws, kills, finished, midway = random.Random(options.seed), Counter[str](), 0, 0
    with tempfile.TemporaryDirectory() as name:
        study, clean = Path(name, "study.toml"), Path(name, "clean")
        study.write_text(STUDY)
        began = time.monotonic()
        finish(start(study, clean), clean, clean)
        length = time.monotonic() - began
        driver = start(study, out := Path(name, "0"))
        while kills.total() < options.kills:
            victim, pause, pick = (
                draws.choice(VICTIMS),
                draws.uniform(0, length / 2),
                draws.random(),
            )
            if draws.random() < 2 / 3:
                await_rows(driver, out)
                pause /= 20
            with suppress(subprocess.TimeoutExpired):
                driver.wait(pause)
            if driver.returncode is not None:
                finish(driver, out, clean)
                finished += 1
                driver = start(study, out := Path(name, str(finished)))
            elif strike(driver, victim, pick, out):
                kills[victim] += 1
                rows = len(saved(out))
                midway += 0 < rows < len(saved(clean))
                print(f"{kills.total()}: {victim}; {rows} rows saved", file=sys.stderr)
                driver = driver if victim == "worker" else start(study, out)
        finish(driver, out, clean)
        print(f"kills: {dict(kills)}; {midway} with the table partly written")
        print(f"{finished + 1} runs of {len(saved(clean))} rows equal the clean one")


if __name__ == "__main__":
    main()
