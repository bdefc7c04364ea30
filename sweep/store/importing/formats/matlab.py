"""MATLAB's .mat files. Both versions give their axes in the order of MATLAB's `size`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy.io

from sweep.errors import InputError
from sweep.extras import require
from sweep.store.importing.request import Request
from sweep.store.importing.source import (
    MAX_WHOLE_BYTES,
    Opener,
    Read,
    Source,
    choose_variable,
    refuse_oversize,
)

CLASSES = {"double": "float64", "single": "float32", "logical": "uint8"} | {
    f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}

Variables = dict[str, tuple[tuple[int, ...], str]]
"""The shape and class of each variable."""


def read(path: Path, request: Request) -> Source:
    """Describe one variable."""
    with path.open("rb") as file:
        major, _ = scipy.io.matlab.matfile_version(file)
    shape, dtype, opener = (_version_73 if major == 2 else _version_5)(path, request)
    return Source(path, shape, dtype, opener, fastest_first=True, drops_last_ones=True)


def _choose(variables: Variables, wanted: str | None) -> str:
    shapes = {name: shape for name, (shape, _) in variables.items()}
    numeric = [name for name, (_, kind) in variables.items() if kind in CLASSES]
    if wanted is None and not numeric and variables:
        wanted = next(iter(variables))
    name = choose_variable(shapes, wanted, numeric)
    if name not in numeric:
        raise InputError(
            f"'{name}' is a {variables[name][1]}; save the images as a numeric array of their "
            "own, as `images = cat(3, c{:})` makes from a cell array"
        )
    return name


def _version_5(path: Path, request: Request) -> tuple[tuple[int, ...], np.dtype, Opener]:
    variables = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(path)}
    name = _choose(variables, request.variable)
    shape, dtype = variables[name][0], np.dtype(CLASSES[variables[name][1]])
    refuse_oversize(shape, dtype.itemsize, MAX_WHOLE_BYTES)

    @contextmanager
    def opened(scratch: Path) -> Iterator[Read]:
        # MATLAB saves whole doubles in a narrower type. SciPy's `mat_dtype` would undo that,
        # but it would also drop an imaginary part.
        values = scipy.io.loadmat(path, variable_names=[name])[name]
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
            raise InputError(f"'{name}' is complex, sparse or damaged; save a full, real array")
        yield lambda key: values[key].astype(dtype, copy=False)

    return shape, dtype, opened


def _version_73(path: Path, request: Request) -> tuple[tuple[int, ...], np.dtype, Opener]:
    h5py = require("h5py", "formats", "reading MATLAB v7.3")
    from sweep.store.importing.formats.hdf5 import datasets, describe_dataset

    with h5py.File(path, "r") as file:
        found = {
            name.replace("/", "."): dataset
            for name, dataset in datasets(file).items()
            if not name.startswith("#") and not dataset.attrs.get("MATLAB_empty")
        }
        variables = {
            name: (dataset.shape[::-1], np.bytes_(dataset.attrs.get("MATLAB_class", "")).decode())
            for name, dataset in found.items()
        }
        stored = describe_dataset(path, found[_choose(variables, request.variable)], request)
    if stored.dtype.names:
        raise InputError("its array is complex; save the magnitude or the real part")

    @contextmanager
    def opened(scratch: Path) -> Iterator[Read]:
        with stored.open(scratch) as reversed_part:
            yield lambda key: reversed_part(key[::-1]).T

    return stored.shape[::-1], stored.dtype, opened
