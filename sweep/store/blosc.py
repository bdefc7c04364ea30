"""A guard for Blosc, Zarr 2's usual codec, which decodes a truncated chunk without complaint."""

from typing import Any

import zarr
from zarr.storage import StorePath, WrapperStore

HEADER_BYTES = 16


class _WholeChunks(WrapperStore):
    """Compares each chunk's length with the one in the last four bytes of its Blosc header."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is not None and byte_range is None:
            stated = int.from_bytes(chunk[HEADER_BYTES - 4 : HEADER_BYTES].to_bytes(), "little")
            if len(chunk) < max(stated, HEADER_BYTES):
                raise ValueError(f"{key} is truncated")
        return chunk


def guarded(array: zarr.Array) -> zarr.Array:
    """Return the array, such that reading a truncated chunk of it raises an error."""
    last = type(array.compressors[-1]).__name__ if array.compressors else ""
    if array.shards or not last.startswith("Blosc"):
        return array
    metadata: Any = array.metadata
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(_WholeChunks(array.store), array.path)))
