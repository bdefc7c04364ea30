"""The masker's power, quickly: a banded product, or for large images a convolution."""

import functools

import numpy as np
import scipy

from observers.kernels import loops
from observers.settings import Array
from observers.vision.masking import log_weight, weight_blocks
from observers.vision.pairs import conjugate_pairs

DENSE_PAIRS = 2600
"""Up to this many frequencies, about 72x72 pixels, the weights are kept in memory."""
_FAINT = 1e-12
_LOG_STEP = 0.04


def masker_power(power: Array, rows: int, cols: int, width_deg: float, targets: Array) -> Array:
    """Return m_n^2 at the pairs `targets`, from M of shape (case, pair)."""
    out = loops.aligned(len(power), len(targets))
    if power.shape[1] > DENSE_PAIRS:
        out[:] = _log_polar(rows, cols, width_deg)(power)[:, targets]
    else:
        sources, starts, weights = _bands(rows, cols, width_deg)
        values = power.astype(np.float32, copy=False).take(sources, axis=1)
        loops.band_sums(weights, starts, targets, values, out)
    return out


@functools.lru_cache(maxsize=4)
def _bands(rows: int, cols: int, width_deg: float) -> tuple[Array, Array, Array]:
    """Return the pairs in order of angle, twice round, and each target's start and weights there.

    Masking reaches only a few widths in angle, so in that order the weights form a band.
    """
    pairs = conjugate_pairs(rows, cols)
    by_angle = np.argsort(np.arctan2(pairs.fy, pairs.fx), kind="stable")
    count, own = len(by_angle), np.argsort(by_angle)
    blocks = weight_blocks(pairs, np.arange(count), width_deg)
    dense = np.concatenate([block.astype(np.float32)[:, by_angle] for block in blocks])
    dense[dense < _FAINT] = 0
    apart = (np.arange(count, dtype=np.int16) - own[:, None].astype(np.int16)) % count
    reach = int(np.minimum(apart, count - apart)[dense > 0].max(initial=0))
    length, starts = min(2 * reach + 1, count), (own - reach) % count
    band = np.take_along_axis(dense, (starts[:, None] + np.arange(length)) % count, axis=1)
    band = np.pad(band, [(0, 0), (0, -length % (2 * loops.LANES))])
    return np.resize(by_angle, count + band.shape[1]), starts, loops.aligned_copy(band)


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
        masker = np.zeros(power.shape, np.float32)
        for out, case in zip(masker, power, strict=True):
            out[1:] = np.maximum(self._sum(case[1:].astype(np.float64)) / self.total, 0)
        return masker


_log_polar = functools.lru_cache(maxsize=2)(_LogPolar)
