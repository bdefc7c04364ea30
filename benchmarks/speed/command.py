"""Run `sweep run` as a user does, and watch it from outside."""

import contextlib
import resource
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import tomli_w

SWEEP = [sys.executable, "-m", "sweep"]


@dataclass
class Run:
    """What one command took. Memory is each process's peak resident size."""

    out: Path
    wall: float = 0.0
    cpu: float = 0.0
    first_rows: float = 0.0
    driver_gb: float = 0.0
    worker_gb: float = 0.0

    @property
    def memory(self) -> str:
        """Return both peaks in words."""
        return f"worker {self.worker_gb:.2f} GB, driver {self.driver_gb:.2f} GB"


def run(study: dict[str, Any], folder: Path, workers: int = 2, out: Path | None = None) -> Run:
    """Run a study, by default into a new results folder."""
    seen, file = Run(out or folder / uuid.uuid4().hex), folder / "study.toml"
    file.write_text(tomli_w.dumps(study))
    words = [*SWEEP, "run", str(file), "--out", str(seen.out), "--workers", str(workers)]
    cpu, start = _children_cpu(), time.monotonic()
    with (folder / "log").open("w") as log:
        process = psutil.Popen(words, stdout=log, stderr=log)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):
            seen.driver_gb = max(seen.driver_gb, _peak_gb(process.pid))
            seen.worker_gb = max([seen.worker_gb, *(_peak_gb(c.pid) for c in process.children())])
        if not seen.first_rows and any((seen.out / "scores").glob("part-*")):
            seen.first_rows = time.monotonic() - start
        time.sleep(0.05)
    seen.wall, seen.cpu = time.monotonic() - start, _children_cpu() - cpu
    if process.returncode:
        raise SystemExit((folder / "log").read_text())
    return seen


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _peak_gb(pid: int) -> float:
    """Read Linux's high-water mark, which misses no peak between two looks."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024e-9 for line in lines if line.startswith("VmHWM")), 0.0)
