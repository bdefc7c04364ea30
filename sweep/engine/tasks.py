"""The functions that workers run. The driver names them without importing Numba."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import threadpoolctl

from sweep.engine.batches import Fits, Job
from sweep.engine.cases import Block, Selection
from sweep.engine.results import Result
from sweep.engine.training import Key, Sums, training_sums

if TYPE_CHECKING:
    from sweep.engine.program import Program, Projected

_KEPT_PROGRAMS = 2
_programs: dict[str, "Program"] = {}
_lock = threading.Lock()
_limits: list[Any] = []
_controller = functools.cache(threadpoolctl.ThreadpoolController)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Keep BLAS to one thread while any task runs here: the cluster already fills the cores."""
    with _lock:
        _limits.append(_controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()


def sum_training(job: Job, selection: Selection, *blocks: Block) -> dict[Key, Sums]:
    """Sum the training cases of some blocks."""
    with _one_thread():
        return training_sums(job, selection, list(blocks))


def project(job: Job, block: Block, first: bool, training: dict[Key, Sums] | None) -> "Projected":
    """Take a block through a batch's stages, which each worker prepares once."""
    from sweep.engine.program import Program

    with _one_thread():
        program = _programs.get(job.name) or Program(job, training or {})
        with _lock:
            _programs[job.name] = program
            for name in list(_programs)[:-_KEPT_PROGRAMS]:
                del _programs[name]
        return program.run(block, first=first)


def fit(fits: Fits, *blocks: "Projected") -> list[Result]:
    """Score some rows of a batch."""
    from sweep.engine.fitting import fit_rows

    with _one_thread():
        return fit_rows(fits, blocks)
