"""The display curve as a table lookup."""

import functools

import numba
import numpy as np

from observers.settings import Array
from observers.vision.display import Display, Window

_INTERVALS = 4096
"""Linear interpolation on this many is within 1e-6 of DICOM's curve."""


@functools.lru_cache(maxsize=256)
def _table(display: Display, reference: float) -> tuple[Array, Array]:
    levels = display.emit(np.linspace(0, 1, (display.steps or _INTERVALS) + 1)) - reference
    return levels.astype(np.float32), np.diff(levels, append=levels[-1]).astype(np.float32)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _look_up(
    pixels: Array, low: float, gain: float, rounded: bool, levels: Array, slopes: Array, out: Array
) -> int:
    last = float(len(levels) - 1)
    clipped = 0
    for i in range(len(pixels)):
        drive = (pixels[i] - low) * gain
        clipped += (drive < 0) | (drive > 1)
        place = min(max(drive, 0.0), 1.0) * last
        below = np.rint(place) if rounded else np.floor(place)
        beyond = np.float32(0.0 if rounded else place - below)
        at = np.uint32(below)
        out[i] = levels[at] + beyond * slopes[at]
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
    levels, slopes = _table(display, reference)
    rounded = display.bits is not None
    clipped = _look_up(pixels.ravel(), low, 1 / (high - low), rounded, levels, slopes, out.ravel())
    return out, clipped
