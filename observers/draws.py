"""Random numbers that depend on the seed, the purpose and the case alone."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from observers.settings import Array


def generator(seed: int, purpose: str, *key: int) -> np.random.Generator:
    """Return the stream for one purpose and key, independent of every other."""
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *key))
    return np.random.Generator(np.random.SFC64(sequence))


def one_each(seed: int, purpose: str, present: bool, indices: Array) -> Array:
    """Return one standard normal value a case: the one at its index in its class's stream."""
    return generator(seed, purpose, int(present)).standard_normal(indices.max() + 1)[indices]


@dataclass(frozen=True)
class Draws:
    """The random numbers of some cases of one class, whatever block they are read in."""

    seed: int
    present: bool
    indices: Sequence[int]

    def normal(self, purpose: str, shape: tuple[int, ...]) -> Array:
        """Return standard normal values of shape (case, *shape)."""
        values = np.empty((len(self.indices), *shape), np.float32)
        for case, index in zip(values, self.indices, strict=True):
            stream = generator(self.seed, purpose, int(self.present), index)
            stream.standard_normal(dtype=np.float32, out=case)
        return values
