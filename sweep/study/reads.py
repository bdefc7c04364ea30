"""Which settings a point reads, given its images. Only those name it and fill its columns."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from observers.geometry import Sampling
from observers.imaging.acquisition import Acquisition
from observers.imaging.signals import Signal
from observers.models.observer import Observer
from observers.performance.evaluation import Evaluation
from observers.settings import SettingError, Shape
from observers.vision import Display, Eye, Viewing, Vision
from sweep.study.identity import Part, describe, digest
from sweep.study.images import Images, Stored
from sweep.study.point import Subset

T = TypeVar("T")
_NEEDS_VISION = "add [vision] to the study, with an observer that looks through it"


def by_identity(function: Callable[..., T]) -> Callable[..., T]:
    """Remember results by the arguments' identity, which is far quicker than by their values."""
    known: dict[tuple[int, ...], tuple[T, Any]] = {}

    def remembered(*args: Any) -> T:
        key = tuple(map(id, args))
        if key not in known:
            known[key] = function(*args), args
        return known[key][0]

    return remembered


class Looking(NamedTuple):
    """How an observer's needs change what the display, the viewing and the eye mean to it."""

    uses_vision: bool
    geometry: bool
    sight: bool


@functools.cache
def looking(uses_vision: bool, geometry: bool, sight: bool) -> Looking:
    """Return one shared object for each combination."""
    return Looking(uses_vision, geometry, sight)


def looking_of(observer: Observer) -> Looking:
    """Return what an observer takes from the viewing conditions."""
    return looking(observer.uses_vision, "geometry" in observer.needs, "sight" in observer.needs)


def images_part(images: Images, content: str, sampling: Sampling, in_mm: bool) -> Part:
    """Describe a set of images. A store counts by its content and spacing, not by its path."""
    shape, origin = sampling.shape, images.origin
    if isinstance(origin, Stored):
        spacing = {"pixel_mm": sampling.pixel_mm, "slice_mm": sampling.slice_mm}
        unread = dict.fromkeys(() if in_mm else spacing, "the study has no length in mm")
        unread |= {"slice_mm": "the images are 2-D"} if shape[0] == 1 else {}
        part = describe("images", origin.model_copy(update=spacing), shape, unread)
        hashed = [part.columns.get(f"images_{key}") for key in spacing]
    else:
        part, hashed = describe("images", origin, shape), []
    labels = {f"label_{name}": value for name, value in images.labels}
    remove_mean = images.handling.remove_mean
    return Part(
        labels | part.columns | {"images_remove_mean": remove_mean},
        digest(content, hashed, labels, remove_mean),
        part.unread,
    )


def subset_part(subset: Subset | None) -> Part:
    """Describe the share of the cases that is scored."""
    if subset is None:
        return Part()
    text = f"{subset.start:.12g} to {subset.stop:.12g}"
    return Part({"cases_subset": text}, digest("subset", text))


def seed_part(seed: int, random: bool) -> Part:
    """Describe the seed, which counts only if something is drawn."""
    if random:
        return Part({"seed": seed}, digest("seed", seed))
    return Part(unread={"seed": "nothing in this study is random"})


def draws_anything(acquisition: Acquisition, vision: Vision | None, evaluation: Evaluation) -> bool:
    """Return whether these stages use the seed."""
    noisy_eye = vision is not None and (vision.method == "mc" or vision.neural_sd > 0)
    return noisy_eye or acquisition.noise_level > 0 or evaluation.train is None


def signal_part(signal: Signal | None, shape: Shape) -> Part:
    """Describe the signal that is added."""
    return describe("signal", signal, shape) if signal else Part()


def eye_for(vision: Vision | None, looks: Looking, shape: Shape) -> tuple[Vision | None, Part]:
    """Return the visual system that an observer has, with its defaults resolved."""
    if vision is not None and not looks.uses_vision:
        reason = "this observer skips the visual system"
        return None, Part(unread={f"vision_{key}": reason for key in Vision.model_fields})
    if vision is None and not looks.sight:
        return None, Part()
    vision = vision or Vision(method="none")
    if vision.method == "lf_noise":
        vision = vision.model_copy(update={"neural_noise": vision.neural_sd})
    idle = vision.method == "none" and not looks.sight
    unread = dict.fromkeys(Eye.model_fields if idle else (), 'vision.method is "none"')
    return vision, describe("vision", vision, shape, unread)


def has_eye(vision: Vision | None, looks: Looking) -> bool:
    """Return whether the contrast sensitivity is read, by the visual system or by a template."""
    return looks.sight or (vision is not None and vision.method != "none")


def display_part(display: Display | None, eye: bool, looks: Looking, shape: Shape) -> Part:
    """Describe the display. With none, a viewing geometry still has the default pixel size."""
    if display is None and looks.sight:
        raise SettingError("kind", "this observer needs a display; add [display] or [vision]")
    unread = dict.fromkeys(() if display else Display.model_fields, "add [display]")
    unread.pop("pixel_mm", None)
    if not (eye or looks.geometry):
        unread["pixel_mm"] = _NEEDS_VISION
    part = describe("display", display or Display(), shape, unread)
    return Part(part.columns, digest("on", part.digest) if display else part.digest, part.unread)


def viewing_part(viewing: Viewing, eye: bool, looks: Looking, shape: Shape) -> tuple[Viewing, Part]:
    """Return the viewing conditions, with whatever is not read at its default."""
    unread = {}
    if not eye or shape[0] == 1:
        unread["slices_per_s"] = (
            "the images are 2-D; use stacks" if shape[0] == 1 else _NEEDS_VISION
        )
    if not (eye or looks.geometry):
        unread["distance_cm"] = _NEEDS_VISION
    if unread:
        viewing = Viewing(**{key: value for key, value in viewing if key not in unread})
    return viewing, describe("viewing", viewing, shape, unread)
