"""ROC curves, averaged over folds."""

import numpy as np

from observers.performance.merit import Ratings
from observers.settings import Array


def roc_curve(ratings: Ratings) -> tuple[Array, Array]:
    """Return the false and true positive fractions at the corners of the ROC curve.

    Each fold's empirical curve, with ties as slopes, is averaged at equal false positive
    fraction. So the area under straight lines between the corners is exactly the AUC.
    """
    cases = ratings.cases
    curves = [
        _corners(ratings.scores[cases.fold == fold], cases.present[cases.fold == fold])
        for fold in range(cases.folds)
    ]
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    heights = np.zeros((len(grid), 2))
    for x, y in curves:
        # Where a curve is vertical it has two heights: np.interp takes the later one.
        heights[:, 0] += np.interp(-grid, -x[::-1], y[::-1])
        heights[:, 1] += np.interp(grid, x, y)
    x, y = np.repeat(grid, 2), heights.ravel() / cases.folds
    new = np.append(True, (np.diff(x) > 0) | (np.diff(y) > 1e-12))
    return x[new], np.maximum.accumulate(y[new])


def _corners(scores: Array, present: Array) -> tuple[Array, Array]:
    level = np.unique(-scores, return_inverse=True)[1]
    x, y = (np.append(0, np.cumsum(np.bincount(level, c))) for c in (~present, present))
    return x / x[-1], y / y[-1]
