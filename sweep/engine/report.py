"""Dask's performance report of a run, as one HTML file that needs no network."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

from sweep.errors import InputError
from sweep.table.files import replacing

if TYPE_CHECKING:
    from distributed import Client


class PerformanceReport:
    """`distributed.performance_report` works only with Dask's default client; ours is not that."""

    def __init__(self, path: Path) -> None:
        if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--performance-report: {path} must be the name of an .html file")
        self._path = path
        self._client: Client | None = None

    def begin(self, client: "Client") -> None:
        """Start recording."""
        self._client, self._start = client, time.time()
        self._samples = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.monitor.count)
        client.get_task_stream(start=0, stop=0)

    def write(self, title: str) -> bool:
        """Write the report while the cluster is still up. Return False if none was used."""
        if not self._client:
            return False
        page = self._client.sync(
            self._client.scheduler.performance_report,
            start=self._start,
            last_count=self._samples,
            code=title,
            mode="inline",
        )
        with replacing(self._path) as file:
            file.write(page.encode())
        return True
