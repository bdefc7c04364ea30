"""The spatial frequencies of a real image, one for each conjugate pair (f, -f)."""

import functools
from dataclasses import dataclass

import numpy as np

from observers.geometry import plane_frequencies
from observers.settings import Array


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs in the order of a flattened real 2-D FFT. The first is f = 0."""

    bin: Array
    """Where each pair's representative lies in that FFT."""
    fy: Array
    fx: Array
    size: Array
    """2, or 1 for a bin that is its own conjugate."""
    of_bin: Array
    """(row, col): the pair that each bin of the FFT belongs to."""
    mirrored: Array
    """(row, col): true where a bin is the conjugate of its pair's representative."""


@functools.lru_cache(maxsize=8)
def conjugate_pairs(rows: int, cols: int) -> Pairs:
    """Return the pairs of an image of this size, with frequencies in cycles/pixel."""
    fy, fx = np.broadcast_arrays(*plane_frequencies(rows, cols))
    row, col = np.mgrid[: len(fy), : fy.shape[1]]
    # Only the first column, and the last of an even width, hold both members of a pair.
    folded = (2 * col) % cols == 0
    mirrored = folded & (row > rows // 2)
    of_bin = np.cumsum(~mirrored).reshape(fy.shape) - 1
    of_bin[mirrored] = of_bin[rows - row[mirrored], col[mirrored]]
    size: Array = np.where(folded & ((2 * row) % rows == 0), 1, 2)
    own = ~mirrored
    return Pairs(np.flatnonzero(own), fy[own], fx[own], size[own], of_bin, mirrored)
