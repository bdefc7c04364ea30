"""The cluster behind an evaluator, started when there is first work for it."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

import cluster
from sweep.engine.progress import Progress
from sweep.errors import Cancelled

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
TASKS_PER_THREAD = 4
"""More are submitted only while fewer than this are in flight."""
_PRELOAD = ("sweep.engine.warm",)


class Workers:
    """A described cluster, which we start and stop, or the caller's client, which we leave."""

    def __init__(
        self, where: "cluster.Description | Client", scratch: Path, progress: Progress
    ) -> None:
        self.progress = progress
        self.cancelled = threading.Event()
        self._where, self._scratch = where, scratch
        self._client: Client | None = None
        self._stack = ExitStack()

    @property
    def client(self) -> "Client":
        """Return a client that has at least one worker."""
        if self._client is None:
            if isinstance(self._where, cluster.Description):
                self.progress.begin(f"Starting {self._where}")
                connection = cluster.connect(self._where, self._scratch, _PRELOAD)
                self._client = self._stack.enter_context(connection)
            else:
                self._client = self._where
            self.progress.dask_dashboard = self._client.dashboard_link
            while not self._client.nthreads():
                self._check()
                time.sleep(0.2)
            self.progress.workers = len(self._client.nthreads())
        return self._client

    def capacity(self, *, connect: bool = True) -> tuple[int, int | None]:
        """Return the threads to plan for, and the memory of the smallest.

        Without `connect`, what only a running cluster can tell is 1 and None.
        """
        if isinstance(self._where, cluster.Description):
            threads, memory = self._where.capacity()
            if threads or not connect:
                return threads or 1, memory
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        limits = [w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]]
        return max(1, sum(worker["nthreads"] for worker in workers)), min(limits, default=None)

    def wait(self, finished: "SimpleQueue[Future]") -> "Future":
        """Return the next future to finish, and meanwhile watch the cluster."""
        while True:
            self._check()
            try:
                return finished.get(timeout=0.2)
            except Empty:
                continue

    def _check(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        assert self._client is not None
        cluster.waiting_for(self._client)

    def map(
        self, stage: str, function: Callable[..., T], jobs: Sequence[tuple[Any, ...]]
    ) -> list[T]:
        """Return `function(*job)` for each job, in order."""
        if not jobs:
            return []
        client, limit = self.client, TASKS_PER_THREAD * self.capacity()[0]
        self.progress.begin(stage)
        name = f"{function.__name__}-{uuid.uuid4().hex}"
        finished: SimpleQueue[Future] = SimpleQueue()
        flying: dict[Future, int] = {}
        results: dict[int, T] = {}
        try:
            while len(results) < len(jobs):
                while len(flying) < limit and (at := len(results) + len(flying)) < len(jobs):
                    future = client.submit(function, *jobs[at], key=(name, at))
                    future.add_done_callback(finished.put)
                    flying[future] = at
                future = self.wait(finished)
                results[flying.pop(future)] = future.result()
                self.progress.fraction = len(results) / len(jobs)
        finally:
            for future in flying:
                future.release()
        return [results[at] for at in range(len(jobs))]

    def close(self) -> None:
        """Stop whatever was started."""
        self._stack.close()
        self._client = None
