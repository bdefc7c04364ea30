"""Lesions of random shape: masses and clusters of calcifications."""

from collections.abc import Callable

import numpy as np
from pydantic import Field, PositiveFloat

from observers.draws import generator
from observers.geometry import Sampling
from observers.imaging.signals import Signal, ball, cover
from observers.settings import Array

Solid = Callable[[float, Array, Array], Array]


class RandomLesion(Signal):
    """A lesion whose shape is drawn from `pattern`, and is the same at every size."""

    pattern: int = Field(default=0, ge=0, description="Another number gives another shape.")
    variants: int = Field(
        default=1,
        ge=1,
        le=200,
        description="Shapes in the task, from `pattern` on. With several, the signal is known "
        "exactly but variable: case i has shape i mod `variants`, and each its own template.",
    )

    @property
    def variant_count(self) -> int:
        """Return the number of different signals in the task."""
        return self.variants

    def random(self, part: str, variant: int) -> np.random.Generator:
        """Return the stream for one part of one shape."""
        return generator(self.pattern + variant, f"lesion {part}")


class Irregular(RandomLesion):
    """A uniform, lobed mass, whose log radius is a smooth random function of direction."""

    shape: str = "irregular"
    diameter_mm: PositiveFloat = Field(description="The mean diameter in the central slice.")
    irregularity: float = Field(default=0.3, ge=0, le=0.6, description="SD of the log radius.")

    def body(self, variant: int) -> tuple[Solid, float]:
        """Return the mass as a solid, and how far it reaches."""
        random = self.random("body", variant)
        waves, phases = random.normal(0, 3, (12, 3)), random.uniform(0, 2 * np.pi, 12)

        def lobes(z: Array | float, y: Array, x: Array) -> Array:
            total = sum(
                np.cos(kz * z + ky * y + kx * x + phase)
                for (kz, ky, kx), phase in zip(waves, phases, strict=True)
            )
            return np.exp(self.irregularity * np.clip(total * np.sqrt(2 / len(waves)), -2.5, 2.5))

        around = np.linspace(-np.pi, np.pi, 721)
        outline = lobes(0.0, np.sin(around), np.cos(around))
        scale = self.diameter_mm / 2 / outline[:-1].mean()

        def inside(z: float, y: Array, x: Array) -> Array:
            if z == 0:  # The central slice, and so every 2-D image, needs only the outline.
                return y**2 + x**2 <= np.interp(np.arctan2(y, x), around, (scale * outline) ** 2)
            r = np.maximum(np.sqrt(z**2 + y**2 + x**2), 1e-12)
            return r <= scale * lobes(z / r, y / r, x / r)

        return inside, scale * np.exp(2.5 * self.irregularity)

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Cut the mass through the middle of each slice."""
        inside, reach = self.body(variant)
        depths = sampling.depths_mm("signal.diameter_mm")
        return cover(sampling, depths, inside, reach_mm=reach, detail_mm=self.diameter_mm)


class Spiculated(Irregular):
    """An irregular mass with thin, tapering spicules that run out from it in the central slice."""

    shape: str = "spiculated"
    irregularity: float = Field(default=0.15, ge=0, le=0.6, description="SD of the log radius.")
    spicules: int = Field(default=12, ge=1, le=100, description="How many.")
    spicule_length: float = Field(
        default=0.6, gt=0, le=3, description="The longest, past the edge, in diameters."
    )

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Join the mass and its spicules, which are cones with their base at its centre."""
        body, reach = self.body(variant)
        random = self.random("spicules", variant)
        angles = 2 * np.pi * (np.arange(self.spicules) + random.random(self.spicules))
        angles /= self.spicules
        tips = self.diameter_mm * (0.5 + self.spicule_length * random.uniform(0.5, 1, len(angles)))
        base = self.diameter_mm / 10

        def inside(z: float, y: Array, x: Array) -> Array:
            solid = body(z, y, x)
            for angle, tip in zip(angles, tips, strict=True):
                along = x * np.cos(angle) + y * np.sin(angle)
                aside = np.hypot(z, y * np.cos(angle) - x * np.sin(angle))
                solid |= (along >= 0) & (aside <= base * (1 - along / tip))
            return solid

        depths = sampling.depths_mm("signal.diameter_mm")
        reach = max(reach, tips.max())
        return cover(sampling, depths, inside, reach_mm=reach, detail_mm=4 * base)


class Calcifications(RandomLesion):
    """Equal spheres scattered in a ball, each moved to the middle of its nearest slice.

    The first is on the central slice, so that an observer of that slice has something to find.
    """

    shape: str = "calcifications"
    diameter_mm: PositiveFloat = Field(description="The diameter of one calcification.")
    cluster_mm: PositiveFloat = Field(default=4.0, description="The diameter of the cluster.")
    count: int = Field(default=6, ge=1, le=200, description="How many.")

    def profile(self, sampling: Sampling, variant: int = 0) -> Array:
        """Draw the places uniformly in the ball."""
        depths = sampling.depths_mm("signal.diameter_mm")
        random = self.random("places", variant)
        covered = np.zeros(sampling.shape)
        for number in range(self.count):
            direction = random.normal(size=3)
            distance = self.cluster_mm / 2 * random.random() ** (1 / 3)
            z, y, x = direction / np.linalg.norm(direction) * distance
            nearest = depths[np.abs(depths - z).argmin()] if number else 0.0
            one = ball(sampling, depths - nearest, self.diameter_mm, (y, x))
            np.maximum(covered, one, out=covered)
        return covered
