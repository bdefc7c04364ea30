"""A batch's stages, made ready on a worker, and a block's way through them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from observers.kernels.fused import Spectra
from observers.kernels.luminance import luminance_about
from observers.models.templates import Templates
from observers.settings import Array
from observers.vision import Sight
from observers.vision.display import Window
from sweep.engine.batches import Job
from sweep.engine.cases import Block
from sweep.engine.reading import handfuls
from sweep.engine.results import reason
from sweep.engine.taps import PerceivedTap, PlainTap, Shown
from sweep.engine.templates import TemplateMaker
from sweep.engine.training import Key, Sums
from sweep.study import Point


@dataclass(eq=False)
class Slot:
    """Where one reading's outputs are, for one signal variant, and what its fit must know."""

    sets: list[Templates]
    """Without their weights."""
    response: Array | None
    window: Window | None
    estimated: bool
    screen: int = 0
    tap: int = 0
    member: int = 0


@dataclass(eq=False)
class Projected:
    """One block's channel outputs."""

    absent: int
    """How many of its cases, the first ones, are absent."""
    outputs: list[Array]
    """For each tap, (member, case, slice, channel)."""
    clipped: Array
    """For each screen, the sum over the cases of the share of their pixels that it clipped."""
    errors: dict[int, str]
    """By reading."""
    slots: dict[int, list[Slot]]
    """By reading, for each variant. Only a batch's first block has them."""

    def __sizeof__(self) -> int:
        return sum(outputs.nbytes for outputs in self.outputs)


@dataclass(eq=False)
class _Screen:
    """One display of one acquired image, or its bare pixels, and all that read it."""

    sight: Sight | None
    members: dict[object, list[tuple[int, Slot, Sight | None, Templates]]] = field(
        default_factory=dict
    )
    number: int = 0
    taps: list[int] = field(default_factory=list)
    readings: list[int] = field(default_factory=list)


@dataclass(eq=False)
class _Image:
    """One signal and acquisition."""

    reading: Point
    signal: Array | None
    screens: dict[object, _Screen] = field(default_factory=dict)


class Program:
    """The tree of one batch. A reading that cannot be made fails alone."""

    def __init__(self, job: Job, training: dict[Key, Sums]) -> None:
        self._job, self._setting = job, job.setting
        self._errors: dict[int, str] = {}
        self._slots: dict[int, list[Slot]] = {}
        self._images: dict[object, _Image] = {}
        self._taps: list[PlainTap | PerceivedTap] = []
        self._bare: dict[Templates, Templates] = {}
        maker = TemplateMaker(job.setting, training)
        for place, reading in enumerate(job.readings):
            with _blaming([place], self._errors):
                variants = range(job.setting.variants(reading))
                self._slots[place] = [self._attach(place, variant, maker) for variant in variants]
        self._screens = [s for image in self._images.values() for s in image.screens.values()]
        for number, screen in enumerate(self._screens):
            screen.number = number
            self._connect(screen)

    def _attach(self, place: int, variant: int, maker: TemplateMaker) -> Slot:
        setting, reading = self._setting, self._job.readings[place]
        sight = setting.sight(reading)
        sets, joined = maker(reading, variant)
        without_mean = reading.images.handling.remove_mean
        key = (reading.acquisition, reading.signal, without_mean, variant)
        if key not in self._images:
            self._images[key] = _Image(reading, setting.signal(reading, variant))
        image = self._images[key]

        response = None
        if setting.variants(reading) > 1 and sight is None and len(sets) == 1:
            assert image.signal is not None
            response = joined.apply(image.signal[None] - without_mean * image.signal.mean())[0]
        for one in sets:
            if one not in self._bare:
                self._bare[one] = replace(one, weights=one.weights[..., :0, :0].copy())
        window = sight.window if sight else None
        slot = Slot([self._bare[one] for one in sets], response, window, self._job.estimated[place])

        kind: tuple[object, ...] = (joined.slices, joined.weights.shape)
        if sight and (vision := sight.vision).method != "none":
            kind += (reading.observer, vision.method, vision.masking, vision.masking_angle_deg)
        screen = image.screens.setdefault(reading.display, _Screen(sight))
        screen.members.setdefault(kind, []).append((place, slot, sight, joined))
        return slot

    def _connect(self, screen: _Screen) -> None:
        for members in screen.members.values():
            places, slots, sights, templates = zip(*members, strict=True)
            with _blaming(list(places), self._errors):
                if sights[0] and sights[0].vision.method != "none":
                    self._taps.append(PerceivedTap(self._setting.sampling.shape, sights, templates))
                else:
                    self._taps.append(PlainTap(templates))
                screen.taps.append(len(self._taps) - 1)
                screen.readings += places
                for member, slot in enumerate(slots):
                    slot.screen, slot.tap, slot.member = screen.number, screen.taps[-1], member
        screen.members.clear()

    def run(self, block: Block, *, first: bool) -> Projected:
        """Take a block through every stage."""
        outputs: list[Array] = [
            np.empty((tap.shape[0], len(block), *tap.shape[1:]), tap.dtype) for tap in self._taps
        ]
        clipped, errors = np.zeros(len(self._screens)), dict(self._errors)
        done = 0
        for handful in handfuls(self._setting, block):
            cases = slice(done, done := done + len(handful.indices))
            noise_outputs: dict[Templates, Array] = {}
            for image in self._images.values():
                reading = image.reading
                pixels = handful.acquire(
                    reading.acquisition, image.signal, reading.images.handling.remove_mean
                )
                for screen in image.screens.values():
                    with _blaming(screen.readings, errors):
                        shown = Shown(handful, pixels, None, noise_outputs)
                        if sight := screen.sight:
                            level = sight.adaptation_cd_m2
                            shown.values, count = luminance_about(
                                level, pixels, sight.display, sight.window
                            )
                            clipped[screen.number] += count / pixels[0].size
                            if any(isinstance(self._taps[t], PerceivedTap) for t in screen.taps):
                                shown.spectra = Spectra(shown.values, level)
                        for tap in screen.taps:
                            outputs[tap][:, cases] = self._taps[tap].outputs(shown)
        return Projected(
            len(block.picks[0]), outputs, clipped, errors, self._slots if first else {}
        )


@contextmanager
def _blaming(readings: list[int], errors: dict[int, str]) -> Iterator[None]:
    """Record a failure against some readings, and go on."""
    try:
        yield
    except Exception as error:
        errors |= dict.fromkeys(readings, reason(error))
