"""Poisson counts as a rising function of one normal draw, so that exposures share their noise."""

import math

import numpy as np
from numba import njit

from observers.settings import Array

SERIES_FROM = 5.0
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

    The Cornish-Fisher series gives it. Below a mean of 100, a value that the series' error could
    carry across a whole number is found by summing instead.
    """
    counts = np.empty(len(means), np.float32)
    for i in range(len(means)):
        mean, w = np.float64(means[i]), np.float64(normals[i])
        if mean >= SERIES_FROM:
            root = math.sqrt(mean)
            value = mean + root * w + (2 + w * w) / 6 - w * (2 + w * w) / (72 * root)
            counts[i] = whole = np.floor(value)
            if mean >= SUMMED_BELOW:
                continue
            error = (4 + 2 * w * w + w**4) / (160 * mean)
            if w * w < min(9.0, mean) and error < value - whole < 1 - error:
                continue
        counts[i] = _summed(mean, w)
    return counts
