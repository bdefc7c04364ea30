"""Zarr arrays, alone or in a group, that are not in the layout of a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zarr

from observers.settings import Array
from sweep.store.chunks import holes, list_files, missing_file
from sweep.store.guards import guarded
from sweep.store.importing.request import Request
from sweep.store.importing.source import (
    MAX_WHOLE_BYTES,
    Key,
    Read,
    Source,
    choose_variable,
    refuse_oversize,
    stated_spacing,
    unwritten_error,
)


def read(path: Path, request: Request) -> Source:
    """Describe one array."""
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        array = root
    else:
        members = root.members(max_depth=None)
        arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}
        array = arrays[choose_variable({n: a.shape for n, a in arrays.items()}, request.variable)]
    refuse_oversize(array.shape, array.dtype.itemsize)
    refuse_oversize(array.chunks, array.dtype.itemsize, MAX_WHOLE_BYTES)
    # Zarr leaves out chunks of zeros, which in a list of patients are quite ordinary.
    strict = array.ndim > 1 and not request.allow_missing_chunks
    if strict and (key := missing_file(array, list_files(str(path), array.path))):
        raise unwritten_error(f"its chunk {key} is missing")

    def read_part(key: Key) -> Array:
        part = np.asarray(guarded(array)[key])
        if strict and holes(array, key, part) is not None:
            raise unwritten_error("a chunk is missing from its shard")
        return part

    @contextmanager
    def opened(scratch: Path) -> Iterator[Read]:
        yield read_part

    return Source(path, array.shape, array.dtype, opened, **stated_spacing(array.attrs, root.attrs))
