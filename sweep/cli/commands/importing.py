"""`sweep import`."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

app = typer.Typer()

LISTS = ("--absent", "--present", "--images")


class ManyPaths(TyperCommand):
    """Lets an option take several paths in a row, as a shell gives them for `*.npy`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Repeat the option before each further path."""
        spread: list[str] = []
        current = None
        for arg in args:
            if arg.startswith("-"):
                name = arg.partition("=")[0]
                current = name if name in LISTS else None
            elif current and spread[-1] != current:
                spread.append(current)
            spread.append(arg)
        return super().parse_args(ctx, spread)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@app.command("import", cls=ManyPaths)
def import_(
    store: Annotated[str, typer.Argument(metavar="STORE", help="The store to write.")],
    absent: Annotated[list[str] | None, _option("PATH...", "Cases without a signal.")] = None,
    present: Annotated[list[str] | None, _option("PATH...", "Cases with a signal.")] = None,
    axes: Annotated[str | None, _option("NAMES", "A file's axes, as case,row,col.")] = None,
    variable: Annotated[str | None, _option("NAME", "The array to read.")] = None,
    groups: Annotated[str | None, _option("NAME", "The array of each case's patient.")] = None,
    pixel_mm: Annotated[float | None, _option("X", "The size of a pixel.")] = None,
    slice_mm: Annotated[float | None, _option("X", "The distance between slices.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the store.")] = False,
) -> None:
    """Turn image files into a store."""
    options = {name: value for name, value in locals().items() if value is not None}
    from sweep.store.importing import Request, import_images

    imported = import_images(options.pop("store"), Request(**options))
    print(", ".join(f"{count} {name}" for name, count in imported.counts.items()))
