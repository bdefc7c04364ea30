"""An array in a file, known by its header until its pixels are asked for."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from observers.settings import Array, suggest
from sweep.errors import InputError

MAX_ARRAY_BYTES = 2**40
MAX_WHOLE_BYTES = 2**32
"""For what a library can only decode in one piece: a MATLAB v5 variable, or one chunk."""
MAX_PLANE_PIXELS = 2**28
PLANE_CACHE_BYTES = 2**28

Key = tuple[slice, ...]
"""One slice for each axis, with its start and stop given and no step."""
Read = Callable[[Key], Array]


@dataclass(frozen=True, eq=False)
class Source:
    """One array, with its axes in the order that the file's own program shows them."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    open: Callable[[Path], AbstractContextManager[Read]]
    """Takes a folder for scratch files, and gives the function that reads a part."""
    axes: tuple[str, ...] | None = None
    """The names of the axes, if the file settles all of them."""
    planes: bool = False
    """Whether the format settles that the last two axes are row and col."""
    fastest_first: bool = False
    """Whether the file's program lists the fastest axis first, as MATLAB does."""
    spacing: tuple[float | None, ...] | None = None
    """In mm, along each axis."""
    pixel_mm: float | None = None
    slice_mm: float | None = None
    """These two are for formats that state a spacing without tying it to an axis."""
    calibrated: bool = False
    """Whether values are in physical units, so that their type may differ between files."""
    patient: str | None = None
    confidential: bool = False
    """Whether the path and the patient must stay out of the store."""
    members: tuple[Path, ...] = ()
    """Other files that hold its pixels."""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        refuse_oversize(self.shape, self.dtype.itemsize)


def describe(shape: tuple[int, ...]) -> str:
    """Write a shape as 16x32x32."""
    return "x".join(map(str, shape)) or "a single value"


def refuse_oversize(shape: tuple[int, ...], itemsize: int, limit: int = MAX_ARRAY_BYTES) -> None:
    """Refuse a shape that is empty or past a limit, before anything is allocated for it."""
    if any(length < 1 for length in shape):
        raise InputError(f"its shape is {describe(shape)}, which holds no pixels; export it again")
    if (size := math.prod(shape) * itemsize) > limit:
        raise InputError(
            f"its header claims {describe(shape)} values ({size // 2**30:,} GiB), past the limit "
            f"of {limit // 2**30:,} GiB; check the header, or split the file"
        )


@contextmanager
def blame(path: Path | str) -> Iterator[None]:
    """Put a file's name on whatever goes wrong while reading it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path}: it does not fit in memory; split the file") from None
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{path}: cannot be opened ({error}); check the path") from None
    except Exception as error:  # Each format's library has its own kinds of error.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"{path}: it is truncated, damaged or not what its name says ({cause}); "
            "copy or export it again"
        ) from error


def colour_error(kind: object) -> InputError:
    """Return the refusal of an image with more than one value a pixel."""
    return InputError(f"it is a colour image ({kind}); export it as one grey channel")


def choose_variable(
    shapes: Mapping[str, tuple[int, ...]], wanted: str | None, images: list[str] | None = None
) -> str:
    """Return the wanted array of a file, or the only one of `images` that is no mere vector."""
    if wanted is not None:
        if wanted not in shapes:
            raise InputError(f"it has no array named '{wanted}'; {suggest(wanted, shapes)}")
        return wanted
    names = list(shapes) if images is None else images
    found = [name for name in names if sum(length > 1 for length in shapes[name]) >= 2]
    if len(found) == 1:
        return found[0]
    if not found:
        raise InputError("it holds no numeric array of two or more axes; save the images as one")
    options = " or ".join(f"--variable {name} ({describe(shapes[name])})" for name in found[:12])
    raise InputError(f"it holds {len(found)} arrays; choose with {options}")


def read_by_plane(shape: tuple[int, ...], dtype: np.dtype, decode: Callable[[int], Array]) -> Read:
    """Read an array whose planes, counted in C order, are decoded one at a time."""
    capacity = max(1, PLANE_CACHE_BYTES // (math.prod(shape[-2:]) * dtype.itemsize))
    cached = functools.lru_cache(capacity)(decode)

    def read(key: Key) -> Array:
        part = np.empty([axis.stop - axis.start for axis in key], dtype)
        # Regions return to the same planes; whole planes are each read once.
        get = decode if part.shape[-2:] == shape[-2:] else cached
        places = itertools.product(*(range(axis.start, axis.stop) for axis in key[:-2]))
        for target, place in zip(part.reshape(-1, *part.shape[-2:]), places, strict=True):
            plane = get(int(np.ravel_multi_index(place, shape[:-2])) if place else 0)
            if plane.shape != shape[-2:]:
                raise InputError(
                    f"its header says {describe(shape[-2:])} but its data are "
                    f"{describe(plane.shape)}; export it again"
                )
            target[...] = plane[key[-2:]]
        return part

    return read
