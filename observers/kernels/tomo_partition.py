"""Share a breast out between compartments, by recursive partitioning with an octree."""

import math

import numpy as np
from numba import njit

from observers.settings import Array

LEAF = 4
LEVELS = 2**15
"""A voxel's code is 0 for air, 1 for skin, or else twice its level, plus 1 in a ligament."""
LEVELS_PER_UNIT = 1024


@njit(cache=True, nogil=True, inline="always")
def _squared(seeds: Array, forms: Array, i: int, z: float, y: float, x: float) -> float:
    z, y, x = z - seeds[i, 0], y - seeds[i, 1], x - seeds[i, 2]
    square = forms[i, 0, 0] * z * z + forms[i, 1, 1] * y * y + forms[i, 2, 2] * x * x
    return square + 2 * (forms[i, 0, 1] * z * y + forms[i, 0, 2] * z * x + forms[i, 1, 2] * y * x)


@njit(cache=True, nogil=True, inline="always")
def _slope(seeds: Array, forms: Array, i: int, axis: int, z: float, y: float, x: float) -> float:
    z, y, x = z - seeds[i, 0], y - seeds[i, 1], x - seeds[i, 2]
    return 2 * (forms[i, axis, 0] * z + forms[i, axis, 1] * y + forms[i, axis, 2] * x)


@njit(cache=True, nogil=True, inline="always")
def _trilinear(field: Array, z: float, y: float, x: float) -> float:
    k, r, c = int(z), int(y), int(x)
    z, y, x = z - k, y - r, x - c
    total = 0.0
    for dk in range(2):
        upper = field[k + dk, r, c] * (1 - x) + field[k + dk, r, c + 1] * x
        lower = field[k + dk, r + 1, c] * (1 - x) + field[k + dk, r + 1, c + 1] * x
        total += (z if dk else 1 - z) * (upper * (1 - y) + lower * y)
    return total


@njit(cache=True, nogil=True)
def partition(
    axes: tuple[Array, Array, Array],
    outer: Array,
    inner: Array,
    seeds: Array,
    forms: Array,
    steepest: Array,
    wall_mm: float,
    field: Array,
    field_axes: tuple[Array, Array, Array],
) -> Array:
    """Return each voxel's code. Its level is its distance from the nearest seed, plus the field.

    Seed i measures a distance sqrt(d . forms[i] d), which changes by at most `steepest[i]` a mm.
    Each cube keeps the seeds that could be nearest within it, and hands them to its eighths.
    The skin lies between the half-heights `inner` and `outer`.
    """
    zs, ys, xs = axes
    codes = np.zeros((len(zs), len(ys), len(xs)), np.uint16)
    depth = math.ceil(math.log2(max(len(zs), len(ys), len(xs), 2 * LEAF) / LEAF))
    kept = np.empty((depth + 2, len(seeds)), np.int64)
    counts = np.empty(depth + 2, np.int64)
    kept[0], counts[0] = np.arange(len(seeds)), len(seeds)
    distances = np.empty(len(seeds))
    cubes = [(0, 0, 0, 0)]
    while cubes:
        level, k0, r0, c0 = cubes.pop()
        size = LEAF << (depth - level)
        k1, r1, c1 = min(k0 + size, len(zs)), min(r0 + size, len(ys)), min(c0 + size, len(xs))
        if k0 >= k1 or r0 >= r1 or c0 >= c1 or outer[r0:r1, c0].max() <= 0:
            continue
        dz, dy, dx = zs[k1 - 1] - zs[k0], ys[r1 - 1] - ys[r0], xs[c1 - 1] - xs[c0]
        reach = math.sqrt(dz * dz + dy * dy + dx * dx) / 2 + wall_mm
        bound = np.inf
        for n in range(counts[level]):
            i = kept[level, n]
            square = _squared(seeds, forms, i, zs[k0] + dz / 2, ys[r0] + dy / 2, xs[c0] + dx / 2)
            distances[n] = math.sqrt(max(square, 0.0))
            bound = min(bound, distances[n] + steepest[i] * reach)
        count = 0
        for n in range(counts[level]):
            if distances[n] - steepest[kept[level, n]] * reach <= bound:
                kept[level + 1, count] = kept[level, n]
                count += 1
        counts[level + 1] = count
        if size > LEAF:
            half = size // 2
            for part in range(8):
                k, r, c = (part >> 2) * half, (part >> 1 & 1) * half, (part & 1) * half
                cubes.append((level + 1, k0 + k, r0 + r, c0 + c))
            continue
        for k in range(k0, k1):
            for r in range(r0, r1):
                for c in range(c0, c1):
                    z, y, x = zs[k], ys[r], xs[c]
                    if abs(z) >= inner[r, c]:
                        codes[k, r, c] = abs(z) < outer[r, c]
                        continue
                    best, second, nearest, rival = np.inf, np.inf, 0, 0
                    for n in range(count):
                        i = kept[level + 1, n]
                        square = _squared(seeds, forms, i, z, y, x)
                        if square < best:
                            best, second, nearest, rival = square, best, i, nearest
                        elif square < second:
                            second, rival = square, i
                    tilt = 0.0
                    for axis in range(3):
                        mine = _slope(seeds, forms, nearest, axis, z, y, x)
                        tilt += (mine - _slope(seeds, forms, rival, axis, z, y, x)) ** 2
                    wall = (second - best) ** 2 < tilt * (wall_mm / 2) ** 2
                    score = math.sqrt(max(best, 0.0)) + _trilinear(
                        field, field_axes[0][k], field_axes[1][r], field_axes[2][c]
                    )
                    rank = int(score * LEVELS_PER_UNIT) + LEVELS // 2
                    codes[k, r, c] = 2 * min(max(rank, 1), LEVELS - 1) + wall
    return codes
