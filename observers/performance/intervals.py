"""Intervals with a closed form: on the logit scale, for a proportion, and for an ideal CHO."""

import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from observers.models.observer import hotelling

Tails = tuple[float, float]
"""The chances of a miss below and above an interval. 0 leaves that side open."""


def _logit_shift(value: float, variance: float, errors: float) -> float:
    shift = errors * math.sqrt(variance) / (value * (1 - value))
    return float(scipy.special.expit(math.log(value / (1 - value)) + shift))


def logit_limits(
    value: float, variance: float, critical: float, trials: int
) -> tuple[float, float]:
    """Return 95% limits that are `critical` standard errors either side on the logit scale.

    At 0 or 1 the sample shows no variance. The limit is then the exact one for that outcome in
    all of `trials` independent trials.
    """
    if not 0 < value < 1:
        bound = 0.025 ** (1 / trials)
        return (bound, 1.0) if value else (0.0, 1 - bound)
    low, high = (_logit_shift(value, variance, side * critical) for side in (-1, 1))
    return min(low, value), max(high, value)


def _check(tails: Tails) -> None:
    if len(tails) != 2 or min(tails) < 0 or not 0 < sum(tails) < 1:
        raise ValueError(f"tails must be two chances, such as (0.025, 0.025), not {tails}")


class Proportion(NamedTuple):
    """A proportion, or a difference of two, with its limits and variance."""

    value: float
    low: float
    high: float
    variance: float


def binomial_interval(
    success: ArrayLike, other: ArrayLike | None = None, *, tails: Tails = (0.025, 0.025)
) -> Proportion:
    """Return the proportion of independent 0/1 trials that succeeded, with a logit interval.

    With `other`, a second reader's outcomes on the same trials, return other minus success with
    a normal interval. Both are those of IQmodelo's `binProp_CI`, except that all or none correct
    gets the exact limit.
    """
    _check(tails)
    outcomes = np.array([success] if other is None else [success, other], np.float64)
    if outcomes.ndim != 2 or outcomes.shape[1] < 2 or not np.isin(outcomes, (0, 1)).all():
        raise ValueError("give at least 2 trials, each as 0 or 1")
    trials = outcomes[0] if other is None else outcomes[1] - outcomes[0]
    value, variance = float(trials.mean()), float(trials.var(ddof=1) / len(trials))
    errors = (float(scipy.special.ndtri(tails[0])), -float(scipy.special.ndtri(tails[1])))
    if other is not None:
        error = math.sqrt(variance)
        low, high = (float(np.clip(value + z * error if error else value, -1, 1)) for z in errors)
    elif variance:
        low, high = (_logit_shift(value, variance, z) for z in errors)
    else:
        low, high = value * tails[0] ** (1 / len(trials)), 1 - tails[1] ** (1 / len(trials))
        high = max(high, value)
    return Proportion(value, low, high, variance)


class ExactInterval(NamedTuple):
    """The detectability of a CHO after unlimited training, as d' and as AUC."""

    d_prime: float
    d_prime_low: float
    d_prime_high: float
    auc: float
    auc_low: float
    auc_high: float


def exact_cho_interval(
    absent: ArrayLike, present: ArrayLike, *, tails: Tails = (0.025, 0.025)
) -> ExactInterval:
    """Return the exact interval from (case, channel) outputs, as IQmodelo's `exactCI_CHO` does.

    It inverts the noncentral F distribution of Hotelling's statistic, and so holds for
    independent Gaussian cases with one covariance. No case is held out: the point estimate is
    biased upward, and with no signal may lie above the interval.
    """
    _check(tails)
    classes = [np.asarray(c, np.float64).reshape(np.shape(c)[0], -1) for c in (absent, present)]
    (m, p), n = classes[0].shape, len(classes[1])
    if m + n <= p + 3 or min(m, n) < 2:
        raise ValueError(f"the exact interval for {p} channels needs more than {p + 3} cases")
    difference = classes[1].mean(axis=0) - classes[0].mean(axis=0)
    centred = np.concatenate([c - c.mean(axis=0) for c in classes])
    if not np.isfinite(centred).all() or not (sizes := np.linalg.norm(centred, axis=0)).all():
        raise ValueError("the exact interval needs finite channel outputs that all vary")
    unit, difference = centred / sizes, difference / sizes
    squared = float(difference @ hotelling(difference, unit.T @ unit / (m + n - 2)))
    scale, freedom = m * n / (m + n), m + n - p - 1
    statistic = squared * scale * freedom / (p * (m + n - 2))

    def limit(chance: float) -> float:
        def excess(root: float) -> float:
            below = scipy.special.ncfdtr(p, freedom, root**2, statistic)
            return float(np.nan_to_num(below)) - chance  # SciPy gives NaN where it underflows.

        if excess(1e-3) <= 0:
            return 0.0
        top = math.sqrt(p * statistic) + 1
        while excess(top) > 0:
            top *= 2
        return float(scipy.optimize.brentq(excess, 1e-3, top, xtol=1e-10)) / math.sqrt(scale)

    d_primes = (
        math.sqrt(squared * (m + n - p - 3) / (m + n - 2)),
        limit(1 - tails[0]) if tails[0] else 0.0,
        limit(tails[1]) if tails[1] else math.inf,
    )
    return ExactInterval(*d_primes, *(math.erfc(-d / 2) / 2 for d in d_primes))
