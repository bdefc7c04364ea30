"""A short run of the simulation in benchmarks/interval_coverage.py."""

import numpy as np
import pytest

from benchmarks.interval_coverage import FURTHER, LIMITS, SCENARIOS, coverage


@pytest.mark.parametrize(
    "name", ["cho, 5 channels", "mscho b", "groups of 2 + 2", "twins", "paired difference"]
)
def test_the_default_interval_covers_92_to_99_percent(name):
    cells = [(50, 0.0), (50, 3.0), (400, 0.5), (400, 2.0)]
    percents = [coverage(SCENARIOS[name], cases, d_prime, runs=120) for cases, d_prime in cells]
    assert LIMITS[0] <= np.mean(percents) <= LIMITS[1]
    assert min(percents) > 88  # 3.5 standard errors below 95.


def test_the_interval_holds_when_each_fold_is_one_patient():
    assert coverage(FURTHER["only 5 groups"], 200, 2.0, runs=200) > 88
