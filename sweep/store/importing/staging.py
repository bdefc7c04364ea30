"""Build a store out of sight, and move it into place only when it is whole."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from sweep.errors import InputError
from sweep.store.importing.formats import ZARR, format_of
from sweep.store.stragglers import settling


def check_target(target: Path, inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse to replace anything unasked, anything but a store, or what is being read."""
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not _is_store(target):
        raise InputError(f"{target} exists and is not a store; choose another name")
    if not overwrite:
        raise InputError(f"{target} exists; add --overwrite to replace it, or choose another name")
    real = target.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(real):
            raise InputError(f"{target} holds the input {path}; choose another name")


def _is_store(path: Path) -> bool:
    """Return whether a folder is a store, or holds sets of them and nothing else."""
    if not path.is_dir():
        return False
    if format_of(path) is ZARR:
        return (path / "absent").is_dir()
    children = [child for child in path.iterdir() if child.name != ".DS_Store"]
    return all(format_of(child) is ZARR and _is_store(child) for child in children)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a path to build at. It becomes `target` if the block ends well, and else vanishes."""
    real = target.resolve()
    work = real.with_name(f".{real.name}.importing")
    new, old = work / "new", work / "old"
    try:
        work.mkdir(parents=True, exist_ok=True)
        with FileLock(work / "lock", timeout=0):
            try:
                _restore(old, real)
                for left in (new, old):
                    shutil.rmtree(left, ignore_errors=True)
                with settling():
                    yield new
                if real.exists():
                    os.rename(real, old)
                os.rename(new, real)
            finally:
                _restore(old, real)
                shutil.rmtree(work, ignore_errors=True)
    except Timeout:
        raise InputError(f"another import is writing {target}; wait for it to end") from None
    except OSError as error:
        raise InputError(f"cannot write {target}: {error}; check the folder and disk") from None


def _restore(old: Path, target: Path) -> None:
    """Put back a store whose replacement was cut short between the two renames."""
    if old.exists() and not target.exists():
        os.rename(old, target)
