"""From the blocks' channel outputs to rows."""

import itertools
from collections.abc import Sequence

import numpy as np

from observers.performance.scoring import held_out
from observers.settings import Array
from sweep.engine.batches import Fits
from sweep.engine.cases import split_of
from sweep.engine.program import Projected, Slot
from sweep.engine.results import Result, reason


def fit_rows(fits: Fits, blocks: Sequence[Projected]) -> list[Result]:
    """Train, score and judge each row. One that fails does so alone."""
    errors = {place: text for block in blocks for place, text in block.errors.items()}
    clipped = np.sum([block.clipped for block in blocks], axis=0) / len(fits.selection)
    cases: dict[object, dict[str, Array]] = {}
    results = []
    for place, rows in itertools.groupby(fits.rows, key=lambda row: row[1]):
        if place in errors:
            results += [Result(row[0], {}, errors[place]) for row in rows]
            continue
        slots = blocks[0].slots[place]
        absent, present = zip(*(features(slot, blocks) for slot in slots), strict=True)
        responses = [slot.response for slot in slots if slot.response is not None]
        shown = {}
        if window := slots[0].window:
            share = float(sum(clipped[slot.screen] for slot in slots) / len(slots))
            shown = {
                "window_low": window[0],
                "window_high": window[1],
                "clipped_fraction": round(share, 12),
            }
        for point_id, _, observer, evaluation in rows:
            try:
                outcome = held_out(
                    observer,
                    [slot.sets for slot in slots],
                    absent,
                    present,
                    split_of(fits.selection, evaluation, fits.seed),
                    evaluation,
                    fits.seed,
                    indices=fits.selection.indices,
                    responses=responses or None,
                    estimated=slots[0].estimated,
                    every_variant=True,
                )
            except Exception as error:
                results.append(Result(point_id, shown, reason(error)))
            else:
                # Rows of one split share these arrays, which then cross the network once.
                scores = cases.setdefault(evaluation, outcome.scores) | {
                    "score": outcome.scores["score"]
                }
                results.append(Result(point_id, outcome.figures | shown, None, scores))
    return results


def features(slot: Slot, blocks: Sequence[Projected]) -> tuple[list[Array], list[Array]]:
    """Return each class's (case, slice, channel) outputs, for each set of templates."""
    own = [(block.outputs[slot.tap][slot.member], block.absent) for block in blocks]
    absent = np.concatenate([outputs[:n] for outputs, n in own], dtype=np.float64)
    present = np.concatenate([outputs[n:] for outputs, n in own], dtype=np.float64)
    edges = list(
        itertools.pairwise([0, *itertools.accumulate(len(one.weights) for one in slot.sets)])
    )
    return [absent[..., a:b] for a, b in edges], [present[..., a:b] for a, b in edges]
