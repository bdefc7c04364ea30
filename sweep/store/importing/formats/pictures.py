"""PNG and JPEG. A picture whose colour channels are all equal is grey, and is read as such."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from observers.settings import Array
from sweep.errors import InputError
from sweep.extras import require
from sweep.store.importing.request import Request
from sweep.store.importing.source import Read, Source, colour_error

ORIENTATION = 274


def read(path: Path, request: Request) -> Source:
    """Describe a picture."""
    with _open(path) as image:
        shape, kind, mode = image.size[::-1], image.format, image.mode
        if getattr(image, "n_frames", 1) > 1:
            raise InputError("it holds several pictures; export them as a TIFF, or one a file")
        turned = kind == "JPEG" and image.getexif().get(ORIENTATION, 1) != 1
    with path.open("rb") as file:
        bits = file.read(25)[24] if kind == "PNG" and mode != "P" else 8
    notes = ("JPEG is lossy, and has changed the fine noise",) * (kind == "JPEG")
    notes += ("left JPEG rows as stored, without the turn that EXIF asks for",) * turned

    @contextmanager
    def opened(scratch: Path) -> Iterator[Read]:
        pixels = _grey(_png(path) if kind == "PNG" else _jpeg(path), mode)
        if bits < 8:  # The decoder stretches these to 0..255.
            pixels = pixels // (255 // (2**bits - 1))
        yield lambda key: pixels[key]

    dtype = np.dtype("u2" if bits == 16 else "u1")
    return Source(path, shape, dtype, opened, planes=True, notes=notes)


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            return Image.open(path, formats=["PNG", "JPEG"])
        except Image.DecompressionBombError:
            limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
            raise InputError(f"its header claims more than the limit of {limit:,} pixels") from None


def _png(path: Path) -> Array:
    """Decode with libpng: Pillow keeps only 8 bits of a 16-bit picture with several channels."""
    with _open(path) as image:
        image.verify()
    return require("imagecodecs", "formats", "reading PNG").png_decode(path.read_bytes())


def _jpeg(path: Path) -> Array:
    with _open(path) as image:
        if image.mode == "CMYK":
            raise colour_error(image.mode)
        return np.asarray(image)


def _grey(pixels: Array, mode: str) -> Array:
    if pixels.ndim == 2:
        return pixels
    if pixels.shape[2] in (2, 4):
        if mode.endswith("A") and (pixels[..., -1] != np.iinfo(pixels.dtype).max).any():
            raise colour_error("with transparency")
        pixels = pixels[..., :-1]
    if (pixels != pixels[..., :1]).any():
        raise colour_error("with a palette" if mode == "P" else mode)
    return pixels[..., 0]
