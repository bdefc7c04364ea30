"""How often the default 95% intervals hold the truth.

    python benchmarks/interval_coverage.py [--runs 2000]

Channel outputs are Gaussian, so the true figure of each fold's trained template has a closed
form. The truth of a run is its mean over the folds, for cases from different groups.
"""

import argparse
import itertools
import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import stats

from observers import compare
from observers.models.channelized import MultiSliceCHO
from observers.models.templates import Templates
from observers.performance.evaluation import Evaluation
from observers.performance.scoring import Outcome, held_out
from observers.performance.splits import make_split
from observers.settings import Array

D_PRIMES, CASES, LIMITS = (0.0, 0.5, 1.0, 2.0, 3.0), (50, 400), (92.0, 99.0)


class Recording(MultiSliceCHO):
    """An observer that leaves its latest weights where the simulation can read them."""

    weights: ClassVar[list[Array]] = []

    def fit(self, difference: Array, covariance: Array) -> Array:
        self.weights[:] = [super().fit(difference, covariance)]
        return self.weights[0]


@dataclass(frozen=True)
class Scenario:
    """A design. `shared` is the share of the variance that the cases of a group have in common."""

    slices: int = 1
    channels: int = 5
    variant: str = "b"
    group_size: int = 0
    """Cases of each class in a labelled group."""
    groups: int = 0
    """Or the number of labelled groups."""
    shared: float = 0.0
    """Without labels, shared by absent[i] and present[i]."""
    figure: str = "auc"
    evaluation: Evaluation = Evaluation()  # noqa: RUF009


SCENARIOS = {
    "cho, 5 channels": Scenario(),
    "cho, 40 channels": Scenario(channels=40),
    "mscho a": Scenario(slices=9, variant="a"),
    "mscho b": Scenario(slices=9),
    "mscho c": Scenario(slices=9, variant="c"),
    "groups of 2 + 2": Scenario(group_size=2, shared=0.3),
    "mscho b, groups of 2 + 2": Scenario(slices=9, group_size=2, shared=0.3),
    "twins": Scenario(shared=0.5),
    "paired difference": Scenario(figure="difference"),
    "paired difference, mscho b": Scenario(slices=9, figure="difference"),
    "paired difference, groups of 2 + 2": Scenario(group_size=2, shared=0.3, figure="difference"),
}
"""Designs whose coverage should lie within `LIMITS`. The run fails if one falls short."""

FURTHER = {
    "only 25 groups": Scenario(groups=25, shared=0.3),
    "only 10 groups": Scenario(groups=10, shared=0.3),
    "only 5 groups": Scenario(groups=5, shared=0.3),
    "paired difference, only 10 groups": Scenario(groups=10, shared=0.3, figure="difference"),
    "leave-three-out": Scenario(evaluation=Evaluation(leave_out=3)),
    "4-AFC": Scenario(figure="percent_correct", evaluation=Evaluation(alternatives=4)),
    "sensitivity at 0.8": Scenario(figure="sensitivity", evaluation=Evaluation(specificity=0.8)),
}
"""Harder designs and other figures, which are only reported."""


def _truth(scenario: Scenario, d_primes: Array) -> float:
    if scenario.figure == "percent_correct":
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        wins = stats.norm.cdf(nodes + d_primes[:, None]) ** (scenario.evaluation.alternatives - 1)
        return float(100 * (wins @ weights).mean() / weights.sum())
    if scenario.figure == "sensitivity":
        threshold = stats.norm.ppf(scenario.evaluation.specificity)
        return float(stats.norm.cdf(d_primes - threshold).mean())
    return float(stats.norm.cdf(d_primes / np.sqrt(2)).mean())


def coverage(scenario: Scenario, cases: int, d_prime: float, runs: int, seed: int = 1) -> float:
    """Return the percentage of runs whose interval holds the truth, with `cases` in each class."""
    random = np.random.default_rng([seed, cases, round(100 * d_prime)])
    slices, channels = shape = scenario.slices, scenario.channels
    observer = Recording.model_validate({"variant": scenario.variant, "slices": slices})
    templates = Templates(np.zeros((channels, 1, 1)), range(slices))
    group_size = cases // scenario.groups if scenario.groups else scenario.group_size
    group = np.arange(cases) // (group_size or 1)
    labels = group if group_size else None
    split = make_split(scenario.evaluation, cases, cases, labels, labels, True, seed)

    # Neighbouring slices are correlated, and the signal fades across slices and channels.
    depth = np.arange(slices) - slices // 2
    mixing = np.linalg.cholesky(0.5 ** np.abs(depth[:, None] - depth))
    signal = np.outer(np.exp(-(depth**2) / 4.5), 0.7 ** np.arange(channels))
    signal *= d_prime / np.linalg.norm(np.linalg.solve(mixing, signal))

    def noise() -> Array:
        common = random.normal(size=(group[-1] + 1, *shape))[group]
        own = random.normal(size=(2, cases, *shape))
        return mixing @ (np.sqrt(scenario.shared) * common + np.sqrt(1 - scenario.shared) * own)

    def read(outputs: Array, signal: Array) -> tuple[Outcome, float]:
        absent, present = outputs[0], outputs[1] + signal
        outcome = held_out(observer, templates, absent, present, split, scenario.evaluation)
        weights = observer.weights[0]
        spread = np.linalg.norm(mixing.T @ weights, axis=(1, 2))
        return outcome, _truth(scenario, (weights * signal).sum(axis=(1, 2)) / spread)

    hits = 0
    for _ in range(runs):
        outputs = noise()
        outcome, truth = read(outputs, signal)
        if scenario.figure == "difference":  # The same cases, with noise that takes 20% off d'.
            other, other_truth = read(0.8 * outputs + 0.6 * noise(), 0.8 * signal)
            _, low, high, *_ = compare(outcome.ratings, other.ratings, paired=True)
            truth -= other_truth
        else:
            low, high = (outcome.figures[f"{scenario.figure}_{end}"] for end in ("low", "high"))
        hits += low <= truth <= high
    return 100 * hits / runs


def report(scenarios: dict[str, Scenario], runs: int) -> float:
    """Print a Markdown table, and return its smallest coverage."""
    print("| Design | Cases a class |", " | ".join(f"d' {d:g}" for d in D_PRIMES), "|")
    print("|---" * (2 + len(D_PRIMES)) + "|")
    every = []
    for name, cases in itertools.product(scenarios, CASES):
        row = [coverage(scenarios[name], cases, d_prime, runs) for d_prime in D_PRIMES]
        print(f"| {name} | {cases} |", " | ".join(f"{c:.1f}" for c in row), "|", flush=True)
        every += row
    print(f"\nFrom {min(every):.1f} to {max(every):.1f}%, with {runs} runs in each cell.\n")
    return min(every)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    least = report(SCENARIOS, runs)
    report(FURTHER, runs)
    sys.exit(int(least < LIMITS[0]))
