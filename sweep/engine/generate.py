"""Generated images: what names them, and how they are written once to a store."""

import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from observers.geometry import Sampling
from observers.imaging.backgrounds import Background
from observers.settings import Array
from sweep.errors import StoreError
from sweep.store import writing
from sweep.store.layout import Cases, Layout
from sweep.store.survey import Summary
from sweep.study import Point
from sweep.study.identity import describe, digest

DTYPE = "float32"
_TASK_BYTES = 2**24


@dataclass(frozen=True)
class Recipe:
    """All that decides the pixels of a generated store."""

    background: Background
    seed: int

    @property
    def sampling(self) -> Sampling:
        """Return the shape and spacing of a case."""
        return self.background.sampling

    @property
    def counts(self) -> dict[str, int]:
        """Return the number of cases in each array of the store."""
        return {"absent": self.background.count}

    @property
    def content(self) -> str:
        """Name the pixels."""
        return digest(describe("images", self.background, self.sampling.shape).digest, self.seed)

    @property
    def cases_id(self) -> str:
        """Name the random draws behind the pixels, which other recipes may share."""
        return digest(self.background.generate, self.seed, self.counts, self.sampling.shape)

    def check(self) -> None:
        """Refuse, cheaply, a recipe that cannot be drawn."""
        self.background.check()

    def make(self, name: str, indices: range) -> Array:
        """Return some cases of one array."""
        return self.background.make(indices, self.seed)


def recipe_of(point: Point) -> Recipe | None:
    """Return what generates a point's images, or None if they are stored."""
    origin = point.images.origin
    return Recipe(origin, point.seed) if isinstance(origin, Background) else None


def layout_of(recipe: Recipe, cache: str) -> Layout:
    """Return the layout that a recipe's store has, or will have."""
    location, shape = f"{cache}/{recipe.content}.zarr", recipe.sampling.shape
    chunk = writing.chunk_cases(shape, DTYPE)
    arrays = {
        name: Cases(location, name, n, shape, DTYPE, min(chunk, n), 4 * chunk * math.prod(shape))
        for name, n in recipe.counts.items()
    }
    return Layout(location, arrays, None, {}, recipe.sampling.pixel_mm, recipe.sampling.slice_mm)


def begin(layouts: list[Layout], cache: str) -> None:
    """Create the stores, still empty."""
    needed = sum(a.count * a.case_bytes for layout in layouts for a in layout.arrays.values())
    try:
        if "://" not in cache:
            Path(cache).mkdir(parents=True, exist_ok=True)
            if needed > (free := shutil.disk_usage(cache).free):
                raise OSError(f"they take {needed / 1e9:.3g} GB, and {free / 1e9:.3g} GB is free")
        for layout in layouts:
            writing.begin(layout.location)
            for cases in layout.arrays.values():
                shape = cases.shape[1:] if cases.shape[0] == 1 else cases.shape
                writing.create_array(layout.location, cases.name, (cases.count, *shape), DTYPE)
    except Exception as error:
        raise _unwritable(cache, error) from error


def pieces(cases: Cases) -> Iterator[range]:
    """Yield runs of whole chunks, each a task's worth."""
    step = cases.chunk_cases * max(1, _TASK_BYTES // cases.chunk_bytes)
    return (range(at, min(at + step, cases.count)) for at in range(0, cases.count, step))


def write(recipe: Recipe, cases: Cases, indices: range) -> Summary:
    """Draw some cases and write them. This runs on a worker."""
    block = recipe.make(cases.name, indices).reshape(len(indices), *cases.shape)
    block = block[:, 0] if cases.shape[0] == 1 else block
    try:
        return writing.write_cases(cases.location, cases.name, indices.start, block)
    except OSError as error:
        raise _unwritable(cases.location, error) from error


def _unwritable(where: str, error: Exception) -> StoreError:
    return StoreError(
        f"cannot write the generated images to {where}: {error}; give --cache a place with room "
        "that the workers can reach"
    )
