"""Small studies and stores, and a real cluster that many tests share."""

import numpy as np
import pytest
import zarr

READER = {
    "kind": "mscho",
    "slices": 3,
    "channels": {"kind": "laguerre_gauss", "count": 3, "width_px": 6},
}
SIGNAL = {"shape": "gaussian", "fwhm_mm": 0.6, "fwhm_slices": 2, "amplitude": 50}

TOML = """\
[images]
generate = "white"
count = 120
shape = [4, 12, 12]
pixel_mm = 0.2

[signal]
shape = "gaussian"
fwhm_mm = 0.6
fwhm_slices = 2
amplitude = 50

[observers.reader]
kind = "cho"
channels = { kind = "laguerre_gauss", count = 3, width_px = 6 }
"""


def study(**sections):
    """A study of generated stacks, with whole sections replaced. None removes one."""
    images = {"generate": "white", "count": 120, "shape": [4, 12, 12], "pixel_mm": 0.2}
    return {"images": images, "signal": SIGNAL, "observers": {"reader": READER}} | sections


def noise(count, shape=(4, 12, 12), seed=0):
    return np.random.default_rng(seed).normal(1000, 100, (count, *shape)).astype(np.uint16)


def write_store(path, chunks=None, zarr_format=3, **arrays):
    """Write a store as a user would, with plain zarr."""
    group = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    group.attrs.update(pixel_mm=0.2, slice_mm=1.0)
    for name, values in arrays.items():
        own = chunks if chunks and name in ("absent", "present") else values.shape
        group.create_array(name, data=values, chunks=own)
    return str(path)


def threaded_client(workers=1):
    """A scheduler and workers on threads of this process, over TCP on loopback."""
    from distributed import Client

    return Client(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        set_as_default=False,
        silence_logs=50,
    )


@pytest.fixture(scope="session")
def client():
    with threaded_client() as shared_client:
        yield shared_client
