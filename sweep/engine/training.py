"""The signal and the noise spectrum, estimated for each fold from its training cases alone."""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from observers.models.estimates import PixelSums
from observers.settings import Array
from sweep.engine.batches import Job
from sweep.engine.cases import Block, Selection, split_of
from sweep.engine.reading import handfuls
from sweep.study import Point

Key = tuple[object, ...]
Sums = dict[tuple[bool, int], PixelSums]
"""By class and by the fold that tests the cases, which is -1 for those that only train."""


def key_of(reading: Point, variant: int) -> Key:
    """Return what a reading's training statistics depend on."""
    spectrum = "noise_power" in reading.observer.needs
    without_mean = reading.images.handling.remove_mean
    return reading.acquisition, reading.signal, without_mean, reading.evaluation, variant, spectrum


def training_sums(job: Job, selection: Selection, blocks: list[Block]) -> dict[Key, Sums]:
    """Sum some blocks, for every reading that estimates something. This runs on a worker."""
    setting = job.setting
    wanted = {
        key_of(reading, variant): (reading, setting.signal(reading, variant))
        for reading, estimated in zip(job.readings, job.estimated, strict=True)
        for variant in range(setting.variants(reading) * estimated)
    }
    sums: dict[Key, Sums] = {key: {} for key in wanted}
    for handful in (handful for block in blocks for handful in handfuls(setting, block)):
        present = handful.present
        places = np.searchsorted(selection.indices[present], handful.indices)
        for key, (reading, signal) in wanted.items():
            split = split_of(selection, reading.evaluation, setting.seed)
            folds = split.fold[present * split.n_absent + places]
            pixels = handful.acquire(
                reading.acquisition, signal, reading.images.handling.remove_mean
            )
            power = not present and "noise_power" in reading.observer.needs
            for fold in set(folds.tolist()):
                _add(sums[key], (present, fold), PixelSums.of(pixels, folds == fold, power=power))
    return sums


def combine(*parts: dict[Key, Sums]) -> dict[Key, Sums]:
    """Add up what `training_sums` gave."""
    total: dict[Key, Sums] = {}
    for key, sums in (item for part in parts for item in part.items()):
        for place, more in sums.items():
            _add(total.setdefault(key, {}), place, more)
    return total


def _add(sums: Sums, place: tuple[bool, int], more: PixelSums) -> None:
    sums[place] = sums[place] + more if place in sums else more


def estimates(sums: Sums, *, power: bool) -> Iterator[tuple[Array, Array | None]]:
    """Yield each fold's mean difference and, if asked, its absent cases' noise power."""
    for tested in range(max(fold for _, fold in sums) + 1):
        absent, present = (
            functools.reduce(
                operator.add, (sums[at] for at in sorted(sums) if at[0] == kind and at[1] != tested)
            )
            for kind in (False, True)
        )
        yield present.mean - absent.mean, absent.noise_power() if power else None
