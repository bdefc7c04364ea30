"""Keep a bounded number of tasks in flight, and yield rows as they finish."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from sweep.engine import tasks, training
from sweep.engine.batches import Batch, Fits
from sweep.engine.results import Result, reason
from sweep.engine.workers import TASKS_PER_THREAD, Workers
from sweep.errors import InputError

if TYPE_CHECKING:
    from distributed import Future

_MOST_TRAINING_TASKS = 8


@dataclass(frozen=True)
class _Task:
    seconds: float
    fits: Fits | None = None


def dispatch(
    workers: Workers, batches: Iterator[Batch], seconds: float
) -> Generator[list[Result], None, None]:
    """Run the batches, whose estimated work is `seconds`. Closing this cancels what is left."""
    client, limit = workers.client, TASKS_PER_THREAD * workers.capacity()[0]
    workers.progress.begin("Computing")
    finished: SimpleQueue[Future] = SimpleQueue()
    flying: dict[Future, _Task] = {}
    number, done = 0, 0.0

    def submit(
        task: _Task | None, key: tuple[str, int], function: Callable, *args: Any
    ) -> "Future":
        # Earlier batches go first, so that their rows arrive and their outputs are freed.
        future = client.submit(function, *args, key=key, priority=-number)
        if task:
            flying[future] = task
            future.add_done_callback(finished.put)
        return future

    try:
        while True:
            while len(flying) < limit and (batch := next(batches, None)):
                number += 1
                _submit(batch, submit, limit // TASKS_PER_THREAD)
            if not flying:
                return
            future = workers.wait(finished)
            task = flying.pop(future)
            done += task.seconds
            workers.progress.fraction = min(done / seconds, 1.0)
            results = _collect(future, task.fits) if task.fits else None
            future.release()
            if results:
                yield results
    finally:
        for future in flying:
            future.release()


def _submit(batch: Batch, submit: Callable[..., "Future"], threads: int) -> None:
    job, blocks = batch.job, batch.blocks
    sums = None
    if any(job.estimated):
        count = min(threads, len(blocks), _MOST_TRAINING_TASKS)
        parts = [
            submit(
                None,
                (f"train-{job.name}", i),
                tasks.sum_training,
                job,
                batch.selection,
                *blocks[i::count],
            )
            for i in range(count)
        ]
        sums = submit(None, (f"combine-{job.name}", 0), training.combine, *parts)
    share = _Task(batch.block_seconds / len(blocks))
    projected = [
        submit(share, (f"project-{job.name}", i), tasks.project, job, block, i == 0, sums)
        for i, block in enumerate(blocks)
    ]
    for i, fits in enumerate(batch.fits):
        submit(_Task(fits.seconds, fits), (f"fit-{job.name}", i), tasks.fit, fits, *projected)


def _collect(future: "Future", fits: Fits) -> list[Result]:
    """Return a task's rows. A damaged store stops the run; any other fault fails these rows."""
    try:
        return future.result()
    except InputError:
        raise
    except Exception as error:
        return [Result(row[0], {}, reason(error)) for row in fits.rows]
