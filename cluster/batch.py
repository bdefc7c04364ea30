"""What a run on a batch queue needs beside its jobs: a shared folder, a key and an address."""

import getpass
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Security

from cluster import keys
from cluster.description import Queue
from cluster.errors import ClusterError
from cluster.tuning import KEY_FILE


@contextmanager
def run_folder(queue: Queue) -> Iterator[tuple[Path, Security | None]]:
    """Yield a private folder for the jobs' logs, with a key that lasts as long as the run."""
    try:
        queue.shared_directory.mkdir(parents=True, exist_ok=True)
        prefix = time.strftime("%Y%m%d-%H%M%S-")
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=queue.shared_directory))
        if queue.tls:
            keys.write_key(folder)
    except OSError as error:
        raise ClusterError(
            f"shared_directory: cannot write in {queue.shared_directory}: {error.strerror}"
        ) from None
    try:
        yield folder, keys.security(folder) if queue.tls else None
    finally:
        with suppress(OSError):
            (folder / KEY_FILE).unlink(missing_ok=True)
            folder.rmdir()


def scheduler_address(queue: Queue) -> dict[str, Any]:
    """Choose the one address where the scheduler listens: by default, that of this host's name."""
    if queue.interface:
        return {"interface": queue.interface, "port": queue.port}
    host = queue.host or socket.gethostname()
    try:
        return {"host": socket.gethostbyname(host), "port": queue.port}
    except (OSError, UnicodeError):
        raise ClusterError(
            f"the name {host} has no address; set `interface` or `host` in the cluster file"
        ) from None


def tunnel(port: int) -> str:
    """Return the command that brings a loopback port of this host to the user's own computer."""
    return f"ssh -N -L {port}:127.0.0.1:{port} {getpass.getuser()}@{socket.gethostname()}"
