"""The masker's power, quickly: one matrix product, or for large images a convolution."""

import functools

import numpy as np
import scipy

from observers.settings import Array
from observers.vision.masking import log_weight, weight_blocks
from observers.vision.pairs import conjugate_pairs

DENSE_PAIRS = 2600
"""Up to this many frequencies, about 72x72 pixels, the weights are kept as a matrix."""
_LOG_STEP = 0.04


@functools.lru_cache(maxsize=8)
def radial_order(rows: int, cols: int) -> Array:
    """Return the pairs from the lowest frequency up. Channels mostly need only the first."""
    pairs = conjugate_pairs(rows, cols)
    return np.argsort(np.hypot(pairs.fy, pairs.fx), kind="stable")


def masker_power(power: Array, rows: int, cols: int, width_deg: float, count: int) -> Array:
    """Return m_n^2 of the first `count` pairs in radial order, from M of shape (case, pair)."""
    if power.shape[1] <= DENSE_PAIRS:
        return power @ _weights(rows, cols, width_deg, power.dtype)[:count].T
    return _log_polar(rows, cols, width_deg)(power)[:, radial_order(rows, cols)[:count]]


@functools.lru_cache(maxsize=4)
def _weights(rows: int, cols: int, width_deg: float, dtype: np.dtype) -> Array:
    blocks = weight_blocks(conjugate_pairs(rows, cols), radial_order(rows, cols), width_deg)
    # Smaller weights add nothing, and their subnormal products are slow.
    return np.concatenate([np.where(b < 1e-16, 0, b).astype(dtype) for b in blocks])


def _cubic(place: Array) -> tuple[Array, Array]:
    """Return the four nodes about each place, and their Lagrange weights."""
    below = np.floor(place)
    t = (place - below)[:, None]
    weights = np.hstack(
        [
            -t * (t - 1) * (t - 2) / 6,
            (t + 1) * (t - 1) * (t - 2) / 2,
            -(t + 1) * t * (t - 2) / 2,
            (t + 1) * t * (t - 1) / 6,
        ]
    )
    return below.astype(np.int32)[:, None] + np.arange(-1, 3, dtype=np.int32), weights


def _autocorrelation(weights: Array) -> Array:
    sums = [(weights[:, lag:] * weights[:, : 4 - lag]).sum(axis=1) for lag in range(4)]
    return np.stack(sums[:0:-1] + sums, axis=1)


class _LogPolar:
    """The weights depend only on the ratio of two frequencies and the angle between them, so on
    a grid of log frequency and angle their sum is a convolution."""

    def __init__(self, rows: int, cols: int, width_deg: float) -> None:
        pairs = conjugate_pairs(rows, cols)
        self.size = pairs.size[1:]
        log_radius = np.log(np.hypot(pairs.fy, pairs.fx)[1:])
        angles = scipy.fft.next_fast_len(int(180 / min(width_deg / 6, 2)), real=True)
        ring, ring_weight = _cubic((log_radius - log_radius.min()) / _LOG_STEP + 1)
        ray, ray_weight = _cubic(np.arctan2(pairs.fy, pairs.fx)[1:] / np.pi * angles)
        self.used = (int(ring.max()) + 1, angles)
        self.padded = (scipy.fft.next_fast_len(2 * self.used[0]), angles)

        nodes = ring[:, :, None] * angles + ray[:, None, :] % angles
        shares = ring_weight[:, :, None] * ray_weight[:, None, :]
        self.interpolate = scipy.sparse.csr_array(
            (shares.ravel(), nodes.ravel(), np.arange(len(nodes) + 1) * 16),
            shape=(len(nodes), self.used[0] * angles),
        )
        ratio = np.exp(-_LOG_STEP * np.fft.fftfreq(self.padded[0], 1 / self.padded[0]))
        apart = np.pi * np.abs(np.fft.fftfreq(angles))
        kernel = np.exp(log_weight(ratio[:, None], apart, width_deg))
        self.transfer = scipy.fft.rfft2(kernel)
        near = kernel[np.ix_(range(-3, 4), range(-3, 4))]
        self.own = ((_autocorrelation(ring_weight) @ near) * _autocorrelation(ray_weight)).sum(1)
        self.total = self._sum(np.ones(len(nodes)))

    def _sum(self, power: Array) -> Array:
        """Return each frequency's weighted sum over all the others."""
        power = power * self.size
        spread = (self.interpolate.T @ power).reshape(self.used)
        summed = scipy.fft.irfft2(scipy.fft.rfft2(spread, self.padded) * self.transfer, self.padded)
        return self.interpolate @ summed[: self.used[0]].ravel() - self.own * power

    def __call__(self, power: Array) -> Array:
        masker = np.zeros(power.shape)
        for out, case in zip(masker, power, strict=True):
            out[1:] = np.maximum(self._sum(case[1:].astype(np.float64)) / self.total, 0)
        return masker


_log_polar = functools.lru_cache(maxsize=2)(_LogPolar)
