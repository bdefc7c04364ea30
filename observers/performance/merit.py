"""Figures of merit of a set of scores. Intervals are 95% unless `tails` says otherwise."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from observers.performance.cases import Cases, rank
from observers.performance.intervals import TWO_SIDED, Tails, logit_limits
from observers.settings import Array


class Estimate(NamedTuple):
    """A figure and the limits of its interval."""

    value: float
    low: float
    high: float


class Ratings:
    """Scores of known cases; a higher score favours a present signal, and is never flipped.

    `training_share` is the table's column of that name. Cross-validated cases also train the
    other folds' templates, and every variance is multiplied by 1 + this share to allow for it.
    """

    def __init__(self, scores: ArrayLike, cases: Cases, training_share: float = 0.0) -> None:
        self.scores = np.asarray(scores, np.float64)
        self.cases, self.training_share = cases, training_share
        if self.scores.shape != cases.present.shape or not np.isfinite(self.scores).all():
            raise ValueError("every case needs one finite score")
        self._order = np.argsort(self.scores)
        self._ranks = rank(self.scores, self._order, cases.present, cases.fold)

    @classmethod
    def of(cls, absent: ArrayLike, present: ArrayLike) -> "Ratings":
        """Return the ratings of independent cases, from each class's scores."""
        absent, present = np.asarray(absent), np.asarray(present)
        truth = np.repeat([False, True], [len(absent), len(present)])
        return cls(np.concatenate([absent, present]), Cases(truth))

    @cached_property
    def auc_influence(self) -> tuple[float, Array]:
        """Return the AUC, and what each case adds to its error."""
        cases = self.cases
        beaten = (self._ranks.below + self._ranks.tied / 2) / cases.rivals
        auc = cases.present_mean(beaten)
        return auc, (np.where(cases.present, beaten, 1 - beaten) - auc) * cases.weight

    @property
    def auc_variance(self) -> float:
        """Return the variance of the AUC."""
        return self.cases.variance(self.auc_influence[1]) * (1 + self.training_share)

    @cached_property
    def own_group_gain(self) -> float:
        """Return what pairs of cases from one group add to the AUC. Intervals reach past it."""
        return self.cases.own_group_gain(self.scores, self._order, self._ranks)

    @cached_property
    def pooled(self) -> "Ratings | None":
        """Return these scores as one fold, if intervals must also hold for that analysis.

        A fold of one or two patients gives the AUC within a patient, which is higher.
        """
        cases = self.cases.pooled
        return None if cases is None else Ratings(self.scores, cases, self.training_share)

    def _estimate(self, value: float, influence: Array, gain: float, tails: Tails) -> Estimate:
        variance = self.cases.variance(influence) * (1 + self.training_share)
        trials = int(self.cases.class_groups.min())
        low, high = logit_limits(value, variance, trials, tails, self.cases.freedom)
        return Estimate(value, max(low - max(gain, 0), 0.0), high)

    def auc(self, *, tails: Tails = TWO_SIDED) -> Estimate:
        """Return the Mann-Whitney AUC, ties counting a half, as a mean over the folds."""
        auc = self._estimate(*self.auc_influence, self.own_group_gain, tails)
        return _reaching(auc, self.pooled.auc(tails=tails)) if self.pooled else auc

    def proportion_correct(self, alternatives: int, *, tails: Tails = TWO_SIDED) -> Estimate:
        """Return the chance that a present case outscores M - 1 absent ones.

        It is the mean over every trial that a fold's cases can make, with ties guessed.
        """
        if alternatives == 2:
            return self.auc(tails=tails)
        cases, m = self.cases, alternatives
        if not 2 <= m <= cases.counts[:, 0].min() + 1:
            raise ValueError(f"{m}-AFC needs 2 alternatives, and {m - 1} absent cases in each fold")
        present = cases.present
        below, tied = self._ranks.below[present], self._ranks.tied[present]
        rivals = cases.rivals[present]
        # Summing over the numbers of tied alternatives leaves a difference of two binomials.
        trials = _log_choose(rivals, m - 1)
        upper, lower = (np.exp(_log_choose(n, m) - trials) for n in (below + tied + 1, below))
        wins = np.zeros(len(present))
        wins[present] = np.where(below == rivals, 1, np.clip((upper - lower) / (tied + 1), 0, 1))
        value = cases.present_mean(wins)

        # A present case's wins are shared equally by the absent cases that it beats.
        credit = np.zeros(len(present))
        credit[present] = wins[present] * rivals / np.maximum(below + tied / 2, 0.5)
        influence = np.where(present, wins - value, (m - 1) * (self._mean_above(credit) - value))
        gain = self.own_group_gain * 2 * (m - 1) / m  # Exact for twins as the signal vanishes.
        estimate = self._estimate(value, influence * cases.weight, gain, tails)
        if self.pooled:
            return _reaching(estimate, self.pooled.proportion_correct(m, tails=tails))
        return estimate

    def _mean_above(self, values: Array) -> Array:
        """For each absent case, sum `values` over higher present cases, per case of its fold."""
        cases, ranks = self.cases, self._ranks
        order = self._order[cases.present[self._order]]
        order = order[np.argsort(cases.fold[order], kind="stable")]
        running = np.concatenate(([0], np.cumsum(values[order])))
        absent = ~cases.present
        stop = np.cumsum(cases.counts[:, 1])[cases.fold[absent]]
        first = stop - (cases.rivals - ranks.below)[absent].astype(np.intp)
        last = first + ranks.tied[absent].astype(np.intp)
        above = np.zeros(len(values))
        above[absent] = running[stop] - (running[first] + running[last]) / 2
        return above / cases.rivals

    def sensitivity(self, specificity: float, *, tails: Tails = TWO_SIDED) -> Estimate:
        """Return the share of present cases found, with the folds' scores pooled.

        The n absent scores cut the scale into n + 1 gaps, each as likely to hold a new absent
        case. The threshold sits `specificity` of the way through them, so that with no signal
        the expected result is 1 - specificity for any n.
        """
        if not 0 < specificity < 1:
            raise ValueError(f"the specificity must be between 0 and 1, not {specificity}")
        present = self.cases.present
        n_absent, n_present = self.cases.counts.sum(axis=0).tolist()
        ranks = rank(self.scores, self._order, present, np.zeros(len(present), np.uint8))
        below, gaps = ranks.below[present], ranks.tied[present] + 1

        def found(level: float) -> Array:
            return np.clip((below + gaps - level * (n_absent + 1)) / gaps, 0, 1)

        hits = found(specificity)
        value = float(hits.mean())
        # The threshold's own error reaches the result through the slope of the ROC curve.
        step = 2 * np.sqrt(specificity * (1 - specificity) / n_absent)
        lax, strict = max(specificity - step, 0), min(specificity + step, 1)
        slope = (found(lax).mean() - found(strict).mean()) / (strict - lax)
        absent = self.scores[~present]
        ordered = np.sort(absent)
        places = (ordered.searchsorted(absent) + ordered.searchsorted(absent, "right") + 1) / 2
        alarms = np.clip(places - min(specificity * n_absent, n_absent - 1), 0, 1)
        influence = np.empty(len(present))
        influence[present] = (hits - value) / n_present
        influence[~present] = slope * (alarms.mean() - alarms) / n_absent
        return self._estimate(value, influence, 0.0, tails)


def _reaching(estimate: Estimate, pooled: Estimate) -> Estimate:
    return estimate._replace(low=min(estimate.low, pooled.low))


def d_prime(scores: Array, cases: Cases) -> float:
    """Return (mean present - mean absent) / sqrt(mean variance), as a mean over the folds."""
    mean, variance = cases.moments(scores)
    spread = np.sqrt(variance.sum(axis=1) / 2)
    if not (spread > 1e-12 * np.abs(mean).max(axis=1)).all():
        raise ValueError("the scores do not vary within a class, so d' is undefined; add noise")
    return float(((mean[:, 1] - mean[:, 0]) / spread).sum() / cases.folds)


def _log_choose(n: Array, k: int) -> Array:
    log_gamma = scipy.special.gammaln
    return log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(np.maximum(n - k + 1, 0))
