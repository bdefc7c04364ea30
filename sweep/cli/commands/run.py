"""`sweep run`."""

import contextlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from sweep.cli.cluster_options import Cache, ClusterFile, Scheduler, Workers
from sweep.cli.signals import interrupt_on_signals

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
    dashboard: Annotated[
        bool, typer.Option("--dashboard", help="Watch the results in a browser while they form.")
    ] = False,
    performance_report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write Dask's performance report, an HTML file."),
    ] = None,
) -> None:
    """Compute the rows of a study that the results folder lacks."""
    import cluster
    from sweep.study import load

    loaded = load(study)
    where = cluster.describe(workers, scheduler, cluster_file)

    from sweep.cli import summary
    from sweep.cli.meter import meter
    from sweep.engine.preview import preview
    from sweep.engine.report import PerformanceReport
    from sweep.engine.session import Session

    if dry_run:
        summary.print_preview(loaded, preview(loaded, out, where, cache), where)
        return
    report = performance_report and PerformanceReport(performance_report)
    interrupt_on_signals()
    session = Session(out, where, cache)
    if report:
        session.evaluator.workers.on_connect.append(report.begin)
    try:
        with session, contextlib.ExitStack() as stack:
            if dashboard:
                from sweep.views.beside import dashboard_beside

                stack.enter_context(dashboard_beside(out))
            stack.enter_context(meter(session.progress))
            session.run(loaded)
            if report and not report.write(f"sweep run {study.name}"):
                print("Nothing was computed, so there is no performance report.", file=sys.stderr)
    except KeyboardInterrupt:
        print("Interrupted. Finished rows are saved; run again for the rest.", file=sys.stderr)
        summary.print_counts(session.progress)
        raise typer.Exit(130) from None
    summary.print_results(loaded, out, session.progress)
    raise typer.Exit(1 if session.progress.failed else 0)
