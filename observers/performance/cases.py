"""The class, fold and group of scored cases, and the ranks and variances that follow from them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from observers.settings import Array

FEW_GROUPS = 5
"""A fold with fewer groups than this shows too little of how groups differ."""


class Ranks(NamedTuple):
    """For each case, how many cases of the other class score lower, and how many the same."""

    below: Array
    tied: Array


def numbered(labels: ArrayLike) -> Array:
    """Number the distinct labels from 0, in the smallest type: NumPy sorts those by radix."""
    distinct, numbers = np.unique(labels, return_inverse=True)
    return numbers.astype(np.min_scalar_type(len(distinct)))


def rank(scores: Array, order: Array, present: Array, part: Array) -> Ranks:
    """Rank each case against the other class within its `part`. `order` sorts the scores."""
    order = order[np.argsort(part[order], kind="stable")]
    scores, present, part = scores[order], present[order], part[order]
    places = np.arange(len(order))
    new_part = np.concatenate(([True], part[1:] != part[:-1]))
    new_value = new_part.copy()
    new_value[1:] |= scores[1:] != scores[:-1]
    present_before = np.concatenate(([0], np.cumsum(present)))

    def others(start: Array, stop: Array) -> Array:
        count = present_before[stop] - present_before[start]
        ranks = np.empty(len(order))
        ranks[order] = np.where(present, stop - start - count, count)
        return ranks

    part_start = np.maximum.accumulate(places * new_part)
    if new_value.all():
        return Ranks(others(part_start, places), np.zeros(len(order)))
    edges, value = np.append(places[new_value], len(order)), np.cumsum(new_value)
    return Ranks(others(part_start, edges[value - 1]), others(edges[value - 1], edges[value]))


class Cases:
    """Scored cases: everything about a set of scores except their values.

    Scores are compared only within a fold. Groups are independent of each other; without
    `group`, every case is.
    """

    def __init__(
        self,
        present: ArrayLike,
        fold: ArrayLike | None = None,
        group: ArrayLike | None = None,
    ) -> None:
        self.present = np.asarray(present, bool)
        size = len(self.present)
        self.fold = numbered(np.zeros(size) if fold is None else fold)
        self.group = numbered(np.arange(size) if group is None else group)
        self.folds, self.groups = (int(n.max(initial=0)) + 1 for n in (self.fold, self.group))

        self.cell = 2 * self.fold.astype(np.intp) + self.present
        self.counts = np.bincount(self.cell, minlength=2 * self.folds).reshape(-1, 2)
        """(fold, class)"""
        if self.counts.min() < 2:
            raise ValueError("scores need at least 2 absent and 2 present cases in every fold")
        self.weight = 1 / (self.folds * self.counts.ravel()[self.cell])
        """Each case's weight in a mean over its class within its fold, then over the folds."""
        self.rivals = self.counts.ravel()[self.cell ^ 1].astype(np.float64)
        """Cases of the other class in each case's fold."""

        self._group_cell = 2 * self.group.astype(np.intp) + self.present
        members = np.bincount(self._group_cell, minlength=2 * self.groups).reshape(-1, 2)
        self.class_groups = np.count_nonzero(members, axis=0)
        if self.class_groups.min() < 2:
            raise ValueError("an interval needs at least 2 groups in each class")
        self.freedom = self.groups - 1 if members.max() > 1 else np.inf
        """For Student's t, which intervals take once a group holds several cases of a class."""
        self._mates = members.ravel()[self._group_cell ^ 1]

    @cached_property
    def pooled(self) -> "Cases | None":
        """Return these cases as one fold, if their own folds hold few groups."""
        few = self.class_groups.min() < FEW_GROUPS * self.folds and np.isfinite(self.freedom)
        return Cases(self.present, None, self.group) if few and self.folds > 1 else None

    def present_mean(self, values: Array) -> float:
        """Return the mean over each fold's present cases, then over the folds."""
        total = np.bincount(self.cell, values, 2 * self.folds)[1::2]
        return float((total / self.counts[:, 1]).sum() / self.folds)

    def moments(self, scores: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of the scores, as (fold, class)."""
        counts = self.counts.ravel()
        mean = np.bincount(self.cell, scores) / counts
        variance = np.bincount(self.cell, (scores - mean[self.cell]) ** 2) / (counts - 1)
        return mean.reshape(-1, 2), variance.reshape(-1, 2)

    def variance(self, influence: Array) -> float:
        """Return the variance of a figure, given what each case adds to its error.

        This is Obuchowski's clustered form, and DeLong's when every case is a group.
        """
        sums = np.bincount(self._group_cell, influence, 2 * self.groups).reshape(-1, 2)
        (absent, both), (_, present) = (sums.T @ sums).tolist()
        (g0, g1), g = self.class_groups.tolist(), self.groups
        return max(absent * g0 / (g0 - 1) + present * g1 / (g1 - 1) + 2 * both * g / (g - 1), 0.0)

    def own_group_gain(self, scores: Array, order: Array, ranks: Ranks) -> float:
        """Return the AUC, less the AUC of just those pairs whose cases are in different groups.

        Two cases on one background differ by little but the lesion, so they are easy to order.
        """
        if not self._mates.any():
            return 0.0
        own = rank(scores, order, self.present, self.group)
        wins, own_wins, own_pairs = (
            np.bincount(self.cell, values)[1::2]
            for values in (ranks.below + ranks.tied / 2, own.below + own.tied / 2, self._mates)
        )
        pairs = self.counts[:, 0] * self.counts[:, 1]
        apart = (wins - own_wins) / np.maximum(pairs - own_pairs, 1)
        return float(((wins / pairs - apart) * (pairs > own_pairs)).sum() / self.folds)
