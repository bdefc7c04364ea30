"""The display curve as a table lookup."""

import functools

import numba
import numpy as np

from observers.settings import Array
from observers.vision.display import Display, Window

_INTERVALS = 4096
"""Linear interpolation on this many is within 1e-6 of DICOM's curve."""
_RUN = 512


@functools.lru_cache(maxsize=256)
def _table(display: Display, reference: float) -> Array:
    """Return each level and the step to the next, as two float32 in one 64-bit entry."""
    levels = display.emit(np.linspace(0, 1, (display.steps or _INTERVALS) + 1)) - reference
    steps = np.diff(levels, append=levels[-1]) * (display.bits is None)
    return np.stack([levels, steps], axis=1).astype(np.float32).view(np.uint64).ravel()


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _look_up(
    pixels: Array, low: float, gain: float, rounded: bool, table: Array, out: Array
) -> int:
    """Work in three passes over short runs, so that all but the lookup itself is vectorised."""
    last, clipped = float(len(table) - 1), 0
    places, beyond = np.empty(_RUN, np.uint32), np.empty(_RUN, np.float32)
    entries = np.empty(_RUN, np.uint64)
    halves = entries.view(np.float32)
    for start in range(0, len(pixels), _RUN):
        run, done = pixels[start : start + _RUN], out[start : start + _RUN]
        for i in range(len(run)):
            drive = (run[i] - low) * gain
            clipped += (drive < 0) | (drive > 1)
            place = (drive if drive < 1 else 1.0) * last if drive > 0 else 0.0
            below = np.rint(place) if rounded else np.floor(place)
            places[i], beyond[i] = np.int32(below), place - below
        for i in range(len(run)):
            entries[i] = table[places[i]]
        for i in range(len(run)):
            done[i] = halves[2 * i] + beyond[i] * halves[2 * i + 1]
    return clipped


def luminance_about(
    reference: float, pixels: Array, display: Display, window: Window
) -> tuple[Array, int]:
    """Return luminance minus `reference` in float32, and how many pixels the window clipped.

    Taking the difference first keeps the digits of a faint image on a bright screen.
    """
    pixels = np.ascontiguousarray(pixels, np.float64)
    out = np.empty(pixels.shape, np.float32)
    low, high = map(float, window)
    table = _table(display, reference)
    rounded = display.bits is not None
    clipped = _look_up(pixels.ravel(), low, 1 / (high - low), rounded, table, out.ravel())
    return out, clipped
