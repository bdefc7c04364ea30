"""SQL from a browser or a client, in a process of its own.

DuckDB's own limits miss a single huge value, and cannot interrupt every function. A process can
always be measured and ended, and its crash harms nothing.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pyarrow as pa

from sweep.errors import InputError
from sweep.table import sql

SECONDS = 10
MEMORY_BYTES = 2 * 10**9
MOST_ROWS = 100_000
MOST_BYTES = 200 * 10**6
MOST_CHARACTERS = 20_000
_LOADING_S = 10
_REFUSED = 2
_at_once = threading.Semaphore(2)


def query(folder: Path, statement: str) -> pa.Table:
    """Run one SELECT. Columns that are not numbers, text or truth values come as text."""
    if len(statement) > MOST_CHARACTERS:
        raise InputError(f"a query is at most {MOST_CHARACTERS:,} characters")
    request = json.dumps([str(folder), statement, SECONDS]).encode()
    with _at_once, tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as answer:
        asked.write(request)
        asked.seek(0)
        command = [sys.executable, "-P", "-m", __name__]
        with subprocess.Popen(command, stdin=asked, stdout=answer) as child:
            try:
                _watch(child)
            finally:
                child.kill()
        answer.seek(0)
        if child.returncode == 0:
            return pa.ipc.open_stream(answer.read()).read_all()
        if child.returncode == _REFUSED:
            raise InputError(json.load(answer))
        raise InputError("the query ended its own process; narrow it")


def _watch(child: subprocess.Popen[bytes]) -> None:
    deadline, process = time.monotonic() + SECONDS + _LOADING_S, psutil.Process(child.pid)
    while child.poll() is None:
        if time.monotonic() > deadline:
            raise InputError(f"the query took over {SECONDS:g} s; narrow it")
        with contextlib.suppress(psutil.Error):
            if process.memory_info().rss > MEMORY_BYTES:
                raise InputError(f"the query needs over {MEMORY_BYTES / 1e9:g} GB; narrow it")
        time.sleep(0.01)


def _plain(rows: pa.Table) -> pa.Table:
    names: list[str] = []
    for name in rows.column_names:
        while name in names:
            name += "_1"
        names.append(name)
    return pa.table([_plain_column(column) for column in rows.columns], names)


def _plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    kind, types = column.type, pa.types
    if types.is_decimal(kind):
        with contextlib.suppress(pa.ArrowInvalid):
            return column.cast(pa.float64() if kind.scale else pa.int64())
        return column.cast(pa.float64())
    if any(
        t(kind) for t in (types.is_integer, types.is_floating, types.is_boolean, types.is_string)
    ):
        return column
    try:
        values = column.to_pylist()
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"a column of {kind} cannot be shown ({error}); cast it to VARCHAR"
        ) from None
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _answer() -> None:
    folder, statement, seconds = json.load(sys.stdin)
    try:
        statement.encode()
        rows = sql.query(folder, statement, seconds=seconds, max_rows=MOST_ROWS, memory="1GB")
        if rows.nbytes > MOST_BYTES:
            raise InputError(f"the query gives over {MOST_BYTES // 10**6} MB; narrow it")
        rows = _plain(rows)
    except (InputError, UnicodeError) as error:
        json.dump(str(error), sys.stdout)
        sys.exit(_REFUSED)
    with pa.ipc.new_stream(sys.stdout.buffer, rows.schema) as stream:
        stream.write_table(rows)


if __name__ == "__main__":
    _answer()
