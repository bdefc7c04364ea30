"""The file formats. A new one is one module and one line of `FORMATS`."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sweep.errors import InputError
from sweep.extras import require
from sweep.store.importing.request import Request
from sweep.store.importing.source import Source, blame


@dataclass(frozen=True)
class Format:
    """A format's reader, as `module.function`, and the library and extra that it needs."""

    name: str
    extensions: tuple[str, ...]
    reader: str
    needs: tuple[str, str] | None = None
    variables: bool = False

    def read(self, path: Path, request: Request) -> Source:
        """Read a file's header."""
        with blame(path):
            if self.needs:
                require(*self.needs, f"reading {self.name}")
            module, function = self.reader.split(".")
            return getattr(importlib.import_module(f"{__name__}.{module}"), function)(path, request)


DICOM = Format("DICOM", (".dcm", ".dicom", ".ima"), "dicom.read", ("pydicom", "dicom"))
RAW = Format("raw", (".raw", ".raw.gz", ".bin", ".bin.gz", ".dat", ".img"), "raw.read")
ZARR = Format("Zarr", (".zarr",), "zarr_arrays.read", variables=True)
FORMATS = (
    Format("NumPy", (".npy",), "numpy_files.read_npy"),
    Format("NumPy", (".npz",), "numpy_files.read_npz", variables=True),
    Format("MATLAB", (".mat",), "matlab.read", variables=True),
    Format("HDF5", (".h5", ".hdf5", ".hdf", ".he5"), "hdf5.read", ("h5py", "hdf5"), variables=True),
    Format("MetaImage", (".mhd", ".mha"), "metaimage.read"),
    Format("NIfTI", (".nii", ".nii.gz"), "nifti.read", ("nibabel", "nifti")),
    Format("TIFF", (".tif", ".tiff"), "tiff.read", ("tifffile", "tiff")),
    Format("PNG", (".png",), "pictures.read", ("PIL", "pictures")),
    Format("JPEG", (".jpg", ".jpeg"), "pictures.read", ("PIL", "pictures")),
    DICOM,
    ZARR,
    RAW,
)


def format_of(path: Path) -> Format | None:
    """Tell a file's format by its extension, or by the mark of DICOM, which often has none."""
    if path.is_dir():
        marks = ("zarr.json", ".zarray", ".zgroup")
        return ZARR if any((path / mark).is_file() for mark in marks) else None
    known = next((f for f in FORMATS if path.name.lower().endswith(f.extensions)), None)
    if known in (None, RAW):
        with blame(path), path.open("rb") as file:
            if file.read(132)[128:] == b"DICM":
                return DICOM
    return known


def required_format(path: Path, request: Request) -> Format:
    """Return the format of a file that must be read; with a stated shape, any file is raw."""
    found = format_of(path) or (RAW if request.shape else None)
    if found is None:
        extensions = " ".join(format.extensions[0] for format in FORMATS)
        raise InputError(
            f"{path}: its format is unknown; import one of {extensions}, or describe bare "
            "pixels with --dtype, --byte-order and --shape"
        )
    if found is not RAW and (request.shape or request.dtype or request.byte_order):
        raise InputError(
            f"{path}: it is {found.name}, which states its own shape and type; "
            "leave out --shape, --dtype and --byte-order"
        )
    return found


def read_sources(paths: Sequence[Path], request: Request) -> list[Source]:
    """Read the headers of files. DICOM slices of one series become one source."""
    sources, slices = [], []
    for path in paths:
        found = required_format(path, request)
        if request.variable and not found.variables:
            raise InputError(f"{path}: it holds one unnamed array; leave out --variable")
        if found is DICOM:
            slices.append(path)
        else:
            sources.append(found.read(path, request))
    return sources
