"""Where a worker's time goes, and how near the kernel is to the processor's limit."""

import cProfile
import pstats
import time
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np

from benchmarks.speed import standard
from observers.kernels import loops
from observers.kernels.fused import Lens
from observers.models.observer import Scene
from observers.vision import Sight
from sweep.engine import tasks
from sweep.engine.batches import Tree
from sweep.engine.evaluator import Evaluator
from sweep.study import load

STAGES = {
    "reading, decoding and hashing": ["read_cases"],
    "drawing noise": ["white_noise"],
    "adding signal and noise": ["acquire", "-white_noise"],
    "the display curve": ["luminance_about"],
    "2-D FFTs": ["rfft2"],
    "masking": ["masker_power"],
    "the temporal FFT": ["features", "-masker_power", "-perceive"],
    "the fused kernel": ["perceive"],
    "fitting and intervals": ["fit_rows"],
}
PM_OPERATIONS = 6 + 2 * 21 + 4 + 2 * 5
"""Vector operations for a bin pair in `pm` with masking: the threshold, two probabilities, the
phases and five channels. A fused multiply-add counts once, as does a root or a reciprocal."""


def profile(folder: Path) -> Iterator[str]:
    """Run the standard study's own tasks in this process."""
    study = load(standard.study(standard.store(folder)))
    rows = Evaluator(folder).plan(study.points())
    batches = list(Tree(rows).batches(2, None))
    tasks.project(batches[0].job, batches[0].blocks[0], True, None)
    with cProfile.Profile() as profiler:
        for batch in batches:
            blocks = [tasks.project(batch.job, block, True, None) for block in batch.blocks]
            for fits in batch.fits:
                tasks.fit(fits, *blocks)
    found = pstats.Stats(profiler)
    timed = {
        name: total
        for (file, _, name), (_, _, _, total, _) in found.stats.items()  # type: ignore[attr-defined]
        if not file.endswith("fitting.py") or name == "fit_rows"
        if name != "rfft2" or file.endswith("_basic_backend.py")
        if name != "acquire" or file.endswith("stages.py")
    }
    whole = found.total_tt  # type: ignore[attr-defined]
    spent = {
        stage: sum(-timed[name[1:]] if name[0] == "-" else timed[name] for name in names)
        for stage, names in STAGES.items()
    }
    count = sum(len(batch.blocks) + len(batch.fits) for batch in batches)
    yield f"{count} tasks in {len(batches)} batches take {whole:.1f} s on one core"
    for stage, seconds in (spent | {"the rest": whole - sum(spent.values())}).items():
        yield f"  {seconds / whole:4.0%}  {stage}"

    point = rows[0].point
    assert point.vision
    templates = point.observer.templates(Scene(standard.SHAPE))
    bins = Lens(standard.SHAPE, [Sight((0, 1), 0.5, vision=point.vision)], [templates]).bins
    each = spent["the fused kernel"] / standard.CASES / standard.POINTS
    rate, limit = PM_OPERATIONS * bins / 2 / each, _multiply_adds_a_second()
    yield (
        f"kernel: {each * 1e6:.1f} µs for {bins} bins, {rate / 1e9:.0f} G operations/s; float32 "
        f"multiply-adds alone reach {limit / 1e9:.0f} G/s on one core, so {rate / limit:.0%}"
    )


@numba.njit(fastmath=True)
def _spin(values: np.ndarray, rounds: int) -> None:
    for _ in range(rounds):
        for i in range(len(values)):
            x = v = values[i]
            for _ in range(16):
                v = v * x + x
            values[i] = v


def _multiply_adds_a_second() -> float:
    """Return the better of a large matrix product and a bare loop."""
    from threadpoolctl import threadpool_limits

    matrix, values = np.ones((2048, 2048), np.float32), loops.aligned_copy(np.zeros(2048))
    work = {2048**3: lambda: matrix @ matrix, 2048 * 16 * 10**5: lambda: _spin(values, 10**5)}
    rates = []
    with threadpool_limits(1):
        for count, run in 3 * list(work.items()):
            start = time.process_time()
            run()
            rates.append(count / (time.process_time() - start))
    return max(rates)
