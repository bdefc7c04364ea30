"""What an observer declares: its input, what it must know, its templates and its fit."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from observers.geometry import central_run
from observers.models.templates import Templates
from observers.settings import Array, SettingError, Settings, Shape
from observers.vision.perception import Sight

Need = Literal["signal", "noise_power", "known_noise_power", "geometry", "sight"]

VARIANCE_FLOOR = 1e-10
"""No direction in feature space counts as having less than this share of the largest variance."""


@dataclass(frozen=True, eq=False)
class Scene:
    """What an observer may know before it sees a test case. It gets only what it `needs`."""

    shape: Shape
    signal: Array | None = None
    """(slice, row, col) in pixel values: known, or the training cases' mean difference."""
    noise_power: Array | None = None
    """On the bins of a 3-D FFT of pixel values: known, or from the training cases."""
    pixels_per_degree: float | None = None
    sight: Sight | None = None

    def known_signal(self) -> Array:
        """Return the signal, and refuse one that no template can be made of."""
        if self.signal is None or not self.signal.any():
            raise SettingError("kind", "this observer is matched to the signal, which is zero")
        return self.signal


def hotelling(difference: Array, covariance: Array) -> Array:
    """Return covariance^-1 difference, over any leading axes."""
    variances, directions = np.linalg.eigh(covariance)
    largest = variances[..., -1:]
    variances = np.maximum(variances, np.where(largest > 0, VARIANCE_FLOOR * largest, 1))
    along = (difference[..., None, :] @ directions)[..., 0, :] / variances
    return (directions @ along[..., None])[..., 0]


class Observer(Settings):
    """A linear observer: its score is a weighted sum of its templates' outputs."""

    uses_vision: ClassVar[bool] = True
    """False for an observer that reads luminance even when the study has a visual system."""
    is_fitted: ClassVar[bool] = True
    """False for an observer whose weights owe nothing to the training cases."""
    fit_keys: ClassVar[tuple[str, ...]] = ("internal_noise",)
    """Settings that leave the templates alone, so that sweeping them rereads no image."""

    kind: str = Field(description="The kind of observer.")
    internal_noise: float = Field(
        default=0.0,
        ge=0,
        le=1e9,
        description="Adds this times the absent scores' variance to each score.",
    )

    @property
    def needs(self) -> frozenset[Need]:
        """Return what the templates depend on besides the shape of a case."""
        return frozenset()

    @property
    def noisy_channels(self) -> bool:
        """Return whether `channel_variance` adds any noise."""
        return False

    @property
    def is_plain_hotelling(self) -> bool:
        """Return whether this is one noiseless Hotelling stage, as the exact interval needs."""
        return type(self).fit is Observer.fit and not (self.internal_noise or self.noisy_channels)

    def for_shape(self, shape: Shape) -> Self:
        """Return these settings with their defaults resolved, or refuse the shape."""
        return self

    @abstractmethod
    def templates(self, scene: Scene) -> Templates:
        """Return the templates."""

    @abstractmethod
    def feature_shape(self, shape: Shape) -> tuple[int, int]:
        """Return the largest (slice, channel) shape of a case's features."""

    def fitted_size(self, shape: Shape) -> int:
        """Return the size of the largest covariance that `fit` inverts; 0 if it inverts none."""
        slices, channels = self.feature_shape(shape)
        return slices * channels

    def fit(self, difference: Array, covariance: Array) -> Array:
        """Return weights from the training cases; by default Hotelling's.

        `difference` and the weights are (fold, slice, channel); `covariance` is (fold, n, n)
        over the same features, flattened.
        """
        flat = difference.reshape(len(difference), -1)
        return hotelling(flat, covariance).reshape(difference.shape)

    def channel_variance(self, variance: Array, templates: Templates) -> Array:
        """Return the noise of the channels as defined, given their own (..., channel) variance."""
        return np.zeros_like(variance)


class SliceRun(Observer):
    """An observer that reads a run of slices."""

    slices: int | None = Field(
        default=None, ge=1, description="An odd run about the central slice. Unset, all slices."
    )

    @field_validator("slices")
    @classmethod
    def _odd(cls, slices: int | None) -> int | None:
        if slices is not None and slices % 2 == 0:
            raise ValueError(
                f"must be odd, to centre on one slice; use {slices - 1} or {slices + 1}"
            )
        return slices

    def for_shape(self, shape: Shape) -> Self:
        """Refuse a run longer than the stack."""
        if self.slices and self.slices > shape[0]:
            longest = shape[0] - 1 + shape[0] % 2
            raise SettingError(
                "slices", f"is {self.slices}, but a case has {shape[0]}; use at most {longest}"
            )
        return self

    def run(self, shape: Shape) -> range:
        """Return the slices that are read."""
        slices = self.for_shape(shape).slices
        return central_run(shape[0], slices) if slices else range(shape[0])
