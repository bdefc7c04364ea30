"""Time `observers.evaluate` against the bare arithmetic, on 1,200 images of 128x128 in memory.

python benchmarks/array_speed.py
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import observers
from observers.models.channels import LaguerreGauss

REPEATS = 15


def main() -> None:
    """Print the least CPU time of each kind of work, taken in turns on one thread."""
    images = np.random.default_rng(1).normal(size=(1200, 128, 128))
    images[600:, 60:68, 60:68] += 0.2
    channels = LaguerreGauss().planes(128, 128).reshape(5, -1)
    widths = [
        {"kind": "cho", "channels": LaguerreGauss(width_px=w)} for w in np.linspace(5, 43, 20)
    ]

    def product_and_solve() -> None:
        absent, present = np.split(images.reshape(1200, -1) @ channels.T, 2)
        covariance = (np.cov(absent.T) + np.cov(present.T)) / 2
        np.linalg.solve(covariance, present.mean(axis=0) - absent.mean(axis=0))

    work = {
        "one float64 product and a solve": product_and_solve,
        "one CHO: channels, 5 folds, interval": lambda: observers.evaluate(
            "cho", *np.split(images, 2)
        ),
        "20 channel widths": lambda: observers.evaluate_many(widths, *np.split(images, 2)),
    }
    least = dict.fromkeys(work, np.inf)
    with threadpool_limits(1):
        for _ in range(REPEATS):
            for name, run in work.items():
                start = time.process_time()
                run()
                least[name] = min(least[name], time.process_time() - start)
    for name, seconds in least.items():
        print(f"{1000 * seconds:6.1f} ms  {name}")
    bare, one, twenty = least.values()
    print(f"one CHO / bare arithmetic: {one / bare:.2f};  20 widths / one: {twenty / one:.1f}")


if __name__ == "__main__":
    main()
