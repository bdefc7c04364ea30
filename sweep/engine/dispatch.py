"""Keep a bounded number of tasks in flight, and yield rows as they finish.

When workers die, Dask blames every task that they held. The rows of a blamed task are tried
again in halves, and a row fails only when it has killed workers with nothing else running.
"""

import pickle
import uuid
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cluster import ClusterError
from sweep.engine import bundles, tasks, training
from sweep.engine.batches import Batch, Fits
from sweep.engine.flight import Flight, WorkerDied
from sweep.engine.guard import pack
from sweep.engine.results import Result, reason
from sweep.engine.workers import Workers
from sweep.errors import Cancelled, InputError

if TYPE_CHECKING:
    from distributed import Future

_MOST_TRAINING_TASKS = 8
_MOST_SUSPECTS = 8
"""With this many single rows waiting to run alone, the rest of the study waits for them."""


@dataclass(frozen=True)
class _Task:
    seconds: float
    batch: Batch
    fits: Fits | None = None
    needs: "_Task | None" = None
    """The tag that the batch's projections share."""


def dispatch(
    workers: Workers, batches: Iterator[Batch], seconds: float
) -> Generator[list[Result], None, None]:
    """Run the batches, whose estimated work is `seconds`. Closing this cancels what is left."""
    halves: list[Batch] = []
    suspects: list[Batch] = []
    alone: Batch | None = None
    number, done = 0, 0.0
    with workers.flight() as flight:
        workers.progress.begin("Computing")
        while True:
            while not alone and len(suspects) < _MOST_SUSPECTS and flight.has_room:
                if not (batch := halves.pop() if halves else next(batches, None)):
                    break
                number += 1
                _submit(batch, flight, number, seconds)
            if not flight:
                if not (alone := suspects.pop() if suspects else None):
                    return
                _submit(alone, flight, number, seconds)
            future, task = flight.next()
            done += task.seconds
            workers.progress.fraction = min(done / seconds, 1.0)
            if not task.fits:
                future.release()
                continue
            try:
                results = pickle.loads(flight.result(future))
            except (InputError, ClusterError, Cancelled):
                raise
            except WorkerDied as death:
                results = []
                assert task.needs
                done += flight.drop(task.needs) * task.needs.seconds
                if task.batch is alone:
                    workers.watch.settle()
                    error = f"{death}; give each worker more memory, and run again"
                    results = [Result(row[0], {}, error) for row in task.fits.rows]
                else:
                    parts = _divide(task.batch, task.fits)
                    (halves if len(parts) > 1 else suspects).extend(parts)
                    seconds += sum(part.seconds for part in parts)
            except Exception as error:
                results = [Result(row[0], {}, reason(error)) for row in task.fits.rows]
            if task.batch is alone and not suspects:
                alone = None
            if results:
                workers.progress.stage_points += len(results)
                yield results


def _submit(batch: Batch, flight: Flight[_Task], number: int, study_seconds: float) -> None:
    blocks, job, store = batch.blocks, pack(batch.job), batch.blocks[0].cases.location

    def submit(stage: str, index: int, *call: Any, **options: Any) -> "Future":
        # Earlier batches go first, so that their rows arrive and their outputs are freed.
        key = f"{stage}-{batch.job.name}", index
        return flight.submit(key, *call, priority=-number, **options)

    sums = []
    if any(batch.job.estimated):
        count = min(flight.threads, len(blocks), _MOST_TRAINING_TASKS)
        parts = [
            submit("train", i, store, tasks.sum_training, job, batch.selection, *blocks[i::count])
            for i in range(count)
        ]
        sums = [submit("combine", 0, "", training.combine, after=parts)]
    groups, all_fits = bundles.bundle(batch, study_seconds / flight.threads)
    share = _Task(batch.block_seconds / len(groups), batch)
    projected = [
        submit("project", i, store, bundles.project, job, group, i == 0, after=sums, tag=share)
        for i, group in enumerate(groups)
    ]
    for i, fits in enumerate(all_fits):
        tag = _Task(fits.seconds, batch, fits, share)
        submit("fit", i, "", bundles.fit, fits, after=projected, tag=tag)


def _divide(batch: Batch, fits: Fits) -> list[Batch]:
    """Return a batch for each half of some rows, with only the readings that they need."""
    middle = len(fits.rows) // 2
    parts = []
    for rows in filter(None, (fits.rows[middle:], fits.rows[:middle])):
        places = {old: new for new, old in enumerate(dict.fromkeys(row[1] for row in rows))}
        job = replace(
            batch.job,
            name=uuid.uuid4().hex,
            readings=[batch.job.readings[old] for old in places],
            estimated=[batch.job.estimated[old] for old in places],
        )
        own = replace(
            fits,
            rows=[(row[0], places[row[1]], row[2], row[3]) for row in rows],
            seconds=fits.seconds * len(rows) / len(fits.rows),
        )
        share = len(places) / len(batch.job.readings)
        parts.append(replace(batch, job=job, fits=[own], block_seconds=batch.block_seconds * share))
    return parts
