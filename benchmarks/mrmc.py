"""Time `sweep mrmc` on 20 simulated readers, 2,000 cases and 2 modalities.

Run as `python benchmarks/mrmc.py`. The yardstick holds the whole success kernel in float64.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from observers.performance.mrmc import one_shot
from observers.performance.mrmc_simulation import RoeMetz
from observers.settings import Array


def whole_kernel_variance(absent: Array, present: Array) -> float:
    """Return the variance of the first modality's AUC, straight from the kernel."""
    kernel = (np.sign(present[0, :, None] - absent[0, :, :, None]) + 1) / 2
    apart = 0.0
    for shared in np.ndindex(2, 2, 2):
        summed = tuple(axis for axis in range(3) if not shared[axis])
        apart += (-1) ** sum(shared) * np.square(kernel.sum(summed)).sum()
    return kernel.mean() ** 2 - apart / np.prod([n * (n - 1.0) for n in kernel.shape])


def main() -> None:
    """Print the command's seconds and memory, then the estimator's against the yardstick."""
    scores = RoeMetz().draw(np.random.default_rng(1), readers=20, absent=1000, present=1000)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "ratings.csv"
        rows = [
            f"r{reader},c{truth}-{case},{'AB'[modality]},{truth},{score:.4f}\n"
            for truth, values in enumerate(scores)
            for (modality, reader, case), score in np.ndenumerate(values)
        ]
        path.write_text("reader,case,modality,truth,score\n" + "".join(rows))
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "sweep", "mrmc", path], check=True, capture_output=True
        )
        seconds = time.perf_counter() - start
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = used.ru_utime + used.ru_stime
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"command: {seconds:.2f} s, {cpu:.2f} s of CPU, {megabytes:.0f} MB")

    start = time.process_time()
    ours = one_shot(*scores).estimate(0).variance
    middle = time.process_time()
    plain = whole_kernel_variance(*scores)
    ratio = (time.process_time() - middle) / ((middle - start) / 2)
    print(f"one_shot: {middle - start:.2f} s of CPU; the yardstick takes {ratio:.1f}x a modality")
    print(f"variances: {ours:.9e} and {plain:.9e}")


if __name__ == "__main__":
    main()
