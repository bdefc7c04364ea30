"""The two ways to name a running scheduler: its address, or the file that it wrote."""

import json
from pathlib import Path
from urllib.parse import urlsplit

from cluster.errors import ClusterError

SCHEMES = ("tcp", "tls", "ws", "wss")


def normalize(given: str, folder: Path) -> str:
    """Return an address with its scheme, or the absolute path of a scheduler file."""
    given = given.strip()
    if "://" not in given:
        file = folder / Path(given).expanduser()
        if file.is_file() or file.suffix == ".json" or "/" in given:
            return str(file.absolute())
        given = f"tcp://{given}"
    parts = urlsplit(given)
    if parts.scheme not in SCHEMES or not parts.hostname or not parts.port or parts.username:
        raise ValueError(
            "must be like tcp://host:8786 or tls://host:8786 (the scheduler's port, not its "
            "dashboard's), or the path of a scheduler file"
        )
    return parts.geturl().rstrip("/")


def resolve(address: str) -> str:
    """Return the address itself, or the one that a scheduler file holds."""
    if "://" in address:
        return address
    try:
        return str(json.loads(Path(address).read_bytes())["address"])
    except OSError as error:
        raise ClusterError(
            f"cannot read the scheduler file {address}: {error.strerror}; start the scheduler "
            "with `dask scheduler --scheduler-file FILE` first"
        ) from None
    except (ValueError, KeyError, TypeError):
        raise ClusterError(
            f"{address} is not a scheduler file, which is JSON with an 'address'; "
            "a TOML description goes to --cluster"
        ) from None
