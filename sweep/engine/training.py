"""The signal and the noise spectrum, estimated for each fold from its training cases alone."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from observers.settings import Array
from sweep.engine.batches import Job
from sweep.engine.cases import Block, Selection, split_of
from sweep.engine.reading import handfuls
from sweep.study import Point

Key = tuple[object, ...]


@dataclass(eq=False)
class Sums:
    """Sums over each fold's training cases, about the store's mean."""

    counts: Array
    """(class, fold)."""
    pixels: Array
    """(class, fold, slice, row, col)."""
    power: Array | None
    """(fold, slice, row, col): of the squared FFT, over both classes."""

    def add(self, other: "Sums") -> None:
        """Take in the sums over other cases."""
        self.counts += other.counts
        self.pixels += other.pixels
        if self.power is not None:
            self.power += other.power

    def estimates(self) -> Iterator[tuple[Array, Array | None]]:
        """Yield each fold's mean difference, and its noise power about the classes' means."""
        for fold, counts in enumerate(self.counts.T):
            means = self.pixels[:, fold] / counts[:, None, None, None]
            power = None
            if self.power is not None:
                steady = np.tensordot(counts, np.abs(scipy.fft.fftn(means, axes=(1, 2, 3))) ** 2, 1)
                power = (
                    np.maximum(self.power[fold] - steady, 0) / (counts.sum() - 2) / means[0].size
                )
            yield means[1] - means[0], power


def key_of(reading: Point, variant: int) -> Key:
    """Return what a reading's training statistics depend on."""
    spectrum = "noise_power" in reading.observer.needs
    without_mean = reading.images.handling.remove_mean
    return reading.acquisition, reading.signal, without_mean, reading.evaluation, variant, spectrum


def training_sums(job: Job, selection: Selection, blocks: list[Block]) -> dict[Key, Sums]:
    """Sum some blocks, for every reading that estimates something. This runs on a worker."""
    setting, shape = job.setting, job.setting.sampling.shape
    wanted = {
        key_of(reading, variant): (reading, setting.signal(reading, variant))
        for reading, estimated in zip(job.readings, job.estimated, strict=True)
        for variant in range(setting.variants(reading) * estimated)
    }
    sums, masks = {}, {}
    for key, (reading, _) in wanted.items():
        split = split_of(selection, reading.evaluation, setting.seed)
        masks[key] = [
            np.array(m) for m in zip(*map(split.training, range(split.folds)), strict=True)
        ]
        power = np.zeros((split.folds, *shape)) if "noise_power" in reading.observer.needs else None
        sums[key] = Sums(np.zeros((2, split.folds)), np.zeros((2, split.folds, *shape)), power)

    for block in blocks:
        for handful in handfuls(setting, block):
            kind = int(handful.present)
            places = np.searchsorted(selection.indices[kind], handful.indices)
            for key, (reading, signal) in wanted.items():
                pixels = handful.acquire(
                    reading.acquisition, signal, reading.images.handling.remove_mean
                )
                pixels -= setting.mean
                trains, own = masks[key][kind][:, places].astype(np.float64), sums[key]
                own.counts[kind] += trains.sum(axis=1)
                own.pixels[kind] += np.tensordot(trains, pixels, 1)
                if own.power is not None:
                    spectra = scipy.fft.fftn(pixels, axes=(1, 2, 3))
                    own.power += np.tensordot(trains, spectra.real**2 + spectra.imag**2, 1)
    return sums


def combine(*parts: dict[Key, Sums]) -> dict[Key, Sums]:
    """Add up what `training_sums` gave. The parts are left as they are, as Dask may reuse them."""
    total = copy.deepcopy(parts[0])
    for part in parts[1:]:
        for key, sums in part.items():
            total[key].add(sums)
    return total
