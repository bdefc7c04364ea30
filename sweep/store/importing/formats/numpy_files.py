"""NumPy's .npy and .npz. Only the header is parsed, so no pickle can be loaded."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from sweep.errors import InputError
from sweep.store.importing.formats.flat import Flat, pieces_of
from sweep.store.importing.request import Request
from sweep.store.importing.source import Source, choose_variable, refuse_oversize


def read_npy(path: Path, request: Request) -> Source:
    """Describe a .npy file."""
    with path.open("rb") as file:
        flat, offset = _header(file), file.tell()
    _check(flat)
    return Source(path, flat.shape, flat.dtype, flat.plain(path, offset))


def read_npz(path: Path, request: Request) -> Source:
    """Describe one array of a .npz file."""
    flats = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as file:
                    flats[member.removesuffix(".npy")] = _header(file)
    name = choose_variable({name: flat.shape for name, flat in flats.items()}, request.variable)
    _check(flat := flats[name])

    def pieces() -> Iterator[bytes]:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
            _header(file)
            yield from pieces_of(file)

    return Source(path, flat.shape, flat.dtype, flat.unpacked(pieces))


def _header(file: IO[bytes]) -> Flat:
    npy = np.lib.format
    first_version = npy.read_magic(file) == (1, 0)
    read = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, fortran, dtype = read(file)
    return Flat(shape, dtype, fortran)


def _check(flat: Flat) -> None:
    if flat.dtype.hasobject:
        raise InputError(
            "it holds pickled Python objects, which are never loaded; save a plain array"
        )
    refuse_oversize(flat.shape, flat.dtype.itemsize)
