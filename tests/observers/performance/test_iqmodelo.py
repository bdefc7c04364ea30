"""Values that IQmodelo computed itself."""

import json

import numpy as np

import observers
from observers.performance.comparison import auc_covariance


def records(shared, name):
    found = json.loads((shared / "reference/iqmodelo" / f"{name}.json").read_text())
    assert len(found) >= 4
    return [(record, (record["alpha1"], record["alpha2"]), record["expected"]) for record in found]


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def test_exact_cho_interval(shared):
    for record, tails, expected in records(shared, "exactCI_CHO"):
        exact = observers.exact_cho_interval(record["absent"], record["present"], tails=tails)
        close(exact, [expected["SNR"], *expected["SNR_CI"], expected["AUC"], *expected["AUC_CI"]])


def test_binomial_interval(shared):
    for record, tails, expected in records(shared, "binProp_CI"):
        ours = observers.binomial_interval(*record["success"], tails=tails)
        close([ours.low, ours.high], expected["p_CI"])
        signs = np.array([1] if len(record["success"]) == 1 else [-1, 1])
        close([ours.value, ours.variance], [signs @ expected["p"], signs @ expected["S"] @ signs])


def test_delong(shared):
    for record, tails, expected in records(shared, "delong"):
        ratings = list(map(observers.Ratings.of, record["absent"], record["present"]))
        close([r.auc().value for r in ratings], expected["AUC"])
        close(auc_covariance(ratings), expected["S"])
        if len(ratings) == 1:
            close(ratings[0].auc(tails=tails)[1:], expected["AUC_CI"])
        elif len(ratings) == 2:
            ours = observers.compare(ratings[1], ratings[0], paired=True, tails=tails)
            close([ours.low, ours.high], expected["AUC_CI"])
