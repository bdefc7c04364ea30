"""Small images for the tests, and a short way to import them and read the store back."""

from pathlib import Path

import numpy as np
import pytest
import zarr

from sweep.errors import InputError
from sweep.store.importing import Request, import_images
from sweep.store.inspection import inspect_store


def pixels(*shape, dtype="uint16", seed=0):
    """Return random values that fill the type, so that a wrong order or sign shows."""
    stream, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return stream.normal(0, 100, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return stream.integers(limits.min, limits.max, shape, dtype.name, endpoint=True).astype(dtype)


def imported(absent=(), **options):
    """Import into the working folder, check the store, and open it with plain zarr."""
    import_images("out.zarr", Request(absent=absent, overwrite=True, **options))
    assert "  checksums  all match" in inspect_store("out.zarr").long()
    return zarr.open_group("out.zarr", mode="r")


def assert_same(array, expected):
    np.testing.assert_array_equal(array[...], expected)
    assert array.shape == np.shape(expected)


def refused(message, absent=(), **options):
    with pytest.raises(InputError, match=message):
        import_images("refused.zarr", Request(absent=absent, **options))
    assert not list(Path().glob("*refused*"))


def truncate(path, keep=0.8):
    data = Path(path).read_bytes()
    Path(path).write_bytes(data[: int(len(data) * keep)])


def save(path, values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        np.save(file, values)
