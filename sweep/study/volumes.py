"""Read the labelled volume that a study names."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path

from observers.imaging.tomosynthesis.volumes import MAX_VOXELS, Volume
from sweep.errors import InputError

KINDS = (".mhd", ".mha", ".h5", ".hdf5", ".npy", ".npz")


def read_volume(name: str, locate: Callable[[str], str]) -> Volume:
    """Return the one 3-D array of a file. A raw file stands for the header beside it."""
    from sweep.store.importing.formats import required_format
    from sweep.store.importing.request import Request
    from sweep.store.importing.source import blame

    header = name
    for suffix in (".raw.gz", ".raw"):
        if name.lower().endswith(suffix):
            header = name[: -len(suffix)] + ".mhd"
    if "://" in name or not header.lower().endswith(KINDS):
        raise ValueError(f"{name} must be a local file that ends in one of {', '.join(KINDS)}")
    path = Path(locate(header))
    if not path.is_file():
        fix = "check the path" if header == name else f"{name} needs that header for its shape"
        raise ValueError(f"there is no file {path}; {fix}")
    request = Request(absent=[path])
    try:
        source = required_format(path, request).read(path, request)
        for member in source.members:
            locate(str(member))
        if len(source.shape) != 3 or math.prod(source.shape) > MAX_VOXELS:
            raise ValueError(
                f"{name} has shape {source.shape}; it must have three axes and at most "
                f"{MAX_VOXELS:,} voxels, so crop it or use larger voxels"
            )
        with blame(path), tempfile.TemporaryDirectory() as tmp, source.open(Path(tmp)) as read:
            labels = read(tuple(slice(0, length) for length in source.shape))
    except InputError as error:
        raise ValueError(str(error)) from None
    z, y, x = source.spacing or (None, None, None)
    stated = (z, y, x) if z and y and x and all(0 < mm < math.inf for mm in (z, y, x)) else None
    return Volume.of(labels, stated, name)
