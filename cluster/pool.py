"""Keep a cluster at its size: replace the units that end, and follow the load if it may vary.

A unit is a local process or a batch job. dask-jobqueue's own `scale` and `adapt` neither replace
a job that expires nor notice one that ends before its workers connect.
"""

import itertools
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cluster.description import Size
from cluster.errors import ClusterError

logger = logging.getLogger("cluster")

FALSE_STARTS = 3
"""After this many units in a row end without connecting, a cluster with no worker has failed."""
ABSENCE_S = 60
"""A unit that lives on this long after its last worker has left is replaced."""
RETRY_S = 30
"""The pause after a refusal or repeated false starts, while other workers carry on."""


class Launcher(Protocol):
    """One way to start workers. A unit's workers are named `NAME` or `NAME-INDEX`."""

    noun: str
    threads: int
    """In one unit."""
    interval_s: float
    advice: str
    """What to try when units end before they connect."""

    def start(self, name: str) -> None:
        """Start a unit."""

    def states(self, absent: Collection[str]) -> dict[str, str]:
        """Map each unit that has not ended to what it does. The `absent` ones have no worker."""

    def stop(self, names: Collection[str]) -> None:
        """End these units, if they have not ended, and forget them."""

    def log(self, name: str) -> str:
        """Return the end of a unit's log."""

    def label(self, name: str) -> str:
        """Name a unit as its user would look it up."""


@dataclass(frozen=True)
class Load:
    """The scheduler at one moment."""

    tasks: int
    """Those that run, or could run now."""
    workers: dict[str, bool]
    """Whether each worker, by name, has a task."""
    seen: frozenset[str]
    """The names of the workers that connected since the last look, however briefly."""


class Gauge(Protocol):
    """The pool's view of the scheduler."""

    def load(self) -> Load:
        """Look at the scheduler."""

    def retire(self, workers: Collection[str]) -> None:
        """Move what these workers hold to others, and close them."""


@dataclass
class _Unit:
    connected_at: float | None = None
    """When it last had a worker."""
    busy_at: float = 0


def tail(files: Iterable[Path], lines: int = 15) -> str:
    """Return the last lines of some logs, indented to sit under a message."""
    found: list[str] = []
    for file in files:
        with suppress(OSError), file.open("rb") as stream:
            stream.seek(max(0, file.stat().st_size - 2**14))
            found += stream.read().decode(errors="replace").splitlines()
    return "\n".join(f"    {line}" for line in found[-lines:])


class Pool:
    """Units of one launcher, kept by a thread between `watch` and `close`."""

    def __init__(self, launcher: Launcher, size: Size, idle_s: float) -> None:
        self._launcher, self._size, self._idle_s = launcher, size, idle_s
        self._units: dict[str, _Unit] = {}
        self._names = (f"sweep{number}" for number in itertools.count())
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._begun = threading.Event()
        self._ever_connected = False
        self._false_starts = 0
        self._retry_at = 0.0
        self._refusal = ""
        self._failure = ""
        self._waiting = f"{launcher.noun}s to start"

    def fill(self) -> None:
        """Start the smallest allowed number of units, and at least one."""
        self._grow(max(1, self._size.min))

    def watch(self, gauge: Gauge) -> None:
        """Keep the size from now on. Raise if not even one unit can be started."""
        self._thread = threading.Thread(target=self._keep, args=(gauge,), daemon=True)
        self._thread.start()
        self._begun.wait()
        self.waiting_for()

    def waiting_for(self) -> str:
        """Say what stands between the cluster and more workers; raise if none can come."""
        if self._failure:
            raise ClusterError(self._failure)
        return self._waiting

    def close(self) -> None:
        """End every unit."""
        self._closing.set()
        try:
            if self._thread:
                self._thread.join()
        finally:
            self._stop(list(self._units))

    def _keep(self, gauge: Gauge) -> None:
        while not self._closing.is_set():
            try:
                if self._begun.is_set():
                    self._step(gauge)
                else:
                    self._grow(1)
            except Exception as error:
                # A long-lived service must recover once the cause has gone, so keep trying.
                self._failure = str(error) or repr(error)
                self._retry_at = time.monotonic() + RETRY_S
            self._begun.set()
            self._closing.wait(self._launcher.interval_s)

    def _step(self, gauge: Gauge) -> None:
        load, now = gauge.load(), time.monotonic()
        workers: dict[str, list[str]] = {}
        for worker in load.workers:
            workers.setdefault(_unit_of(worker), []).append(worker)
        for name in self._units.keys() & {*workers, *map(_unit_of, load.seen)}:
            unit = self._units[name]
            if unit.connected_at is None:
                self._ever_connected, self._false_starts, unit.busy_at = True, 0, now
            unit.connected_at = now
            if any(load.workers[worker] for worker in workers.get(name, ())):
                unit.busy_at = now
        if workers or now >= self._retry_at:
            self._failure = ""
        absent = [name for name in self._units if name not in workers]
        states = self._launcher.states(absent)
        self._reap(absent, states, now, connected=bool(workers))

        wanted = math.ceil(load.tasks / self._launcher.threads)
        wanted = min(max(wanted, self._size.min), self._size.max)
        idle = [name for name in workers if name in self._units]
        idle = [name for name in idle if now - self._units[name].busy_at > self._idle_s]
        if surplus := idle[: max(0, len(self._units) - wanted)]:
            gauge.retire([worker for name in surplus for worker in workers[name]])
            self._stop(surplus)
        if now >= self._retry_at:
            self._grow(wanted)
        counts = Counter(states.get(n, "starting") for n in self._units if n not in workers)
        noun = self._launcher.noun
        waiting = ", ".join(f"{n} {noun}{'s' * (n > 1)} {s}" for s, n in counts.items())
        self._waiting = waiting or self._refusal

    def _reap(
        self, absent: list[str], states: dict[str, str], now: float, *, connected: bool
    ) -> None:
        for name in absent:
            last_seen = self._units[name].connected_at
            if name in states and (last_seen is None or now - last_seen < ABSENCE_S):
                continue
            label, log = self._launcher.label(name), self._launcher.log(name)
            self._stop([name])
            if last_seen is not None:
                logger.info("%s has ended", label)
                continue
            self._false_starts += 1
            patience = FALSE_STARTS if self._ever_connected else min(FALSE_STARTS, self._size.max)
            if self._false_starts >= patience:
                problem = f"{label} ended before it connected"
                problem += f"; its log ends:\n{log}" if log else ", and left no log."
                self._refused(f"{problem}\n{self._launcher.advice}".strip(), fatal=not connected)

    def _grow(self, count: int) -> None:
        while len(self._units) < count and not self._closing.is_set():
            name = next(self._names)
            # Noted first, so that an interrupt in mid-start cannot leave a unit behind.
            self._units[name] = _Unit()
            try:
                self._launcher.start(name)
            except ClusterError as error:
                del self._units[name]
                # Sites cap a user's jobs, and a busy controller refuses one now and then.
                self._refused(str(error), fatal=not (self._units or self._ever_connected))
                return
            self._refusal = ""

    def _refused(self, problem: str, *, fatal: bool) -> None:
        if fatal:
            raise ClusterError(problem)
        if not self._retry_at:
            logger.warning("going on with fewer %ss for now: %s", self._launcher.noun, problem)
        self._refusal, self._retry_at = problem, time.monotonic() + RETRY_S

    def _stop(self, names: Collection[str]) -> None:
        self._launcher.stop(names)
        for name in names:
            del self._units[name]


def _unit_of(worker: str) -> str:
    return worker.partition("-")[0]
