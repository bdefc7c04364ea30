"""Import: find the files, check every header, then stream the cases into stores."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sweep.errors import InputError
from sweep.store.importing.axes import orient
from sweep.store.importing.finding import find_files
from sweep.store.importing.formats import read_sources
from sweep.store.importing.request import Request
from sweep.store.importing.staging import check_target, staged
from sweep.store.importing.writer import CaseWriter
from sweep.store.writing import begin, seal, write_array


@dataclass(frozen=True)
class Imported:
    """What an import wrote."""

    counts: dict[str, int]


def import_images(store: str | os.PathLike[str], request: Request) -> Imported:
    """Write the store that `request` describes."""
    target, everything = Path(store), slice(None)
    given = {"absent": request.absent, "present": request.present}
    files = {k: [f.path for f in find_files(v, request, print)] for k, v in given.items() if v}
    check_target(target, [p for v in files.values() for p in v], overwrite=request.overwrite)
    blocks, counts, shapes = {}, {}, set()
    with staged(target) as new:
        begin(str(new))
        for name, paths in files.items():
            inputs = [orient(source, request.axes) for source in read_sources(paths, request)]
            shape = inputs[0].shape if "slice" in inputs[0].axes else inputs[0].shape[1:]
            dtype = np.result_type(*(images.dtype for images in inputs))
            writer = CaseWriter(new, name, shape, dtype, dtype)
            for images in inputs:
                shapes.add(images.shape)
                if len(shapes) > 1:
                    raise InputError(f"{images.source.path}: its shape differs from the others'")
                with images.open(new.parent) as read:
                    for n in range(images.count):
                        case = read(slice(n, n + 1), everything, everything, everything)
                        writer.add(case, f"{images.source.path}: case {n}")
            writer.close()
            blocks[name], counts[name] = writer.summaries, len(writer.hashes)
            if request.groups:
                labels = []
                for source in read_sources(paths, replace(request, variable=request.groups)):
                    with source.open(new.parent) as whole:
                        labels.append(whole(tuple(slice(0, n) for n in source.shape)).ravel())
                write_array(str(new), f"{name}_group", np.concatenate(labels))
        seal(str(new), dict(blocks), pixel_mm=request.pixel_mm, slice_mm=request.slice_mm)
    return Imported(counts)
