"""Join a batch's tasks in a long study, where short ones would keep the scheduler too busy."""

import itertools
import math
import pickle
from dataclasses import replace
from typing import TYPE_CHECKING

from sweep.engine import costs, tasks
from sweep.engine.batches import TASK_S, Batch, Fits, Job
from sweep.engine.cases import Block
from sweep.engine.training import Key, Sums

if TYPE_CHECKING:
    from sweep.engine.program import Projected

_TASKS_IN_A_RUN = 20
"""For each thread, so that the last tasks leave little of the cluster idle."""
_FEWEST_IN_A_BATCH = 4
"""With fewer, more batches would be in flight than the workers have memory for."""


def bundle(batch: Batch, thread_seconds: float) -> tuple[list[list[Block]], list[Fits]]:
    """Return each task's blocks, and each task's rows, given a thread's share of the study."""
    target = min(thread_seconds / _TASKS_IN_A_RUN, TASK_S[1])
    count = max(_FEWEST_IN_A_BATCH, int(batch.block_seconds / target))
    count = min(count, total := len(batch.blocks))
    edges = [math.ceil(total * part / count) for part in range(count + 1)]
    fits = batch.fits[:1]
    for more in batch.fits[1:]:
        rows, seconds = fits[-1].rows + more.rows, fits[-1].seconds + more.seconds
        if seconds <= target and len(rows) * len(more.selection) <= costs.MOST_SCORES:
            fits[-1] = replace(more, rows=rows, seconds=seconds)
        else:
            fits.append(more)
    return [batch.blocks[start:stop] for start, stop in itertools.pairwise(edges)], fits


def project(
    job: Job, blocks: list[Block], first: bool, training: dict[Key, Sums] | None = None
) -> list["Projected"]:
    """Take some blocks through a batch's stages."""
    return [tasks.project(job, b, first and not i, training) for i, b in enumerate(blocks)]


def fit(fits: Fits, *bundles: list["Projected"]) -> bytes:
    """Score some rows of a batch. Unpickled, each row's scores would cost the scheduler a frame."""
    return pickle.dumps(tasks.fit(fits, *itertools.chain.from_iterable(bundles)), protocol=5)
