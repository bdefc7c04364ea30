"""`sweep cluster check`: try a cluster file with one worker, before a study depends on it."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from sweep.cli.signals import interrupt_on_signals
from sweep.errors import InputError

app = typer.Typer()
group = typer.Typer(help="Work with cluster files.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(group, name="cluster")


@group.command()
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The cluster file.")],
    store: Annotated[
        list[str] | None,
        typer.Option(metavar="PATH", help="A store, or its URL, that the worker must read."),
    ] = None,
    script_only: Annotated[
        bool, typer.Option("--script-only", help="Show the job script and start nothing.")
    ] = False,
) -> None:
    """Show the job script, start one worker, and test its version and what it can read."""
    import cluster
    from cluster.description import Queue
    from cluster.scripts import sample_script
    from sweep.engine.trial import trial
    from sweep.engine.workers import PRELOAD
    from sweep.study.files import locate

    description = cluster.describe(file=file)
    try:
        stores = [locate(Path.cwd(), name) for name in store or ()]
    except ValueError as error:
        raise InputError(f"--store: {error}") from None
    print(f"{file}: {description}", file=sys.stderr)
    if isinstance(description, Queue):
        print(sample_script(description, PRELOAD), flush=True)
    if script_only:
        return
    interrupt_on_signals()
    with closing(trial(description, stores)) as findings:
        for finding in findings:
            print(f"ok: {finding}", flush=True)
    if not stores:
        print("Add --store PATH to test that it can read your images.", file=sys.stderr)
