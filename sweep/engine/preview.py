"""What a run would do, found without starting a cluster or writing a file."""

from dataclasses import dataclass
from pathlib import Path

import cluster
from sweep.engine.batches import Tree
from sweep.engine.bundles import bundle
from sweep.engine.evaluator import Evaluator
from sweep.engine.planning import Row, distinct, refuse_unread
from sweep.study import Study
from sweep.study.problems import in_file
from sweep.table.writing import finished_points


@dataclass(frozen=True)
class Preview:
    """The rows of a study, and the work that is left."""

    rows: list[Row]
    finished: set[str]
    batches: int
    tasks: int
    cpu_seconds: float
    worker_bytes: int
    generated_bytes: int


def preview(study: Study, out: Path, where: cluster.Description, cache: str | None) -> Preview:
    """Plan a study. A store is read through only if the folder may hold rows made from it."""
    evaluator, finished = Evaluator(out, where, cache), finished_points(out)
    with in_file(study.name):
        rows = evaluator.check(study.points())
        refuse_unread(study, [axis.key for axis in study.axes], rows)
        if finished and not evaluator.surveyed(rows):
            evaluator.sources.survey({row.root.source for row in rows}, None)
            rows = evaluator.check(study.points())
        rows = distinct(rows)
        tree = Tree(row for row in rows if row.point_id not in finished)
        threads, memory = evaluator.workers.capacity(connect=False)
        tree.check_memory(memory)
    sizes = [
        (len(groups) + len(fits), batch.seconds, batch.memory)
        for batch in tree.batches(threads, memory)
        for groups, fits in [bundle(batch, tree.seconds / threads)]
    ]
    tasks, seconds, needs = zip(*sizes, strict=True) if sizes else ((), (), ())
    disk = evaluator.sources.disk_bytes({root.source for root in tree.roots})
    return Preview(
        rows, finished, len(sizes), sum(tasks), sum(seconds), max(needs, default=0), disk
    )
