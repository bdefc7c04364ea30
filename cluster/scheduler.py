"""A scheduler on a thread of this process, with its HTTP port on loopback."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
from distributed import Scheduler, SchedulerPlugin, Security, SpecCluster
from tornado import web

from cluster import tuning
from cluster.errors import ClusterError
from cluster.pool import Load


@contextmanager
def quiet() -> Iterator[None]:
    """Silence Dask, which logs every lost worker as an error, unless its logging is configured."""
    names = () if dask.config.get("logging", None) else ("distributed", "tornado", "bokeh")
    handlers = {h: h.level for name in names for h in logging.getLogger(name).handlers}
    for handler in handlers:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in handlers.items():
            handler.setLevel(level)


@contextmanager
def serve(
    folder: Path, dashboard_port: int, security: Security | None = None, **address: Any
) -> Iterator[SpecCluster]:
    """Run a scheduler at `address`, which is Dask's `host` or `interface`, and `port`."""
    options = {
        "protocol": "tls" if security else "tcp",
        "security": security or Security(require_encryption=False),
        "dashboard": False,
        "dashboard_address": f"127.0.0.1:{dashboard_port}",
        **address,
    }
    try:
        with dask.config.set({**tuning.SCHEDULER, "temporary-directory": str(folder)}):
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": options}, security=options["security"]
            )
    except RuntimeError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        where = ", ".join(f"{key} {value}" for key, value in address.items())
        raise ClusterError(f"the scheduler cannot start at {where}: {cause}") from error
    with cluster:
        _offer_dashboard(cluster.scheduler)
        yield cluster


def dashboard_port(cluster: SpecCluster) -> int:
    """Return the loopback port of Dask's dashboard."""
    return cluster.scheduler.http_server.port


def _offer_dashboard(scheduler: Scheduler) -> None:
    """Load the dashboard at its first visit, as Bokeh would add a second to every start."""

    class FirstVisit(web.RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            scheduler.http_application.applications.remove(placeholder)
            # By default any web page that the user has open could read the dashboard.
            origins = [
                f"{host}:{scheduler.http_server.port}" for host in ("localhost", "127.0.0.1")
            ]
            key = "distributed.scheduler.dashboard.bokeh-application.allow_websocket_origin"
            with dask.config.set({key: origins}):
                connect(scheduler.http_application, scheduler.http_server, scheduler)
            self.redirect("/status")

    placeholder = web.Application([(r"/(?:status)?", FirstVisit)])
    scheduler.http_application.add_application(placeholder)


class SchedulerGauge(SchedulerPlugin):
    """Show a pool the load on the scheduler."""

    def __init__(self, cluster: SpecCluster) -> None:
        self._cluster = cluster
        self._seen: set[str] = set()
        cluster.scheduler.add_plugin(self, name="observer-sweep-pool")

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self._seen.add(str(scheduler.workers[worker].name))

    def load(self) -> Load:
        return self._cluster.sync(self._load)

    def retire(self, workers: Collection[str]) -> None:
        retire = self._cluster.scheduler.retire_workers
        self._cluster.sync(retire, names=list(workers), close_workers=True)

    async def _load(self) -> Load:
        scheduler: Scheduler = self._cluster.scheduler
        workers = scheduler.workers.values()
        tasks = len(scheduler.queued) + len(scheduler.unrunnable)
        tasks += sum(len(worker.processing) for worker in workers)
        seen, self._seen = frozenset(self._seen), set()
        return Load(tasks, {str(w.name): bool(w.processing) for w in workers}, seen)
