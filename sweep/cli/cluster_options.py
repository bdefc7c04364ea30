"""The options that choose where a command computes. Each defaults to None."""

from pathlib import Path
from typing import Annotated

import typer

Workers = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        help="Worker processes on this machine.  [default: one for each core]",
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Use a running Dask scheduler, by its address or its scheduler file.",
    ),
]
ClusterFile = Annotated[
    Path | None,
    typer.Option(
        "--cluster",
        metavar="FILE",
        help="Start the cluster that a TOML file describes: local, or on a batch queue.",
    ),
]
Cache = Annotated[
    str | None,
    typer.Option(
        "--cache",
        metavar="DIR",
        help="A folder or URL for generated images, which the workers must reach.  "
        "[default: cache in the results folder]",
    ),
]
