"""The standard study and its store."""

from pathlib import Path
from typing import Any

import numpy as np

from observers.imaging.backgrounds import PowerLaw
from sweep.store import writing

CASES, SHAPE = 1600, (32, 64, 64)
BACKGROUND = PowerLaw(shape=SHAPE, mean=2000.0, sd=100.0, pixel_mm=0.1, slice_mm=1.0)
GRID: dict[str, Any] = {
    "acquisition.noise_level": [10, 20, 40],
    "display.contrast": [20, 100, 250, 486],
    "viewing.slices_per_s": [1, 2, 5, 10, 20, 30, 50, 100],
    "viewing.distance_cm": [30, 40, 60, 90],
}
POINTS = 384


def stacks(indices: range) -> np.ndarray:
    """Return some of the backgrounds, as a scanner would store them."""
    return BACKGROUND.make(indices).astype(np.uint16)


def store(folder: Path, count: int = CASES) -> str:
    """Write the backgrounds once, as `sweep import` would."""
    location = str(folder / f"stacks_{count}.zarr")
    if not Path(location).exists():
        writing.begin(location)
        writing.create_array(location, "absent", (count, *SHAPE), np.uint16)
        blocks = [
            writing.write_cases(location, "absent", at, stacks(range(at, min(at + 64, count))))
            for at in range(0, count, 64)
        ]
        writing.seal(location, {"absent": blocks}, pixel_mm=0.1, slice_mm=1.0)
    return location


def study(
    location: str, grid: dict[str, Any] = GRID, method: str = "pm", masking: bool = True
) -> dict[str, Any]:
    """Return msCHO b with 5 Laguerre-Gauss channels, over a grid."""
    return {
        "images": {"store": location},
        "signal": {"shape": "gaussian", "fwhm_mm": 1.0, "fwhm_slices": 3.0, "amplitude": 150},
        "acquisition": {"noise_level": 20},
        "vision": {"method": method, "masking": masking},
        "observers": {"reader": {"kind": "mscho"}},
        "grid": grid,
    }
