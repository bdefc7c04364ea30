import tomllib

import pytest

from sweep.errors import InputError
from sweep.store.importing import Request, import_images
from sweep.store.inspection import inspect_store
from sweep.store.reading import read_cases
from tests.cluster.servers import s3, s3_endpoint
from tests.store.files import assert_same, pixels, save

__all__ = ["s3", "s3_endpoint"]


@pytest.mark.system
def test_a_store_goes_to_s3_and_its_study_stays_here(s3):
    s3.mkdir("imports")
    save("a.npy", cases := pixels(8, 3, 6, 7))
    url, request = "s3://imports/lab/a.zarr", Request(absent="a.npy", axes="case,slice,row,col")
    study = import_images(url, request).study
    assert (str(study), tomllib.loads(study.read_text())["images"]["store"]) == ("a.toml", url)
    found = inspect_store(url)
    assert "  checksums  all match" in found.long()
    assert_same(read_cases(found.layout.arrays["absent"], range(8)), cases)
    with pytest.raises(InputError, match="add --overwrite"):
        import_images(url, request)
    with pytest.raises(InputError, match="no bucket"):
        inspect_store("s3://mistyped/a.zarr")
