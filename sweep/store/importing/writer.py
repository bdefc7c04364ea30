"""Append cases to a store in bounded memory, without knowing how many will come."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xxhash
import zarr

from observers.settings import Array
from sweep.errors import InputError
from sweep.store.survey import RunningSummary, Summary
from sweep.store.writing import CHUNK_BYTES, chunk_cases, create_array, write_cases

BLOCK_BYTES = 2**24
"""Cases are read and written in blocks of about this size; a larger case goes in slabs."""


class CaseWriter:
    """Writes one class of a store. It also hashes each case's values, whatever their type."""

    def __init__(
        self, store: Path, name: str, shape: tuple[int, ...], dtype: np.dtype, common: np.dtype
    ) -> None:
        self.location, self.name, self.shape, self.dtype = str(store), name, shape, dtype
        self.summaries: list[Summary] = []
        self.hashes: list[int] = []
        """Of each case as the type `common`, which both classes share."""
        self.low, self.high = math.inf, -math.inf
        self._common = common
        self._array: zarr.Array | None = None
        self._written = self._held = 0
        self.in_slabs = len(shape) == 3 and math.prod(shape) * dtype.itemsize > BLOCK_BYTES
        count = chunk_cases(shape, dtype) * (BLOCK_BYTES // CHUNK_BYTES)
        count = min(count, max(1, BLOCK_BYTES // (math.prod(shape) * dtype.itemsize)))
        count -= count % chunk_cases(shape, dtype)
        self._block = np.empty((0 if self.in_slabs else count, *shape), dtype)

    def add(self, slabs: Iterable[Array], where: str) -> None:
        """Append one case, given as runs of its slices; `where` names it in a refusal."""
        checked = (self._checked(slab, where) for slab in slabs)
        if self.in_slabs:
            self._write_slabs(checked)
            return
        case = self._block[self._held]
        np.concatenate(list(checked), out=case.reshape(-1, *self.shape[-2:]))
        self.hashes.append(xxhash.xxh3_64_intdigest(case.astype(self._common, copy=False).data))
        self._held += 1
        if self._held == len(self._block):
            self._flush()

    def close(self) -> None:
        """Write what is held, and trim the array to the cases that came."""
        self._flush()
        if self._array is not None:
            self._array.resize((self._written, *self.shape))

    def _checked(self, slab: Array, where: str) -> Array:
        low, high = slab.min().item(), slab.max().item()
        if not (abs(low) < 1e150 and abs(high) < 1e150):
            raise InputError(
                f"{where} holds NaN, infinite or absurdly large pixels; check its type and byte "
                "order, replace them, or leave it out"
            )
        self.low, self.high = min(self.low, low), max(self.high, high)
        return slab.astype(self.dtype, copy=False)

    def _room_for(self, count: int) -> zarr.Array:
        needed = self._written + count
        if self._array is None and self.in_slabs:
            # Chunks of one slice, with the codecs of every other array that we write.
            codecs = create_array(self.location, self.name, (1, 1), self.dtype).compressors
            self._array = zarr.open_group(self.location, mode="r+").create_array(
                self.name,
                shape=(needed, *self.shape),
                dtype=self.dtype.name,
                chunks=(1, 1, *self.shape[1:]),
                compressors=codecs,
                overwrite=True,
                config={"write_empty_chunks": True},
            )
        elif self._array is None:
            self._array = create_array(self.location, self.name, (needed, *self.shape), self.dtype)
        elif self._array.shape[0] < needed:
            self._array.resize((2 * needed, *self.shape))
        return self._array

    def _flush(self) -> None:
        if self._held:
            self._room_for(self._held)
            block = self._block[: self._held]
            self.summaries.append(write_cases(self.location, self.name, self._written, block))
            self._written += self._held
            self._held = 0

    def _write_slabs(self, slabs: Iterable[Array]) -> None:
        array, done = self._room_for(1), 0
        running, common = RunningSummary(), xxhash.xxh3_64()
        for slab in slabs:
            array[self._written, done : done + len(slab)] = slab
            running.add(slab)
            common.update(np.ascontiguousarray(slab, self._common).data)
            done += len(slab)
        self.summaries.append(running.result())
        self.hashes.append(common.intdigest())
        self._written += 1
