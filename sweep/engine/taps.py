"""Where channel outputs are taken from a handful of cases: its pixels, or what is perceived."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from observers.kernels.fused import Lens, Spectra
from observers.models.templates import Templates
from observers.settings import Array, Shape
from observers.vision import Sight
from sweep.engine.stages import Handful


@dataclass(eq=False)
class Shown:
    """A handful on one display, or as pixel values."""

    handful: Handful
    values: Array
    spectra: Spectra | None
    noise_outputs: dict[Templates, Array]
    """Of the handful's neural noise. Every display of that handful shares them."""


class PlainTap:
    """Sets of templates of one shape on pixels or luminance, as one matrix product."""

    dtype: type = np.float64

    def __init__(self, templates: Sequence[Templates]) -> None:
        self.shape = (len(templates), *templates[0].feature_shape)
        self._joined = Templates(
            np.concatenate([t.weights for t in templates]), templates[0].slices
        )

    def outputs(self, shown: Shown) -> Array:
        """Return (set, case, slice, channel)."""
        sets, slices, channels = self.shape
        outputs = self._joined.apply(shown.values)
        return outputs.reshape(-1, slices, sets, channels).transpose(2, 0, 1, 3)


class PerceivedTap:
    """One observer's templates behind many sights, on the fused path."""

    dtype: type = np.float32

    def __init__(
        self, shape: Shape, sights: Sequence[Sight], templates: Sequence[Templates]
    ) -> None:
        self.shape = (len(sights), *templates[0].feature_shape)
        self._templates = templates[:1] if len(set(templates)) == 1 else templates
        self._lens = Lens(shape, sights, self._templates)
        self._noise = np.array([[[[sight.vision.neural_sd]]] for sight in sights], np.float32)

    def outputs(self, shown: Shown) -> Array:
        """Return (sight, case, slice, channel)."""
        assert shown.spectra is not None
        criteria = shown.handful.criteria if self._lens.vision.method == "mc" else None
        outputs = self._lens.features(shown.spectra, criteria)
        if self._noise.any():
            known = shown.noise_outputs
            for templates in self._templates:
                if templates not in known:
                    known[templates] = templates.apply(shown.handful.neural_noise).astype(
                        np.float32
                    )
            outputs += self._noise * np.stack([known[one] for one in self._templates])
        return outputs
