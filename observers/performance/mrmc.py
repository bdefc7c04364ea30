"""Multi-reader, multi-case estimates, whose variance covers new readers and new cases."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from observers.performance.mrmc_moments import Moments, binary_moments, rating_moments
from observers.settings import Array

NORMAL_ABOVE_DF = 50
"""Like iMRMC, use the normal distribution beyond this many degrees of freedom."""


@dataclass(frozen=True)
class Spread:
    """A variance estimate and what follows from it. One that is not positive gives no interval."""

    variance: float | None = None
    df: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None

    @property
    def standard_error(self) -> float | None:
        """Return the root of the variance, unless that is negative or unknown."""
        return None if self.variance is None or self.variance < 0 else math.sqrt(self.variance)


@dataclass(frozen=True)
class Estimate(Spread):
    """A figure with its unbiased variance, and with the biased one (iMRMC's MLE) beside it."""

    value: float = math.nan
    biased: Spread = Spread()


@dataclass(frozen=True)
class Analysis:
    """A reader study, from which any modality or difference can be estimated."""

    pooled: Moments
    readers: list[Moments]
    chance: float

    def estimate(
        self,
        modality: int = 0,
        minus: int | None = None,
        *,
        reader: int | None = None,
        level: float = 0.95,
    ) -> Estimate:
        """Estimate one modality, tested against chance, or a difference, tested against zero.

        With `reader`, the figure is that reader's own and its variance covers new cases only.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        moments = self.pooled if reader is None else self.readers[reader]
        signs = contrast(moments, modality, minus)
        terms = [(m, n, signs[m] * signs[n]) for m in signs for n in signs]
        value = float(sum(sign * moments.mean(m) for m, sign in signs.items()))
        null = self.chance if minus is None else 0.0

        dfs = {
            index: min(round(1 / moments.share(index, m, m) - 1) for m in signs)
            for index in moments.indices
        }
        noise = Fraction(0)
        for index, df in dfs.items():
            of_means = sum(
                sign * (moments.biased(index, m, n) - moments.biased("", m, n))
                for m, n, sign in terms
                if moments.share(index, m, n)
            )
            noise += Fraction(of_means) ** 2 / max(df, 1) ** 3
        least_df = max(min(dfs.values()), 1)

        def spread(variance: Fraction) -> Spread:
            if variance <= 0:
                return Spread(float(variance))
            df = max(float(variance**2 / noise) if noise else 0.0, float(least_df))
            return _test(value, null, float(variance), df, level)

        unbiased = Fraction(0)
        for m, n, sign in terms:
            covariance = moments.covariance(m, n)
            if covariance is None:
                return Estimate(value=value)
            unbiased += sign * covariance
        biased = Fraction(sum(sign * moments.biased_covariance(m, n) for m, n, sign in terms))
        return Estimate(**vars(spread(unbiased)), value=value, biased=spread(biased))


def contrast(moments: Moments, modality: int, minus: int | None) -> dict[int, int]:
    """Return the sign of each modality in a figure, having checked that it was read."""
    if modality == minus:
        raise ValueError("a difference needs two different modalities")
    signs = {modality: 1} if minus is None else {modality: 1, minus: -1}
    for m in signs:
        if not moments.sizes[m]:
            raise ValueError(f"modality {m} has no readings, or lacks a class")
    return signs


def _test(value: float, null: float, variance: float, df: float, level: float) -> Spread:
    error, tail = math.sqrt(variance), (1 + level) / 2
    statistic = -abs(value - null) / error
    if df > NORMAL_ABOVE_DF:
        quantile, p_value = ndtri(tail), 2 * ndtr(statistic)
    else:
        quantile, p_value = stdtrit(math.floor(df), tail), 2 * stdtr(math.floor(df), statistic)
    half = float(quantile) * error
    return Spread(variance, df, value - half, value + half, float(p_value))


def _readings(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values, np.float64)
    if array.ndim not in (2, 3) or not array.size:
        raise ValueError(
            f"{name} must be (reader, case) or (modality, reader, case), not {array.shape}"
        )
    return array.reshape(-1, *array.shape[-2:])


def one_shot(absent: ArrayLike, present: ArrayLike) -> Analysis:
    """Analyse ratings by Gallas's one-shot U-statistic method, as iMRMC does.

    `absent` and `present` are (reader, case) or (modality, reader, case), with NaN where a
    reader did not read a case, so split-plot and unpaired designs need nothing more. The AUC is
    the mean success over every reader's pairs of cases, a tie counting a half. Its variance is
    AUC^2 less the mean product of successes that share no reader and no case.
    """
    absent, present = _readings(absent, "absent"), _readings(present, "present")
    if absent.shape[:2] != present.shape[:2]:
        raise ValueError(
            f"absent {absent.shape} and present {present.shape} must have the same "
            "modalities and readers"
        )
    return Analysis(*rating_moments(absent, present), chance=0.5)


def proportion(correct: ArrayLike, *, chance: float = 0.5) -> Analysis:
    """Analyse successes in the same way: forced-choice trials, or hits on present cases.

    `correct` is (reader, case) or (modality, reader, case), and holds 1, 0, or NaN for unread.
    """
    correct = _readings(correct, "correct")
    if not np.isin(correct[~np.isnan(correct)], (0, 1)).all():
        raise ValueError("correct must hold only 1, 0 and NaN")
    return Analysis(*binary_moments(correct), chance=chance)
