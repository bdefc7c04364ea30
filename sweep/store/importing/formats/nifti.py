"""NIfTI 1 and 2. The axes i, j and k are col, row and slice; the affine is not applied."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from sweep.store.importing.formats.flat import Flat
from sweep.store.importing.request import Request
from sweep.store.importing.source import Opener, Read, Source, colour_error

MM = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}


def read(path: Path, request: Request) -> Source:
    """Describe a .nii or .nii.gz file."""
    image: Any = nibabel.load(path)
    header, proxy = image.header, image.dataobj
    if proxy.dtype.names:
        raise colour_error("".join(proxy.dtype.names))
    if len(proxy.shape) == 5:
        raise colour_error(f"{proxy.shape[4]} values a voxel")
    flat = Flat(tuple(map(int, proxy.shape)), proxy.dtype, fortran=True)
    opener = (flat.gzipped if path.suffix.lower() == ".gz" else flat.plain)(path, proxy.offset)
    slope, intercept = float(proxy.slope), float(proxy.inter)
    scaled = (slope, intercept) != (1, 0) and flat.dtype.kind in "iuf"
    with nibabel.openers.ImageOpener(str(path)) as file:
        # Loading repairs a spacing of 0, which means unknown, to 1.
        zooms = type(header).from_fileobj(file, check=False).get_zooms()
    unit, rank = MM[header.get_xyzt_units()[0]], len(flat.shape)
    return Source(
        path,
        flat.shape,
        np.dtype("f8") if scaled else flat.dtype,
        _rescaled(opener, slope, intercept) if scaled else opener,
        axes=("col", "row", "slice")[:rank] if rank <= 3 else None,
        fastest_first=True,
        spacing=tuple(abs(float(str(z))) * unit if n < 3 else None for n, z in enumerate(zooms)),
        calibrated=scaled,
        notes=("applied NIfTI's slope and intercept",) * scaled,
    )


def _rescaled(opener: Opener, slope: float, intercept: float) -> Opener:
    @contextmanager
    def opened(scratch: Path) -> Iterator[Read]:
        with opener(scratch) as stored:
            yield lambda key: stored(key).astype(np.float64) * slope + intercept

    return opened
