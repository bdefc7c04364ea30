"""Poisson counts as a rising function of one normal draw, so that exposures share their noise."""

import math

import numpy as np
from numba import njit

from observers.settings import Array

SUMMED_BELOW = 100.0


@njit(cache=True, nogil=True)
def _summed(mean: float, normal: float) -> float:
    chance = min(0.5 * math.erfc(-normal / math.sqrt(2)), 1 - 1e-12)
    term = total = math.exp(-mean)
    count = 0.0
    while total < chance:
        count += 1
        term *= mean / count
        total += term
    return count


@njit(cache=True, nogil=True)
def poisson(means: Array, normals: Array) -> Array:
    """Return the Poisson quantile of each mean, at the probability of each normal value.

    Small means are inverted by summing, and large ones by the Cornish-Fisher series.
    """
    counts = np.empty(len(means), np.float32)
    for i in range(len(means)):
        mean, w = np.float64(means[i]), np.float64(normals[i])
        if mean < SUMMED_BELOW:
            counts[i] = _summed(mean, w)
        else:
            root = math.sqrt(mean)
            counts[i] = np.floor(mean + root * w + (2 + w * w) / 6 - w * (2 + w * w) / (72 * root))
    return counts
