"""Backgrounds made of lumps at random places, which are not Gaussian.

Lumps sit on the pixel grid and wrap around the edges. Campbell's theorem gives the power
spectrum, and so the scale that makes the SD what was asked.
"""

import functools
from abc import abstractmethod
from typing import ClassVar

import numpy as np
import scipy
from pydantic import Field, PositiveFloat

from observers.imaging.backgrounds import Background
from observers.settings import Array


class _Lumps(Background):
    orientations: ClassVar[int] = 1

    @abstractmethod
    def lump(self, z: Array, y: Array, x: Array, angle: float) -> Array: ...

    @abstractmethod
    def places(self, random: np.random.Generator) -> Array:
        """Draw rows of (orientation, slice, row, col)."""

    @abstractmethod
    def place_power(self) -> Array | float:
        """Return the expected |FFT|^2 of the places, summed over orientations."""

    @abstractmethod
    def expected_lumps(self) -> float: ...

    def check(self) -> None:
        self.spacing_mm()

    def spacing_mm(self) -> Array:
        key = "images.lump_mm"
        self.sampling.depths_mm(key)
        return np.array([self.slice_mm or 1.0, self.sampling.pixel(key), self.sampling.pixel(key)])

    def spectrum(self) -> Array:
        return (np.abs(_lump_spectra(self)) ** 2).mean(axis=0) * self.place_power()

    def field(self, random: np.random.Generator) -> Array:
        shape = self.sampling.shape
        counts = np.zeros((self.orientations, *shape), np.float32)
        np.add.at(counts, tuple(self.places(random).T), 1)
        counts -= self.expected_lumps() / counts.size
        spectra = _lump_spectra(self)[..., : shape[2] // 2 + 1]
        total = (scipy.fft.rfftn(counts, axes=(1, 2, 3)) * spectra).sum(axis=0)
        return scipy.fft.irfftn(total, shape) / _sd(self)


@functools.lru_cache(maxsize=2)
def _lump_spectra(background: _Lumps) -> Array:
    sizes = zip(background.sampling.shape, background.spacing_mm(), strict=True)
    z, y, x = np.ix_(*(np.fft.fftfreq(n) * n * step for n, step in sizes))
    angles = np.pi * np.arange(background.orientations) / background.orientations
    lumps = np.array([background.lump(z, y, x, angle) for angle in angles], np.float32)
    return scipy.fft.fftn(lumps, axes=(1, 2, 3))


@functools.lru_cache(maxsize=2)
def _sd(background: _Lumps) -> float:
    spectrum = background.spectrum()
    return float(np.sqrt(spectrum.mean() / spectrum.size))


class Lumpy(_Lumps):
    """A Poisson number of Gaussian lumps, placed uniformly."""

    generate: str = "lumpy"
    lumps: float = Field(default=100.0, gt=0, le=1e6, description="Mean number in a case.")
    lump_mm: PositiveFloat = Field(default=1.0, description="A lump's SD.")

    def lump(self, z: Array, y: Array, x: Array, angle: float) -> Array:
        """Return a round Gaussian."""
        return np.exp(-(z**2 + y**2 + x**2) / (2 * self.lump_mm**2))

    def places(self, random: np.random.Generator) -> Array:
        """Place each lump on its own."""
        return random.integers((1, *self.sampling.shape), size=(random.poisson(self.lumps), 4))

    def place_power(self) -> float:
        """Independent places have a flat spectrum."""
        return self.lumps

    def expected_lumps(self) -> float:
        """Return the mean number of lumps in a case."""
        return self.lumps


class ClusteredLumpy(_Lumps):
    """Clusters of elongated lumps, exp(-alpha r^beta / L) with r and L in pixels.

    L is the radius, in the direction of r, of an ellipse with the half-axes `lump_mm` and
    `lump_mm / elongation`. The lumps of one cluster share one of 16 orientations.
    """

    orientations: ClassVar[int] = 16

    generate: str = "clustered_lumpy"
    clusters: float = Field(default=150.0, gt=0, le=1e4, description="Mean number in a case.")
    lumps: float = Field(default=20.0, gt=0, le=1e3, description="Mean number in a cluster.")
    cluster_mm: PositiveFloat = Field(default=3.6, description="SD of a cluster's spread.")
    lump_mm: PositiveFloat = Field(default=1.5, description="A lump's long half-axis.")
    elongation: float = Field(default=2.5, ge=1, description="Long over short half-axis.")
    alpha: PositiveFloat = Field(default=2.1, description="How fast a lump fades.")
    beta: float = Field(default=0.5, gt=0, le=4, description="The power of r in that fading.")

    def lump(self, z: Array, y: Array, x: Array, angle: float) -> Array:
        """Return a lump whose long axis lies in the plane, at `angle`."""
        pixel = self.spacing_mm()[1]
        squared = z**2 + y**2 + x**2
        along = (x * np.cos(angle) + y * np.sin(angle)) ** 2
        cosine2 = np.divide(along, squared, out=np.ones_like(squared), where=squared > 0)
        radius = self.lump_mm / pixel / np.sqrt(cosine2 + (1 - cosine2) * self.elongation**2)
        return np.exp(-self.alpha * (np.sqrt(squared) / pixel) ** self.beta / radius)

    def places(self, random: np.random.Generator) -> Array:
        """Scatter each cluster's lumps about its centre."""
        bounds = (self.orientations, *self.sampling.shape)
        centres = random.integers(bounds, size=(random.poisson(self.clusters), 4))
        places = np.repeat(centres, random.poisson(self.lumps, len(centres)), axis=0)
        spread = random.normal(0, self.cluster_mm / self.spacing_mm(), (len(places), 3))
        places[:, 1:] += np.rint(spread).astype(np.int64)
        return places % bounds

    def place_power(self) -> Array:
        """Lumps of one cluster add in phase at wavelengths longer than the cluster."""
        sizes = zip(self.sampling.shape, self.spacing_mm(), strict=True)
        z, y, x = np.ix_(*(np.fft.fftfreq(n, step) for n, step in sizes))
        coherent = np.exp(-((2 * np.pi * self.cluster_mm) ** 2) * (z**2 + y**2 + x**2))
        return self.clusters * self.lumps * (1 + self.lumps * coherent)

    def expected_lumps(self) -> float:
        """Return the mean number of lumps in a case."""
        return self.clusters * self.lumps
