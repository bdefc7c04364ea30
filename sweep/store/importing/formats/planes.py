"""Arrays whose planes are decoded one at a time: pages, frames, or a file for each."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from observers.settings import Array
from sweep.errors import InputError
from sweep.store.importing.source import Key, Opener, Read, Source, blame, describe

SPILL_BYTES = 2**33

Decode = Callable[[int], Array]
"""Takes the number of a plane, counted in C order."""


def by_plane(
    shape: tuple[int, ...],
    dtype: np.dtype,
    decoder: Callable[[Path], AbstractContextManager[Decode]],
) -> Opener:
    """Return what opens an array, given what opens the decoder of its planes."""

    @contextmanager
    def opened(scratch: Path) -> Iterator[Read]:
        with decoder(scratch) as decode, tempfile.TemporaryFile(dir=scratch) as spill:
            yield _Planes(shape, dtype, decode, spill).read

    return opened


def joined(sources: Sequence[Source], shape: tuple[int, ...]) -> Opener:
    """Return what opens sources of one shape, in turn, as the planes of one array."""
    outer = sources[0].shape[:-2]

    @contextmanager
    def decoder(scratch: Path) -> Iterator[Decode]:
        def decode(number: int) -> Array:
            member, *place = map(int, np.unravel_index(number, (len(sources), *outer)))
            source = sources[member]
            key = (*(slice(n, n + 1) for n in place), *(slice(0, n) for n in shape[-2:]))
            with blame(source.path), source.open(scratch) as read:
                return read(key).reshape(shape[-2:])

        yield decode

    return by_plane(shape, np.result_type(*{source.dtype for source in sources}), decoder)


class _Planes:
    """Regions return to the same planes, so those are kept: the last in memory, all on disk."""

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, decode: Decode, spill: IO[bytes]
    ) -> None:
        self.shape, self.dtype, self.decode, self.spill = shape, dtype, decode, spill
        self.plane_bytes = math.prod(shape[-2:]) * dtype.itemsize
        self.offsets: dict[int, int] = {}
        self.last: tuple[int, Array] = (-1, np.empty(0))

    def read(self, key: Key) -> Array:
        part = np.empty([axis.stop - axis.start for axis in key], self.dtype)
        keep = part.shape[-2:] != self.shape[-2:] and math.prod(self.shape[:-2]) > 1
        places = itertools.product(*(range(axis.start, axis.stop) for axis in key[:-2]))
        for target, place in zip(part.reshape(-1, *part.shape[-2:]), places, strict=True):
            number = int(np.ravel_multi_index(place, self.shape[:-2])) if place else 0
            target[...] = self._plane(number, keep)[key[-2:]]
        return part

    def _plane(self, number: int, keep: bool) -> Array:
        if number == self.last[0]:
            return self.last[1]
        if number in self.offsets:
            return np.memmap(self.spill, self.dtype, "r", self.offsets[number], self.shape[-2:])
        plane = self.decode(number)
        if plane.shape != self.shape[-2:]:
            raise InputError(
                f"its header says {describe(self.shape[-2:])} but its data are "
                f"{describe(plane.shape)}; export it again"
            )
        if keep:
            if len(self.offsets) * self.plane_bytes > SPILL_BYTES:
                self.offsets.clear()
            self.offsets[number] = self.spill.seek(len(self.offsets) * self.plane_bytes)
            self.spill.write(np.ascontiguousarray(plane, self.dtype).data)
            self.spill.flush()
        self.last = (number, plane)
        return plane
