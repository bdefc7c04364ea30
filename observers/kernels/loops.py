"""The inner loops of the fused path. Each runs over columns, so that it is vectorised.

A column is one spatial frequency, turned by a phase so that the templates' weights on it are
real. Its values over the slices have a real and an imaginary part, each with a temporal spectrum
on w >= 0, scaled to modulation. Their sum and difference are the bins at +w and -w, which share
a threshold. The templates see only the real part of what is perceived.
"""

import math
from typing import Any

import numba
import numpy as np
import scipy

from observers.settings import Array

LINEAR, PROBABILITY, MONTE_CARLO = range(3)

LANES = 32
"""Columns are padded to a multiple of this, so that no loop has a scalar remainder."""
GROUP = 5
"""Channels on single slices are summed this many at a time, and padded to a multiple of it."""

# These loops allocate nothing. Without Numba's runtime, views cost no reference counting.
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}
_jit = numba.njit(cache=True, nogil=True, **_OPTIONS)
_inline = numba.njit(inline="always", **_OPTIONS)
_ZERO, _HALF, _ONE, _REACH = map(np.float32, (0, 0.5, 1, 8))


def aligned(*shape: int) -> Array:
    """Return an empty float32 array that starts on a cache line: split loads cost double."""
    size = math.prod(shape)
    room = np.empty(size + 16, np.float32)
    return room[-room.ctypes.data // 4 % 16 :][:size].reshape(shape)


def aligned_copy(values: Array) -> Array:
    """Return the values as such an array."""
    copy = aligned(*values.shape)
    copy[...] = values
    return copy


def tail_polynomial() -> tuple[Any, ...]:
    """Return p, from the constant up, such that Phi(-x) = p(x)^-16 to 3e-5 of itself on [0, 8]."""
    fit = np.polynomial.Chebyshev.interpolate(
        lambda x: scipy.special.ndtr(-x) ** (-1 / 16), 11, (0, float(_REACH))
    )
    return tuple(fit.convert(kind=np.polynomial.Polynomial).coef.astype(np.float32))


@_inline
def _normal_cdf(x: Any, p: tuple[Any, ...]) -> Any:
    t = min(abs(x), _REACH)
    v = p[5] + t * (p[6] + t * (p[7] + t * (p[8] + t * (p[9] + t * (p[10] + t * p[11])))))
    v = p[0] + t * (p[1] + t * (p[2] + t * (p[3] + t * (p[4] + t * v))))
    v *= v
    v *= v
    v *= v
    tail = _ONE / (v * v)
    return tail if x < _ZERO else _ONE - tail


@_jit
def band_sums(weights: Array, starts: Array, rows: Array, values: Array, out: Array) -> None:
    """Multiply some rows of `weights` with each case's values from that row's start."""
    for place in range(len(rows)):
        band, start = weights[rows[place]], starts[rows[place]]
        for case in range(len(values)):
            near, total = values[case, start:], _ZERO
            for i in range(len(band)):
                total += band[i] * near[i]
            out[case, place] = total


@_jit
def turn(planes: Array, bins: Array, cos: Array, sin: Array, scale: Array, out: Array) -> None:
    """Gather the columns of each slice into `out`, (case, part, slice, column)."""
    for case in range(len(planes)):
        for z in range(planes.shape[1]):
            plane, real, imag, s = planes[case, z], out[case, 0, z], out[case, 1, z], scale[case]
            for i in range(len(bins)):
                re, im = s * plane[bins[i]], s * plane[bins[i] + np.uint32(1)]
                real[i] = re * cos[i] + im * sin[i]
                imag[i] = im * cos[i] - re * sin[i]


@_jit
def _polar(
    real: Array, imag: Array, sign: Any, empty: Any, size: Array, re: Array, im: Array
) -> None:
    """Write the modulation of the bins at +w or -w, and half of their phase factors."""
    for i in range(len(size)):
        x, y = real[0, i] - sign * imag[1, i], real[1, i] + sign * imag[0, i]
        length = np.sqrt(x * x + y * y)
        half = _HALF / length if length > empty else _ZERO
        size[i], re[i], im[i] = length, x * half, y * half


@_inline
def _on_slices(weights: Array, re: Array, im: Array, out: Array) -> None:
    """Sum with (channel, column) weights, a group at a time so that each value is loaded once."""
    for c in range(0, len(weights), GROUP):
        w0, w1, w2, w3, w4 = (
            weights[c],
            weights[c + 1],
            weights[c + 2],
            weights[c + 3],
            weights[c + 4],
        )
        a0 = a1 = a2 = a3 = a4 = b0 = b1 = b2 = b3 = b4 = _ZERO
        for i in range(len(re)):
            x, y = re[i], im[i]
            a0, a1, a2, a3, a4 = (
                a0 + w0[i] * x,
                a1 + w1[i] * x,
                a2 + w2[i] * x,
                a3 + w3[i] * x,
                a4 + w4[i] * x,
            )
            b0, b1, b2, b3, b4 = (
                b0 + w0[i] * y,
                b1 + w1[i] * y,
                b2 + w2[i] * y,
                b3 + w3[i] * y,
                b4 + w4[i] * y,
            )
        out[0, c], out[0, c + 1], out[0, c + 2], out[0, c + 3], out[0, c + 4] = a0, a1, a2, a3, a4
        out[1, c], out[1, c + 1], out[1, c + 2], out[1, c + 3], out[1, c + 4] = b0, b1, b2, b3, b4


@_inline
def _on_volumes(weights: Array, re: Array, im: Array, out: Array) -> None:
    """Sum with (2, channel, column) weights, which differ for the two parts."""
    for c in range(weights.shape[1]):
        a = b = _ZERO
        for i in range(len(re)):
            a += weights[0, c, i] * re[i]
            b += weights[1, c, i] * im[i]
        out[0, c], out[1, c] = a, b


@_jit
def perceive(
    method: int,
    parts: Array,
    empty: Array,
    masker: Array,
    criteria: Array,
    sensitivity: Array,
    ks: Array,
    tail: tuple[Any, ...],
    weights: Array,
    scratch: Array,
    out: Array,
) -> None:
    """Write the templates' outputs at each temporal frequency into (view, case, w, 2, channel).

    `parts` is (case, part, w, 2, column); `masker` (case, column), or empty without masking;
    `criteria` (case, slice, column); `sensitivity` (w, view, column); `scratch` (9, column).
    `weights` is (view or 1, w, 2, channel, column), or on single slices (view or 1, 1, 1, ...).
    """
    up, up_re, up_im, down, down_re, down_im = (
        scratch[0],
        scratch[1],
        scratch[2],
        scratch[3],
        scratch[4],
        scratch[5],
    )
    masked, re, im = scratch[6], scratch[7], scratch[8]
    for w in range(parts.shape[2]):
        for case in range(len(parts)):
            real = parts[case, 0, w]
            if method != LINEAR:
                _polar(real, parts[case, 1, w], _ONE, empty[case], up, up_re, up_im)
                _polar(real, parts[case, 1, w], -_ONE, empty[case], down, down_re, down_im)
            for view in range(len(ks)):
                k, gain = ks[view], sensitivity[w, view]
                if len(masker):
                    power = masker[case]
                    for i in range(len(re)):
                        s = gain[i]
                        masked[i] = s / np.sqrt(_ONE + (k * s) * (k * s) * power[i])
                    gain = masked

                if method == LINEAR:
                    for i in range(len(re)):
                        re[i], im[i] = gain[i] * real[0, i], gain[i] * real[1, i]
                elif method == PROBABILITY:
                    for i in range(len(re)):
                        a = _normal_cdf(k * gain[i] * up[i] - k, tail)
                        b = _normal_cdf(k * gain[i] * down[i] - k, tail)
                        re[i], im[i] = a * up_re[i] + b * down_re[i], a * up_im[i] + b * down_im[i]
                else:
                    above, below = criteria[case, w], criteria[case, -w]
                    for i in range(len(re)):
                        a = _ONE if k * gain[i] * up[i] - k > above[i] else _ZERO
                        b = _ONE if k * gain[i] * down[i] - k > below[i] else _ZERO
                        re[i], im[i] = a * up_re[i] + b * down_re[i], a * up_im[i] + b * down_im[i]

                own = weights[min(view, len(weights) - 1)]
                if own.shape[1] == 1:
                    _on_slices(own[0, 0], re, im, out[view, case, w])
                else:
                    _on_volumes(own[w], re, im, out[view, case, w])
