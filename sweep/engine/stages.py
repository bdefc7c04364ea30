"""A case on its way to the observer: signal, blur, noise, and the display that shows it."""

import functools
from dataclasses import dataclass

import numpy as np

from observers.draws import Draws
from observers.geometry import Sampling
from observers.imaging.acquisition import Acquisition, remove_mean, white_noise
from observers.imaging.backgrounds import Background
from observers.imaging.signals import Signal
from observers.imaging.tomosynthesis.simulation import Simulation
from observers.settings import Array
from observers.vision import Sight, Vision
from observers.vision.perception import detection_draws, neural_noise
from sweep.scans.recipe import known_signal
from sweep.study import Point

_NO_VISION = Vision(method="none")


@dataclass(frozen=True, eq=False)
class Setting:
    """What the stages know about a source. It is small enough to go with every task."""

    sampling: Sampling
    seed: int
    mean: float
    variance: float
    adds_signal: bool
    stored_signal: Array | None
    background: Background | None
    scan: Simulation | None = None

    def signal(self, point: Point, variant: int, *, matched: bool = False) -> Array | None:
        """Return the known signal after blur, or None if it is not known.

        To be `matched` to, a signal of amplitude 0 still has its shape.
        """
        known: Array | None
        if self.scan:
            known = known_signal(self.scan, variant, matched)
        elif point.signal is None or not self.adds_signal:
            known = self.stored_signal
        else:
            amplitude = point.signal.amplitude or float(matched)
            unit = point.signal.model_copy(update={"amplitude": 1.0})
            known = amplitude * _profile(unit, self.sampling, variant)
        return None if known is None else point.acquisition.blur(known, self.sampling)

    def variants(self, point: Point) -> int:
        """Return how many different signals the task has."""
        return point.signal.variant_count if point.signal else 1

    def sight(self, point: Point) -> Sight | None:
        """Return the display with its window, and the reader; None where pixels are read."""
        if point.display is None:
            return None
        window = point.display.window_for(self.mean, self.variance, point.acquisition.noise_level)
        return Sight(window, self.mean, point.display, point.viewing, point.vision or _NO_VISION)


@functools.lru_cache(maxsize=8)
def _profile(signal: Signal, sampling: Sampling, variant: int) -> Array:
    return signal.profile(sampling, variant)


class Handful:
    """A few cases of one class. What several points share is computed once."""

    def __init__(self, setting: Setting, stored: Array, present: bool, indices: Array) -> None:
        self.present, self.indices = present, indices
        self._setting, self._stored = setting, stored
        self._shape = setting.sampling.shape
        self._draws = Draws(setting.seed, present, indices.tolist())
        self._blurred: tuple[float, Array] | None = None
        self._noise: tuple[tuple[float, float], Array] | None = None

    @functools.cached_property
    def _white(self) -> Array:
        return white_noise(self._draws, self._shape)

    @functools.cached_property
    def neural_noise(self) -> Array:
        """Return the field that `lf_noise` scales and adds to the perceived stack."""
        return neural_noise(self._draws, self._shape)

    @functools.cached_property
    def criteria(self) -> Array:
        """Return the draws that `mc` compares each bin with."""
        return detection_draws(self._draws, self._shape)

    def acquire(self, acquisition: Acquisition, signal: Array | None, without_mean: bool) -> Array:
        """Return float64 pixel values. `signal`, already blurred, is added to present cases.

        `without_mean` puts the store's mean in place of each case's own.
        """
        sampling = self._setting.sampling
        if self._blurred is None or self._blurred[0] != acquisition.blur_mm:
            stored = self._stored.astype(np.float64) if acquisition.blur_mm else self._stored
            self._blurred = acquisition.blur_mm, acquisition.blur(stored, sampling)
        noise = None
        if acquisition.noise_level:
            widths = acquisition.noise_blur_mm, acquisition.noise_blur_slices
            if self._noise is None or self._noise[0] != widths:
                self._noise = widths, acquisition.smooth_noise(self._white, sampling)
            noise = self._noise[1]
        background = self._blurred[1]
        if noise is None:
            pixels = background.astype(np.float64)
        else:
            pixels = np.multiply(noise, acquisition.noise_level, dtype=np.float64)
            pixels += background
        if self.present and self._setting.adds_signal and signal is not None:
            pixels += signal
        return remove_mean(pixels, self._setting.mean) if without_mean else pixels
