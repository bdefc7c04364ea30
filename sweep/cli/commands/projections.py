"""`sweep projections`."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from sweep.cli.signals import interrupt_on_signals
from sweep.errors import InputError

app = typer.Typer()


@app.command()
def projections(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="A tomosynthesis study.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, for a store each scan.")],
    cases: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only the first N of each class.")
    ] = None,
    whole: Annotated[
        bool, typer.Option("--whole", help="The whole breast, not just each stack's surroundings.")
    ] = False,
    counts: Annotated[
        bool, typer.Option("--counts", help="Photon counts, not line integrals.")
    ] = False,
) -> None:
    """Export the projections of a tomosynthesis study, for your own reconstruction."""
    from sweep.scans.export import export, scans_of, settings_of
    from sweep.store.stragglers import settling
    from sweep.study import load

    interrupt_on_signals()
    loaded = load(study)
    scans = scans_of(loaded)
    if out.exists():
        raise InputError(f"--out: {out} exists; give a new folder")
    axes = [loaded.column(axis.key) for axis in loaded.axes]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}-") as scratch,
            settling(),
        ):
            folder = Path(scratch) / "scans"
            folder.mkdir()
            for number, scan in enumerate(scans):
                print(f"Projecting scan {number + 1} of {len(scans)}", file=sys.stderr)
                export(scan, folder / f"{number}.zarr", most=cases, whole=whole, counts=counts)
            folder.rename(out)
    except OSError as error:
        raise InputError(f"--out: cannot write {out} ({error}); choose another place") from None
    for number, scan in enumerate(scans):
        settings = settings_of(scan)
        print(out / f"{number}.zarr", *(f"{a}={settings[a]}" for a in axes if a in settings))
