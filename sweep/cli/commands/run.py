"""`sweep run`."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from sweep.cli.cluster_options import Cache, ClusterFile, Scheduler, Workers

app = typer.Typer()


@app.command()
def run(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A study file (TOML).")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")],
    workers: Workers = None,
    cluster_file: ClusterFile = None,
    scheduler: Scheduler = None,
    cache: Cache = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan, and compute and write nothing.")
    ] = False,
) -> None:
    """Compute the rows of a study that the results folder lacks."""
    import cluster
    from sweep.study import load

    loaded = load(study)
    where = cluster.describe(workers, scheduler, cluster_file)

    from sweep.cli import summary
    from sweep.cli.meter import meter
    from sweep.engine.preview import preview
    from sweep.engine.session import Session

    if dry_run:
        summary.print_preview(loaded, preview(loaded, out, where, cache), where)
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    session = Session(out, where, cache)
    try:
        with session, meter(session.progress):
            session.run(loaded)
    except KeyboardInterrupt:
        print("Interrupted. Finished rows are saved; run again for the rest.", file=sys.stderr)
        summary.print_counts(session.progress)
        raise typer.Exit(130) from None
    summary.print_results(loaded, out, session.progress)
    raise typer.Exit(1 if session.progress.failed else 0)
