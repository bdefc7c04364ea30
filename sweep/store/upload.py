"""Build a store on this machine, and copy it to a URL once it is whole."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import fsspec

from sweep.errors import InputError
from sweep.store.remote import reaching
from sweep.store.stragglers import settling

_PROBE = ".sweep-write-test"
_ABSENT = re.compile(r"((?:[^/]+/)?)absent/(?:zarr\.json|\.zarray)")


@contextmanager
def uploaded(url: str, *, overwrite: bool) -> Iterator[Path]:
    """Give a path to build a store, or a folder of stores, at. It goes to `url` if all ends well.

    Whatever would stop the upload is refused first, before the user waits for an import.
    """
    url = url.rstrip("/")
    parts = urlsplit(url)
    if parts.password or parts.query:
        raise InputError("keep credentials and queries out of a store's URL")
    if parts.scheme != "s3" or not parts.path:
        raise InputError(f"{url}: a store is written to a path, or to a URL like s3://bucket/name")
    with _writing(url):
        filesystem, root = fsspec.core.url_to_fs(url)
        filesystem.invalidate_cache()
        old = [path.removeprefix(f"{root}/") for path in filesystem.find(root)]
        _check_target(url, [name for name in old if name != _PROBE], overwrite=overwrite)
        filesystem.pipe_file(f"{root}/{_PROBE}", b"")
        filesystem.rm_file(f"{root}/{_PROBE}")
    with tempfile.TemporaryDirectory(prefix="sweep-import-") as work:
        new = Path(work, "new")
        with settling():
            yield new
        names = [file.relative_to(new).as_posix() for file in new.rglob("*") if file.is_file()]
        with _writing(url):
            for batch in reversed(_in_order(old)):
                filesystem.rm([f"{root}/{name}" for name in batch])
            for batch in _in_order(names):
                filesystem.put([str(new / n) for n in batch], [f"{root}/{n}" for n in batch])


@contextmanager
def _writing(url: str) -> Iterator[None]:
    try:
        with reaching(url):
            yield
    except OSError as error:
        raise InputError(f"cannot write {url}: {error}") from None


def _store_folders(names: list[str]) -> set[str]:
    """Return the prefixes, "" or "set/", under which there is a Zarr array named 'absent'."""
    return {found[1] for name in names if (found := _ABSENT.fullmatch(name))}


def _check_target(url: str, names: list[str], *, overwrite: bool) -> None:
    folders = tuple(_store_folders(names))
    if not all(name.startswith(folders) for name in names):
        raise InputError(f"{url} exists and is not a store; choose another name")
    if names and not overwrite:
        raise InputError(f"{url} exists; add --overwrite to replace it, or choose another name")


def _in_order(names: list[str]) -> list[list[str]]:
    """Return files in batches to write, or to delete in reverse.

    If either is cut short, what is left cannot be opened, yet is known as a store to replace.
    """
    groups = {top + file for top in _store_folders(names) for file in ("zarr.json", ".zgroup")}
    first = {name for name in names if _ABSENT.fullmatch(name)}
    batches = first, set(names) - first - groups, groups.intersection(names)
    return [sorted(batch) for batch in batches if batch]
