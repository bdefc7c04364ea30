"""Cone-beam projection of voxels, and back-projection.

A plane of voxels is parallel to the detector, so its shadow is the same picture, magnified and
moved. That picture is a sum of quadrants, one for each corner of its regions, and a quadrant's
share of each pixel is the running sum, along both axes, of a bilinear splat. So a trace costs
one splat for each corner, however many rays there are.
"""

import numpy as np
from numba import njit

from observers.settings import Array


@njit(cache=True, nogil=True)
def corners(plane: Array) -> tuple[Array, Array]:
    """Return the places and sizes of the mixed differences of (row, col, material) that count."""
    rows, cols, materials = plane.shape
    places = np.empty(((rows + 1) * (cols + 1), 2), np.int32)
    steps = np.empty((len(places), materials), np.float64)
    count = 0
    for r in range(rows + 1):
        for c in range(cols + 1):
            found = False
            for m in range(materials):
                here = plane[r, c, m] if r < rows and c < cols else 0.0
                left = plane[r, c - 1, m] if r < rows and c > 0 else 0.0
                above = plane[r - 1, c, m] if r > 0 and c < cols else 0.0
                diagonal = plane[r - 1, c - 1, m] if r > 0 and c > 0 else 0.0
                steps[count, m] = step = (here - left) - (above - diagonal)
                found |= step != 0
            if found:
                places[count, 0], places[count, 1] = r, c
                count += 1
    return places[:count].copy(), steps[:count].copy()


@njit(cache=True, nogil=True)
def shadow(
    starts: Array,
    places: Array,
    steps: Array,
    low: Array,
    voxel: Array,
    crossings: int,
    geometry: tuple[float, float, float, float],
    window: tuple[int, ...],
) -> Array:
    """Return the vertical depth of each material over each pixel, as (material, row, col)."""
    source_y, source_z, gap, pixel = geometry
    first_row, first_col, rows, cols = window
    materials = steps.shape[1]
    splats = np.zeros((rows + 2, cols + 2, materials))
    for layer in range((len(starts) - 1) * crossings):
        z = low[0] + (layer + 0.5) * voxel[0] / crossings
        scale = (source_z + gap) / (source_z - z) / pixel
        row0 = source_y / pixel + (low[1] - source_y) * scale - first_row
        col0 = low[2] * scale - first_col
        plane = layer // crossings
        for k in range(starts[plane], starts[plane + 1]):
            y = min(max(row0 + places[k, 0] * voxel[1] * scale, 0.0), rows)
            x = min(max(col0 + places[k, 1] * voxel[2] * scale, 0.0), cols)
            r, c = int(y), int(x)
            down, right = y - r, x - c
            for m in range(materials):
                lower = steps[k, m] * down
                upper = steps[k, m] - lower
                splats[r, c, m] += upper * (1 - right)
                splats[r, c + 1, m] += upper * right
                splats[r + 1, c, m] += lower * (1 - right)
                splats[r + 1, c + 1, m] += lower * right
    depths = np.empty((materials, rows, cols), np.float32)
    columns = np.zeros((materials, cols))
    for r in range(rows):
        for m in range(materials):
            running = 0.0
            for c in range(cols):
                running += splats[r, c, m]
                columns[m, c] += running
                depths[m, r, c] = columns[m, c] * (voxel[0] / crossings)
    return depths


@njit(cache=True, nogil=True, fastmath={"contract"})
def smooth(image: Array, down: Array, across: Array) -> Array:
    """Correlate an image with two odd kernels, keeping the pixels that they wholly cover."""
    rows, cols = image.shape[0] - len(down) + 1, image.shape[1] - len(across) + 1
    result = np.zeros((rows, cols), np.float32)
    line = np.empty(image.shape[1], np.float32)
    for r in range(rows):
        line[:] = 0
        for k in range(len(down)):
            tap, source = down[k], image[r + k]
            for c in range(len(line)):
                line[c] += tap * source[c]
        target = result[r]
        for k in range(len(across)):
            tap, source = across[k], line[k:]
            for c in range(cols):
                target[c] += tap * source[c]
    return result


@njit(cache=True, nogil=True, fastmath={"contract"})
def spread(stack: Array, image: Array, first: Array, step: Array, weight: float) -> None:
    """Add one view to a stack, bilinearly.

    In slice s, voxel (r, c) falls on pixel `first[s] + (r, c) * step[s]` of the image.
    """
    slices, rows, cols = stack.shape
    columns, rights = np.empty(cols, np.uint32), np.empty(cols, np.float32)
    line = np.empty(image.shape[1], np.float32)
    for s in range(slices):
        for c in range(cols):
            x = first[s, 1] + c * step[s]
            columns[c] = min(max(int(x), 0), image.shape[1] - 2)
            rights[c] = x - columns[c]
        for r in range(rows):
            y = first[s, 0] + r * step[s]
            row = min(max(int(y), 0), image.shape[0] - 2)
            lower = np.float32(weight * (y - row))
            upper = np.float32(weight) - lower
            above, below, target = image[row], image[row + 1], stack[s, r]
            for c in range(len(line)):
                line[c] = upper * above[c] + lower * below[c]
            for c in range(cols):
                left = line[columns[c]]
                target[c] += left + rights[c] * (line[columns[c] + np.uint32(1)] - left)
