"""Which cases of a store make each class, and the blocks in which they are read."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from observers.draws import generator
from observers.performance.evaluation import Evaluation
from observers.performance.splits import Split, make_split
from observers.settings import Array
from sweep.store.layout import Cases, Layout
from sweep.study import Subset

BLOCK_BYTES = 2**25
_WHOLE_CHUNKS_BYTES = 2**27
"""A block grows to this size rather than decode a chunk twice."""


@dataclass(frozen=True)
class Selection:
    """The absent and the present cases that are scored, by their numbers within each class."""

    name: str
    indices: tuple[Array, Array] = field(compare=False)
    groups: tuple[Array, Array] | None = field(compare=False)
    twins: bool = field(compare=False)

    def __len__(self) -> int:
        return sum(map(len, self.indices))


@functools.lru_cache(maxsize=32)
def split_of(selection: Selection, evaluation: Evaluation, seed: int) -> Split:
    """Return the folds of these cases."""
    absent, present = selection.groups or (None, None)
    sizes = [len(indices) for indices in selection.indices]
    return make_split(evaluation, sizes[0], sizes[1], absent, present, selection.twins, seed)


def class_rows(layout: Layout, present: bool) -> tuple[Cases, range]:
    """Return the array that holds a class, and its rows there.

    Without `present`, the odd-numbered backgrounds get the signal.
    """
    if "present" in layout.arrays:
        cases = layout.arrays["present" if present else "absent"]
        return cases, range(cases.count)
    return layout.arrays["absent"], range(present, layout.arrays["absent"].count, 2)


def select(name: str, layout: Layout, subset: Subset | None) -> Selection:
    """Return a subset of a store's cases. `name` must identify the store and the subset."""
    classes = [class_rows(layout, present) for present in (False, True)]
    indices = [np.arange(len(rows)) for _, rows in classes]
    labels = [layout.groups[cases.name][rows] for cases, rows in classes] if layout.groups else None
    if subset:
        places = _places(*(labels or indices))
        kept = [(subset.start <= place) & (place < subset.stop) for place in places]
        indices = [numbers[keep] for numbers, keep in zip(indices, kept, strict=True)]
        labels = labels and [own[keep] for own, keep in zip(labels, kept, strict=True)]
    groups = (labels[0], labels[1]) if labels else None
    return Selection(name, (indices[0], indices[1]), groups, "present" in layout.arrays)


def _places(absent: Array, present: Array) -> list[Array]:
    """Spread the groups over 0 to 1, in step for those with absent, present and both kinds."""
    names = np.union1d(absent, present)
    kinds = np.isin(names, absent) + 2 * np.isin(names, present)
    places = np.empty(len(names))
    for kind in (1, 2, 3):
        count = np.count_nonzero(kinds == kind)
        places[kinds == kind] = (generator(0, "subset", kind).permutation(count) + 0.5) / count
    return [places[np.searchsorted(names, labels)] for labels in (absent, present)]


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive rows of one array, and the selected cases among them."""

    cases: Cases
    rows: range
    checksums: Array
    picks: tuple[Array, Array]
    """For each class, the positions of its cases in the block."""
    indices: tuple[Array, Array]
    """Their numbers within the class."""

    def __len__(self) -> int:
        return sum(map(len, self.picks))


def run_length(cases: Cases, most: int) -> int:
    """Return how many rows to read at once: near `most`, and in whole chunks where they fit."""
    step = max(1, min(most, BLOCK_BYTES // cases.case_bytes))
    if cases.chunk_cases * cases.case_bytes > _WHOLE_CHUNKS_BYTES:
        return step
    if step < cases.chunk_cases and most < cases.chunk_cases:
        return math.ceil(cases.chunk_cases / math.ceil(cases.chunk_cases / most))
    return max(1, step // cases.chunk_cases) * cases.chunk_cases


def runs(cases: Cases, most: int) -> Iterator[range]:
    """Yield the runs of rows that cover an array."""
    step = run_length(cases, most)
    return (range(at, min(at + step, cases.count)) for at in range(0, cases.count, step))


def blocks(
    layout: Layout, checksums: dict[str, Array], selection: Selection, most: int
) -> Iterator[Block]:
    """Yield blocks of about `most` rows. Each class's cases come in order."""
    for cases in layout.arrays.values():
        places = []
        for present, indices in enumerate(selection.indices):
            home, rows = class_rows(layout, bool(present))
            places.append(rows.start + rows.step * indices if home is cases else indices[:0])
        for rows in runs(cases, most):
            spans = [slice(*np.searchsorted(at, (rows.start, rows.stop))) for at in places]
            if any(span.stop > span.start for span in spans):
                yield Block(
                    cases,
                    rows,
                    checksums[cases.name][rows.start : rows.stop] if checksums else np.empty(0),
                    (places[0][spans[0]] - rows.start, places[1][spans[1]] - rows.start),
                    (selection.indices[0][spans[0]], selection.indices[1][spans[1]]),
                )
