"""Guards on Zarr's codecs. Every array that we did not just write is read through them.

Pickle runs whatever a chunk holds. Blosc, Zarr 2's usual codec, decodes a truncated chunk
without complaint.
"""

import atexit
from typing import Any

import zarr
from zarr.storage import StorePath, WrapperStore

from sweep.errors import StoreError
from sweep.store.stragglers import cancel_stragglers

HEADER_BYTES = 16

# Here, as every reader imports this module. It runs before Zarr's own hook closes the loop.
atexit.register(cancel_stragglers)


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
    """Refuse a pickled array; return any other, such that a truncated chunk raises an error."""
    # Zarr itself refuses pickle only when it is the first of an array's object codecs.
    codecs = (*array.filters, *array.compressors)
    if any(getattr(codec, "codec_id", "") == "pickle" for codec in codecs):
        raise StoreError(
            f"'{array.basename}' has pickled chunks, which are never loaded; save it plainly"
        )
    last = type(array.compressors[-1]).__name__ if array.compressors else ""
    if array.shards or not last.startswith("Blosc"):
        return array
    metadata: Any = array.metadata
    return zarr.Array(zarr.AsyncArray(metadata, StorePath(_WholeChunks(array.store), array.path)))
