"""Signals, centred in the plane and on slice n // 2."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from pydantic import Field, PositiveFloat, model_validator

from observers.geometry import Sampling, plane_offsets, stack_shape
from observers.settings import Array, ArrayData, SettingError, Settings, Shape

FWHM_PER_SD = math.sqrt(8 * math.log(2))


class Signal(Settings):
    """A lesion: a profile whose peak is 1, times an amplitude."""

    shape: str = Field(description="The kind of signal.")
    amplitude: float = Field(description="The peak before blur, in pixel values.")

    @property
    def variant_count(self) -> int:
        """Return the number of different signals in the task."""
        return 1

    @abstractmethod
    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Return the (slice, row, col) signal for an amplitude of 1."""

    def render(self, sampling: Sampling, variant: int = 0) -> Array:
        """Return the (slice, row, col) signal in pixel values."""
        return self.amplitude * self.profile(sampling, variant)


def cover(
    sampling: Sampling,
    depths_mm: Array,
    inside: Callable[[float, Array, Array], Array],
    *,
    reach_mm: float,
    detail_mm: float,
    centre_mm: tuple[float, float] = (0.0, 0.0),
) -> Array:
    """Return the share of each pixel's area that a solid covers, in the middle of each slice.

    `inside(z, y, x)` takes mm from the solid's centre. The solid ends within `reach_mm`, and
    its finest feature is `detail_mm` wide.
    """
    pixel = sampling.pixel("signal.diameter_mm")
    steps = int(np.clip(np.ceil(32 * pixel / detail_mm), 4, 512))
    within = ((np.arange(steps) + 0.5) / steps - 0.5) * pixel
    offsets = plane_offsets(*sampling.shape[1:])
    axes = [axis.ravel() * pixel - at for axis, at in zip(offsets, centre_mm, strict=True)]
    near = [np.flatnonzero(np.abs(axis) <= reach_mm + pixel / 2) for axis in axes]
    y, x = ((axis[kept, None] + within).ravel() for axis, kept in zip(axes, near, strict=True))
    covered = np.zeros(sampling.shape)
    for plane, z in zip(covered, depths_mm, strict=True):
        if abs(z) <= reach_mm:
            fine = inside(z, y[:, None], x[None, :])
            plane[np.ix_(*near)] = fine.reshape(len(near[0]), steps, len(near[1]), steps).mean(
                (1, 3)
            )
    return covered


def ball(
    sampling: Sampling, depths_mm: Array, diameter_mm: float, at: tuple[float, float] = (0.0, 0.0)
) -> Array:
    """Return a sphere's cover of each slice, given the slices' distances from its centre."""
    radius = diameter_mm / 2
    return cover(
        sampling,
        depths_mm,
        lambda z, y, x: z**2 + y**2 + x**2 <= radius**2,
        reach_mm=radius,
        detail_mm=diameter_mm,
        centre_mm=at,
    )


class Gaussian(Signal):
    """A Gaussian bump; on a stack it is as deep, in mm, as it is wide."""

    shape: str = "gaussian"
    fwhm_mm: PositiveFloat = Field(description="Full width at half maximum.")
    fwhm_slices: PositiveFloat | None = Field(
        default=None, description="The width across slices, to set it apart from `fwhm_mm`."
    )

    def unread(self, shape: Shape) -> dict[str, str]:
        """Depth means nothing to a 2-D image."""
        return {"fwhm_slices": "the images are 2-D"} if shape[0] == 1 else {}

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Sample the Gaussian at the pixels' centres."""
        slices, rows, cols = sampling.shape
        y, x = plane_offsets(rows, cols)
        across = np.hypot(y, x) * sampling.pixel("signal.fwhm_mm") / self.fwhm_mm
        if self.fwhm_slices is None:
            depth = sampling.depths_mm("signal.fwhm_mm") / self.fwhm_mm
        else:
            depth = (np.arange(slices) - slices // 2) / self.fwhm_slices
        return np.exp(-(FWHM_PER_SD**2) / 2 * (depth[:, None, None] ** 2 + across**2))


class Sphere(Signal):
    """A uniform sphere; a 2-D image shows its central section. Edge pixels are part covered."""

    shape: str = "sphere"
    diameter_mm: PositiveFloat = Field(description="The diameter.")

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Cut the sphere through the middle of each slice."""
        return ball(sampling, sampling.depths_mm("signal.diameter_mm"), self.diameter_mm)


class Disc(Sphere):
    """A uniform disc, on the central slice alone. Edge pixels are part covered."""

    shape: str = "disc"

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Cut a sphere through its centre, and put every other slice out of its reach."""
        slices = sampling.shape[0]
        depths = np.where(np.arange(slices) == slices // 2, 0, np.inf)
        return ball(sampling, depths, self.diameter_mm)


class FromFile(Signal):
    """Your own signal, of the same shape as a case. Without `amplitude` it keeps its values."""

    shape: str = "file"
    array: ArrayData = Field(description="A .npy file.")
    zoom: float = Field(
        default=1.0, ge=0.01, le=100, description="Magnification about the centre, on all axes."
    )

    @model_validator(mode="wrap")
    @classmethod
    def _own_peak(cls, given: Any, handler: Any) -> Any:
        if not isinstance(given, dict) or "amplitude" in given:
            return handler(given)
        signal = handler(given | {"amplitude": 1.0})
        # Set in place: pydantic's constructor would discard a copy.
        object.__setattr__(signal, "amplitude", float(np.abs(signal.array.values).max()))
        return signal

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Scale the array to a largest magnitude of 1, then magnify it."""
        values = self.array.values
        if values.ndim > 3 or stack_shape(values.shape) != sampling.shape:
            raise SettingError(
                "signal.array",
                f"has shape {values.shape}, but a case is {sampling.shape} (slices, rows, cols); "
                "pad or crop it to that",
            )
        if not values.any():
            raise SettingError("signal.array", "is zero everywhere; give it the lesion's values")
        values = values.reshape(sampling.shape) / np.abs(values).max()
        if self.zoom == 1:
            return values
        slices, rows, cols = sampling.shape
        centre = np.array([slices // 2, (rows - 1) / 2, (cols - 1) / 2])
        return scipy.ndimage.affine_transform(
            values,
            np.eye(3) / self.zoom,
            centre * (1 - 1 / self.zoom),
            order=1,
            mode="grid-constant",
        )
