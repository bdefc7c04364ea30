"""`run.json`: how the latest run is going, rewritten every second while it lives."""

import dataclasses
import json
import threading
import time
from pathlib import Path
from typing import Any

from sweep.engine.progress import Progress
from sweep.errors import InputError
from sweep.table.files import FORMAT, replacing

STATE = "run.json"
BEAT_S = 1.0
_SILENT_S = 15


class Heartbeat:
    """Writes the state from a thread of its own."""

    def __init__(self, folder: Path, progress: Progress) -> None:
        self._path, self._progress, self._started = folder / STATE, progress, time.time()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        self._write("running")
        self._thread.start()

    def _beat(self) -> None:
        while not self._stopped.wait(BEAT_S):
            self._write("running")

    def _write(self, status: str) -> None:
        state = {
            "format": FORMAT,
            "status": status,
            "started": self._started,
            "updated": time.time(),
        }
        state |= dataclasses.asdict(self._progress) | {"seconds_left": self._progress.seconds_left}
        try:
            with replacing(self._path) as file:
                file.write(json.dumps(state).encode())
        except InputError:
            pass  # A full disk is reported when rows cannot be saved.

    def stop(self, status: str) -> None:
        """Record how the run ended: finished, interrupted or failed."""
        self._stopped.set()
        self._thread.join()
        self._write(status)


def read_state(folder: Path) -> dict[str, Any] | None:
    """Return the latest run's state, with `alive`; None if no run has begun."""
    try:
        state = json.loads((folder / STATE).read_bytes())
    except FileNotFoundError:
        return None
    alive = state["status"] == "running" and time.time() - state["updated"] < _SILENT_S
    return state | {"alive": alive}
