"""The options that say where a server listens."""

from pathlib import Path
from typing import Annotated

import typer

Host = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback, use --certfile.")
]
Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")]
Certfile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
]
Keyfile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Its private key, if that is kept apart.")
]
