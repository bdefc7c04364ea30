"""Peak memory of `sweep import` against the size of what it reads.

    python benchmarks/import_memory.py [--gigabytes 10] [--folder DIR]

The folder needs room for about 1.2 times that size. To spare the disk, the many files are hard
links to 64 different ones. Linux only, as it reads the kernel's count of peak resident memory.
"""

import argparse
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

STACK = (16, 128, 128)
FRAME = (2457, 1890)


def many_files(folder: Path, size: float) -> int:
    """Write stacks, one a file."""
    folder.mkdir()
    stream, count = np.random.default_rng(0), int(size / (2 * np.prod(STACK)))
    for number in range(count):
        if number < 64:
            np.save(folder / f"{number}.npy", stream.integers(0, 4096, STACK, "u2"))
        else:
            os.link(folder / f"{number % 64}.npy", folder / f"{number}.npy")
    return count * 2 * int(np.prod(STACK))


def one_dicom(path: Path, size: float) -> int:
    """Write a multi-frame file, a frame at a time."""
    stream, frame_bytes = np.random.default_rng(0), 2 * int(np.prod(FRAME))
    frames = int(np.ceil(size / frame_bytes))
    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID = uid.BreastTomosynthesisImageStorage
    data.set_pixel_data(np.zeros(FRAME, "u2"), "MONOCHROME2", 12)
    del data.PixelData
    data.NumberOfFrames = frames
    data.save_as(path, enforce_file_format=True)
    with path.open("ab") as file:
        file.write(struct.pack("<HH2sHI", 0x7FE0, 0x10, b"OW", 0, frames * frame_bytes))
        for _ in range(frames):
            file.write(stream.integers(0, 4096, FRAME, "u2").tobytes())
    return frames * frame_bytes


def measure(name: str, size: int, store: Path, *options: object) -> None:
    """Import in a process of its own, and print a row."""
    command = [sys.executable, "-m", "sweep", "import", store, "--axes", "slice,row,col", *options]
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name}: the import failed")
    peak, seconds = usage.ru_maxrss * 1024, time.perf_counter() - start
    print(f"| {name} | {size / 1e9:.1f} | {peak / 1e6:.0f} | {peak / size:.3f} | {seconds:.0f} |")
    shutil.rmtree(store)


def main() -> None:
    """Print the table of docs/images.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--folder")
    given = parser.parse_args()
    print("| Source | GB | Peak MB | Peak / source | Seconds |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
        files, dicom, store = (Path(scratch, name) for name in ("files", "dbt.dcm", "out.zarr"))
        size = many_files(files, given.gigabytes * 1e9)
        measure("a stack a file", size, store, "--absent", files)
        size = one_dicom(dicom, given.gigabytes * 1e8)
        measure("one DICOM file, whole", size, store, "--absent", dicom)
        cut = ("--size", "16x64x64", "--random", 500, "--tissue", "all")
        measure("one DICOM file, 500 regions", size, store, "--absent", dicom, *cut)


if __name__ == "__main__":
    main()
