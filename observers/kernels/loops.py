"""The inner loops of the fused path. Each runs over columns, so that it is vectorised.

A column is one spatial frequency, turned by a phase so that the templates' weights on it are
real. Its values over the slices have a real and an imaginary part, each with a temporal spectrum
on w >= 0, scaled to modulation. Their sum and difference are the bins at +w and -w, which share
a threshold. The templates see only the real part of what is perceived.
"""

from typing import Any

import numba
import numpy as np
import scipy

from observers.settings import Array

LINEAR, PROBABILITY, MONTE_CARLO = range(3)

_jit = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
_inline = numba.njit(inline="always", fastmath=True, error_model="numpy")
_ZERO, _HALF, _ONE, _REACH = map(np.float32, (0, 0.5, 1, 8))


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
def slice_power(planes: Array, out: Array) -> None:
    """Sum |planes|^2 over the slices. `planes` is (case, slice, 2 * bin), real and imaginary."""
    for case in range(len(planes)):
        total = np.zeros(planes.shape[2], np.float32)
        for plane in planes[case]:
            for i in range(len(total)):
                total[i] += plane[i] * plane[i]
        for i in range(out.shape[1]):
            out[case, i] = total[2 * i] + total[2 * i + 1]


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


@_inline
def _polar(real: Array, imag: Array, sign: Any, empty: Any, out: Array) -> None:
    """Write the modulation of the bins at +w or -w, and half of their phase factors."""
    for i in range(out.shape[1]):
        re, im = real[0, i] - sign * imag[1, i], real[1, i] + sign * imag[0, i]
        size = np.sqrt(re * re + im * im)
        half = _HALF / size if size > empty else _ZERO
        out[0, i], out[1, i], out[2, i] = size, re * half, im * half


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
    out: Array,
) -> None:
    """Write the templates' outputs at each temporal frequency into (view, case, w, 2, channel).

    `parts` is (case, part, w, 2, column); `masker` (case, column), or empty without masking;
    `criteria` (case, slice, column); `sensitivity` (w, view, column). `weights` is
    (view or 1, w, channel, 2, column), or (view or 1, 1, channel, 1, column) on single slices.
    """
    columns = parts.shape[4]
    ahead, behind = np.empty((3, columns), np.float32), np.empty((3, columns), np.float32)
    gains, re, im = (
        np.empty(columns, np.float32),
        np.empty(columns, np.float32),
        np.empty(columns, np.float32),
    )
    for w in range(parts.shape[2]):
        for case in range(len(parts)):
            real = parts[case, 0, w]
            if method != LINEAR:
                _polar(real, parts[case, 1, w], _ONE, empty[case], ahead)
                _polar(real, parts[case, 1, w], -_ONE, empty[case], behind)
            for view in range(len(ks)):
                k, gain = ks[view], sensitivity[w, view]
                if len(masker):
                    power = masker[case]
                    for i in range(columns):
                        s = gain[i]
                        gains[i] = s / np.sqrt(_ONE + (k * s) * (k * s) * power[i])
                    gain = gains

                if method == LINEAR:
                    for i in range(columns):
                        re[i], im[i] = gain[i] * real[0, i], gain[i] * real[1, i]
                elif method == PROBABILITY:
                    for i in range(columns):
                        a = _normal_cdf(k * gain[i] * ahead[0, i] - k, tail)
                        b = _normal_cdf(k * gain[i] * behind[0, i] - k, tail)
                        re[i] = a * ahead[1, i] + b * behind[1, i]
                        im[i] = a * ahead[2, i] + b * behind[2, i]
                else:
                    up, down = criteria[case, w], criteria[case, -w]
                    for i in range(columns):
                        a = _ONE if k * gain[i] * ahead[0, i] - k > up[i] else _ZERO
                        b = _ONE if k * gain[i] * behind[0, i] - k > down[i] else _ZERO
                        re[i] = a * ahead[1, i] + b * behind[1, i]
                        im[i] = a * ahead[2, i] + b * behind[2, i]

                own, at, last = (
                    min(view, len(weights) - 1),
                    min(w, weights.shape[1] - 1),
                    weights.shape[3] - 1,
                )
                for channel in range(weights.shape[2]):
                    first, second = _ZERO, _ZERO
                    for i in range(columns):
                        first += weights[own, at, channel, 0, i] * re[i]
                        second += weights[own, at, channel, last, i] * im[i]
                    out[view, case, w, 0, channel], out[view, case, w, 1, channel] = first, second
