"""Rules about pixel values: which are tissue, and what the labels of a phantom stand for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from observers.settings import Array
from sweep.errors import InputError


def _among(pixels: Array, ranges: list[tuple[float, float]]) -> Array:
    found = np.zeros(pixels.shape, bool)
    for low, high in ranges:
        found |= (pixels >= low) & (pixels <= high)
    return found


def _range(text: str) -> tuple[float, float]:
    low, colon, high = text.strip().partition(":")
    ends = (float(low or "-inf"), float(high or "inf")) if colon else (float(low), float(low))
    if not ends[0] <= ends[1]:
        raise ValueError(text)
    return ends


def tissue_test(text: str, fraction: float) -> Callable[[Array], bool]:
    """Return what tells whether enough of a region has the values that --tissue lists."""
    if text.strip().lower() == "all":
        return lambda region: True
    try:
        ranges = [_range(item) for item in text.split(",")]
    except ValueError:
        raise InputError(
            f"--tissue is '{text}'; give values and ranges such as 1,29,88:225 or 50:, or all"
        ) from None
    return lambda region: bool(_among(region, ranges).mean() >= fraction)


@dataclass(frozen=True)
class ValueMap:
    """The table of --values. The first rule that fits a pixel gives its value."""

    rules: tuple[tuple[tuple[float, float], float], ...]

    @classmethod
    def parse(cls, text: str) -> "ValueMap":
        """Read rules written as 1=1000,29:33=1500,other=1600."""
        try:
            pairs = [item.lower().split("=") for item in text.split(",")]
            rules = [(_range(old.replace("other", ":")), float(new)) for old, new in pairs]
            if not all(math.isfinite(new) for _, new in rules):
                raise ValueError(text)
        except ValueError:
            raise InputError(
                f"--values is '{text}'; give rules such as 1=1000,29:33=1500,other=1600"
            ) from None
        return cls(tuple(sorted(rules, key=lambda rule: rule[0] == (-math.inf, math.inf))))

    @property
    def dtype(self) -> np.dtype:
        """Return a type that holds every new value exactly."""
        whole = all(new.is_integer() and abs(new) < 2**15 for _, new in self.rules)
        return np.dtype("i2" if whole else "f8")

    def __call__(self, pixels: Array) -> Array:
        """Replace every pixel."""
        fits = [_among(pixels, [old]) for old, _ in self.rules]
        if (left := ~np.logical_or.reduce(fits)).any():
            raise InputError(
                f"--values has no rule for its value {pixels[left][0]}; add one, or other=VALUE"
            )
        return np.select(fits, [self.dtype.type(new) for _, new in self.rules]).astype(self.dtype)
