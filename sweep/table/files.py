"""The files of a results folder, each written whole or not at all."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sweep.errors import InputError

FORMAT = 1
MARK = b"observer_sweep"
PLAN, SNAPSHOT = "plan.parquet", "results.parquet"
HISTORY, SCORES = "history", "scores"
PARTS, UNFINISHED = "part-*.parquet", ".*.writing"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is complete and on disk."""
    unfinished = path.with_name(f".{uuid.uuid4().hex}.writing")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror or error}; rows saved so far are kept, so "
            "make room and run again"
        ) from error
    finally:
        unfinished.unlink(missing_ok=True)


def write_table(
    path: Path, table: pa.Table, notes: dict[str, Any] | None = None, **options: Any
) -> None:
    """Write Parquet that carries the format's version and `notes`."""
    mark = json.dumps({"format": FORMAT} | (notes or {}), default=lambda array: array.tolist())
    with replacing(path) as file:
        pq.write_table(
            table.replace_schema_metadata({MARK: mark}), file, write_page_checksum=True, **options
        )


@contextmanager
def opened(path: Path) -> Iterator[tuple[pq.ParquetFile, dict[str, Any]]]:
    """Yield one of our Parquet files and its notes. A missing one raises FileNotFoundError."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            mark = (file.metadata.metadata or {}).get(MARK)
            if mark is None:
                raise InputError(f"{path} was not written by observer-sweep; use another folder")
            notes = json.loads(mark)
            if notes["format"] > FORMAT:
                raise InputError(f"{path} has format {notes['format']}; upgrade observer-sweep")
            yield file, notes
    except FileNotFoundError:
        raise
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(
            f"{path} cannot be read ({error}); restore it, or delete it and run the study again"
        ) from error


def read_table(path: Path) -> tuple[pa.Table, dict[str, Any]]:
    """Return a whole file and its notes."""
    with opened(path) as (file, notes):
        return file.read().replace_schema_metadata(), notes
