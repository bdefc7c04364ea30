"""Intervals with a closed form: on the logit scale, for a proportion, and for an ideal CHO."""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from observers.models.observer import VARIANCE_FLOOR, hotelling

Tails = tuple[float, float]
"""The chances of a miss below and above an interval. 0 leaves that side open."""
TWO_SIDED: Tails = (0.025, 0.025)


@functools.lru_cache(maxsize=64)
def critical_values(tails: Tails, freedom: float = math.inf) -> tuple[float, float]:
    """Return how many standard errors an interval reaches down and up, by Student's t."""
    if len(tails) != 2 or min(tails) < 0 or not 0 < sum(tails) < 1:
        raise ValueError(f"tails must be two chances, such as (0.025, 0.025), not {tails}")
    low, high = (-float(scipy.special.stdtrit(freedom, t)) if t else math.inf for t in tails)
    return low, high


def logit_limits(
    value: float, variance: float, trials: int, tails: Tails, freedom: float = math.inf
) -> tuple[float, float]:
    """Return the limits of a proportion, set on the logit scale.

    At 0 or 1 the sample shows no variance. The limit is then the exact one for that outcome in
    all of `trials` independent trials.
    """
    down, up = critical_values(tails, freedom)
    if not 0 < value < 1:
        return (tails[0] ** (1 / trials), 1.0) if value else (0.0, 1 - tails[1] ** (1 / trials))
    centre, error = math.log(value / (1 - value)), math.sqrt(variance) / (value * (1 - value))
    low, high = scipy.special.expit([centre - reach(down, error), centre + reach(up, error)])
    return min(float(low), value), max(float(high), value)


def reach(critical: float, error: float) -> float:
    """Return critical * error, where an open side stays open even with no error."""
    return critical if math.isinf(critical) else critical * error


class Proportion(NamedTuple):
    """A proportion, or a difference of two, with its limits and variance."""

    value: float
    low: float
    high: float
    variance: float


def binomial_interval(
    success: ArrayLike, other: ArrayLike | None = None, *, tails: Tails = TWO_SIDED
) -> Proportion:
    """Return the proportion of independent 0/1 trials that succeeded, with a logit interval.

    With `other`, a second reader's outcomes on the same trials, return other minus success with
    a normal interval. Both are those of IQmodelo's `binProp_CI`, except that all or none correct
    gets the exact limit.
    """
    outcomes = np.array([success] if other is None else [success, other], np.float64)
    if outcomes.ndim != 2 or outcomes.shape[1] < 2 or not np.isin(outcomes, (0, 1)).all():
        raise ValueError("give at least 2 trials, each as 0 or 1")
    trials = outcomes[0] if other is None else outcomes[1] - outcomes[0]
    value, variance = float(trials.mean()), float(trials.var(ddof=1) / len(trials))
    if other is None:
        low, high = logit_limits(value, variance, len(trials), tails)
    else:
        down, up = (reach(z, math.sqrt(variance)) for z in critical_values(tails))
        low, high = max(value - down, -1.0), min(value + up, 1.0)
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
    absent: ArrayLike, present: ArrayLike, *, tails: Tails = TWO_SIDED
) -> ExactInterval:
    """Return the exact interval from (case, channel) outputs, as IQmodelo's `exactCI_CHO` does.

    It inverts the noncentral F distribution of Hotelling's statistic, and so holds for
    independent Gaussian cases with one covariance. No case is held out: the point estimate is
    biased upward, and with no signal may lie above the interval.
    """
    critical_values(tails)  # Refuses bad tails.
    classes = [np.asarray(c, np.float64).reshape(np.shape(c)[0], -1) for c in (absent, present)]
    (m, p), n = classes[0].shape, len(classes[1])
    if m + n <= p + 3 or min(m, n) < 2:
        raise ValueError(f"the exact interval for {p} channels needs more than {p + 3} cases")
    difference = classes[1].mean(axis=0) - classes[0].mean(axis=0)
    centred = np.concatenate([c - c.mean(axis=0) for c in classes])
    if not np.isfinite(centred).all() or not (sizes := np.linalg.norm(centred, axis=0)).all():
        raise ValueError("the exact interval needs finite channel outputs that all vary")
    unit, difference = centred / sizes, difference / sizes
    p = int(np.linalg.matrix_rank(unit.T @ unit, rtol=VARIANCE_FLOOR, hermitian=True))
    squared = float(difference @ hotelling(difference, unit.T @ unit / (m + n - 2)))
    scale, freedom = m * n / (m + n), m + n - p - 1
    statistic = squared * scale * freedom / (p * (m + n - 2))

    def limit(chance: float) -> float:
        def excess(root: float) -> float:
            if root > 1e4:  # Too far for SciPy's series; the numerator is all but constant.
                return scipy.special.chdtrc(freedom, freedom * root**2 / (p * statistic)) - chance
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
