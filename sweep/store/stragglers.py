"""End the reads and writes that Zarr leaves running.

Zarr makes many requests at once, on an event loop of its own. When one fails, or the user
interrupts, the call ends at once and the other requests go on.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from zarr.core import sync

_PATIENCE_S = 10


@contextmanager
def settling() -> Iterator[None]:
    """Hold an error until Zarr is idle, so that no late write revives a folder once deleted.

    Nothing is cancelled, as some of the requests may be another thread's.
    """
    try:
        yield
    except BaseException:
        _drain(cancel=False)
        raise


def cancel_stragglers() -> None:
    """Cancel every request. Each one that is still open when Python exits prints a traceback."""
    _drain(cancel=True)


def _drain(*, cancel: bool) -> None:
    if (loop := sync.loop[0]) is not None:
        asyncio.run_coroutine_threadsafe(_until_idle(cancel), loop).result()


async def _until_idle(cancel: bool) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_S):
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                if cancel:
                    for task in others:
                        task.cancel()
                await asyncio.wait(others)
