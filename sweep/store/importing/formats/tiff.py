"""TIFF. Every page counts, in the order of the file, however the pages fall into series."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from sweep.errors import InputError
from sweep.store.importing.formats.flat import Flat
from sweep.store.importing.formats.planes import Decode, by_plane
from sweep.store.importing.request import Request
from sweep.store.importing.source import Source, colour_error, describe

MM = {"mm": 1.0, "cm": 10.0} | dict.fromkeys(("um", "µm", "\\u00B5m", "micron", "microns"), 0.001)


def read(path: Path, request: Request) -> Source:
    """Describe the pages of a file as one array."""
    with _open(path) as file:
        pages = [page for page in file.pages if not page.is_reduced]
        if not pages:
            raise InputError("it is truncated: it has no pages; copy it again")
        first, size = pages[0], path.stat().st_size
        for page in pages:
            _check(page, first, size)
        plane, dtype, numbers = first.shape, np.dtype(first.dtype), [p.index for p in pages]
        shape = _shape(file, len(pages), plane, request)
        if file.pages.first.is_ome and re.search(r'SizeC="(?!1")', first.description):
            raise colour_error("several OME channels")
        count, imagej = math.prod(shape[:-2]), file.imagej_metadata or {}
        if imagej.get("mode") == "composite":
            raise colour_error("an ImageJ composite")
        if imagej.get("images", count) != count:
            raise InputError(
                f"it is truncated: its header says {imagej['images']} images but it has {count}; "
                "copy it again"
            )
        if count == len(pages):
            opener = by_plane(shape, dtype, lambda scratch: _decoder(path, numbers))
        elif len(pages) == 1 and (offset := file.series[0].dataoffset) is not None:
            # ImageJ gives a large stack one page header, and the planes follow one another.
            flat = Flat(shape, dtype.newbyteorder(file.byteorder))
            opener = flat.plain(path, offset, more_follows=True)
        else:
            raise InputError(f"its header says {count} images but it has {len(pages)} pages")
        spacing = _spacing(first, imagej, len(shape))
        volume = len(shape) == 3 and spacing[0] and file.series[0].axes == "ZYX"
        notes = ("kept the values of a TIFF that shows 0 as white",) * (first.photometric == 0)
        notes += ("kept stored values, without ImageJ's calibration",) * ("cf" in imagej)
    axes = ("slice", "row", "col") if volume else None
    return Source(path, shape, dtype, opener, axes, planes=True, spacing=spacing, notes=notes)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    """Open a file. tifffile only logs that a file is cut short, and goes on with fewer pages."""
    faults: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if record.levelno >= logging.ERROR or re.search("missing|shape|failed to read", text):
            faults.append(re.sub(r"^<.*?> ", "", text))
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(keep)
    try:
        with tifffile.TiffFile(path, is_ome=False) as file:
            yield file
    finally:
        logger.removeFilter(keep)
    if faults:
        raise InputError(f"it is truncated or damaged ({faults[0]}); copy or export it again")


@contextmanager
def _decoder(path: Path, numbers: list[int]) -> Iterator[Decode]:
    with tifffile.TiffFile(path, is_ome=False) as file:
        yield lambda number: file.pages[numbers[number]].asarray(maxworkers=1)


def _check(page: Any, first: Any, size: int) -> None:
    if page.samplesperpixel > 1:
        raise colour_error(f"{page.samplesperpixel} samples a pixel")
    if page.photometric == 3 and (page.colormap != page.colormap[0]).any():
        raise colour_error("with a palette")
    if len(page.shape) != 2 or page.dtype is None:
        raise InputError("its pages are not plain planes of numbers; export it as plain pages")
    if (page.shape, page.dtype) != (first.shape, first.dtype):
        raise InputError(
            f"it has mixed shapes or types: page {page.index} is {describe(page.shape)} of "
            f"{page.dtype} and the first {describe(first.shape)} of {first.dtype}; split the file"
        )
    runs = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(runs) < math.prod(page.chunked) or any(not n or at + n > size for at, n in runs):
        raise InputError(f"it is truncated: page {page.index} lacks pixels; copy it again")


def _shape(file: Any, pages: int, plane: tuple[int, ...], request: Request) -> tuple[int, ...]:
    """Return the shape that the file records, or else a plain run of pages."""
    shapes = [series.shape for series in file.series if not series.keyframe.is_reduced]
    if len(set(shapes)) == 1 and shapes[0][-2:] == plane:
        if len(shapes) == 1:
            return shapes[0]
        if len(shapes[0]) == 3 and (request.axes or ",,,").count(",") == 3:
            return (len(shapes), *shapes[0])
    return plane if pages == 1 else (pages, *plane)


def _spacing(page: Any, imagej: dict[str, Any], rank: int) -> tuple[float | None, ...]:
    """Return the spacing of each axis. Dots an inch are left out: they describe a print."""
    unit = MM.get(imagej.get("unit", "")) or (10.0 if page.resolutionunit == 3 else None)
    if unit is None or "XResolution" not in page.tags or not all(page.resolution):
        return (None,) * rank
    across, down = (float(f"{unit / dots:.6g}") for dots in page.resolution)
    depth = imagej["spacing"] * unit if "spacing" in imagej else None
    return (*[None] * rank, depth, down, across)[-rank:]
