"""Start and stop worker processes on this machine.

Dask's nanny is not used: it can start a worker only once the scheduler is up, it runs the user's
script again in each worker, and it writes thread limits into the driver's environment.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from cluster import tuning
from cluster.errors import ClusterError
from cluster.pool import tail


class Processes:
    """A launcher whose units are single worker processes."""

    noun = "worker"
    threads = 1
    interval_s = 0.1
    advice = ""

    def __init__(self, folder: Path, memory: int, preload: Sequence[str]) -> None:
        self._folder, self._memory, self._preload = folder, memory, preload
        self._address: str | None = None
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def announce(self, address: str) -> None:
        """Tell the workers, those started and those to come, where the scheduler is."""
        self._address = address
        for process in self._processes.values():
            self._send_address(process)

    def start(self, name: str) -> None:
        try:
            self._spawn(name)
        except OSError as error:
            raise ClusterError(f"cannot start a worker in {self._folder}: {error}") from None

    def _spawn(self, name: str) -> None:
        folder = self._folder / name
        folder.mkdir(parents=True)
        arguments = [name, str(folder), str(self._memory), *self._preload]
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        with (folder / "log").open("wb") as log:
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-P", "-m", "cluster.worker", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | tuning.ENVIRONMENT | {"PYTHONPATH": path},
                start_new_session=True,
            )
        if self._address:
            self._send_address(self._processes[name])

    def states(self, absent: Collection[str]) -> dict[str, str]:
        for name, process in self._processes.items():
            if process.poll() is None and _resident_bytes(process) > self._memory:
                process.kill()
                process.wait()
                with suppress(OSError), (self._folder / name / "log").open("a") as log:
                    print(f"killed: over its memory limit of {self._memory / 1e6:.0f} MB", file=log)
        return {name: "starting" for name, p in self._processes.items() if p.returncode is None}

    def stop(self, names: Collection[str]) -> None:
        stopped = {name: self._processes.pop(name) for name in names if name in self._processes}
        for process in stopped.values():
            process.kill()
        for name, process in stopped.items():
            process.communicate()
            shutil.rmtree(self._folder / name, ignore_errors=True)

    def log(self, name: str) -> str:
        return tail([self._folder / name / "log"])

    def label(self, name: str) -> str:
        return f"worker process {self._processes[name].pid}"

    def _send_address(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        with suppress(BrokenPipeError):
            process.stdin.write(f"{self._address}\n".encode())


def _resident_bytes(process: subprocess.Popen[bytes]) -> int:
    try:
        return psutil.Process(process.pid).memory_info().rss
    except psutil.Error:
        return 0
