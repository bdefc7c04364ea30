"""The signal and the noise spectrum, estimated from training cases."""

import numpy as np
import scipy

from observers.settings import Array

_BLOCK_VALUES = 2**21


def periodogram(stacks: Array) -> Array:
    """Return |FFT|^2 of each (..., slice, row, col) case, faded to its edges by half a sine.

    Without that window the jump between opposite edges buries the high frequencies of a steep
    spectrum. The window's mean square is 1.
    """
    shape = stacks.shape[-3:]
    z, y, x = np.ix_(*(np.sin(np.pi * (np.arange(n) + 0.5) / n) for n in shape))
    window = z * y * x
    spectra = scipy.fft.fftn(stacks * (window / np.sqrt(np.mean(window**2))), axes=(-3, -2, -1))
    return spectra.real**2 + spectra.imag**2


class PixelSums:
    """Sums over some (case, slice, row, col) cases of one class. Those of two sets add."""

    def __init__(self, count: int, pixels: Array, power: Array) -> None:
        self.count, self.pixels, self.power = count, pixels, power

    @classmethod
    def of(cls, stacks: Array, chosen: Array, *, power: bool) -> "PixelSums":
        """Sum the pixels of the cases in a mask and, if asked, their periodograms."""
        positions = np.flatnonzero(chosen)
        sums = cls(len(positions), np.zeros(stacks.shape[1:]), np.zeros(stacks.shape[1:]))
        step = max(_BLOCK_VALUES // sums.pixels.size, 1)
        for start in range(0, len(positions), step):
            block = np.asarray(stacks[positions[start : start + step]], np.float64)
            sums.pixels += block.sum(axis=0)
            if power:
                sums.power += periodogram(block).sum(axis=0)
        return sums

    def __add__(self, other: "PixelSums") -> "PixelSums":
        return PixelSums(
            self.count + other.count, self.pixels + other.pixels, self.power + other.power
        )

    @property
    def mean(self) -> Array:
        """Return the mean case."""
        return self.pixels / self.count

    def noise_power(self) -> Array:
        """Return the variance of each bin of a 3-D FFT, scaled so that its mean is a pixel's."""
        of_mean = periodogram(self.pixels) / self.count
        variance = self.power - of_mean
        variance[variance <= 1e-13 * of_mean] = 0  # Only rounding is left.
        return variance / ((self.count - 1) * self.pixels.size)
