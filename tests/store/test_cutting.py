import itertools
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

from sweep.store.importing import Request, import_images
from sweep.store.origins import read_origins
from tests.store.files import assert_same, imported, pixels, refused, save

A, B = pixels(2, 7, 20, 30)
VOLUMES = {"axes": "slice,row,col", "size": "3x5x7"}
TABLE = [
    ("a.npy", 1, 2, 3, "present", "P1"),
    ("a.npy", 5, 17, 26, "absent", "P1"),
    ("b.npy", 3, 10, 12, "absent", "P2"),
]


def table(text):
    Path("sites.csv").write_text(text)
    return "sites.csv"


@pytest.fixture(autouse=True)
def _volumes(_in_scratch_folder):
    save("d/a.npy", A)
    save("d/b.npy", B)


def assert_table_was_cut(store):
    assert_same(store["present"], [A[0:3, 0:5, 0:7]])
    assert_same(store["absent"], [A[4:7, 15:20, 23:30], B[2:5, 8:13, 9:16]])
    assert_same(store["absent_group"], [0, 1])
    assert_same(store["present_group"], [0])


def test_sites_keep_their_file_position_and_patient():
    rows = "\n".join(",".join(map(str, row)) for row in TABLE)
    sites = table(f"file,slice,row,col,label,patient\n{rows}")
    assert_table_was_cut(imported(images="d", sites=sites, **VOLUMES))
    origins = read_origins("out.zarr")
    assert [Path(file).name for file in origins.files] == ["a.npy", "b.npy"]
    assert origins.places["absent"].tolist() == [[0, 0, 4, 15, 23], [1, 0, 2, 8, 9]]
    assert origins.patients == {"0": "P1", "1": "P2"}


def test_sites_from_a_spreadsheet_that_counts_from_one():
    sites = table(
        "Sites\n\nImage;X;Y;Z;Truth\nA;4;3,0;2;1\nd\\a.npy;27;18;6;0\nb;13;11,4;4;no\n;;;;"
    )
    refused("--site-columns row=y,col=x", images="d", sites=sites, **VOLUMES)
    columns = "row=Y,col=X,slice=Z"
    assert_table_was_cut(
        imported(images="d", sites=sites, site_columns=columns, origin=1, **VOLUMES)
    )


def test_a_bare_table_beside_each_image_as_victre_writes_it():
    Path("d/a.loc").write_text("3 2 1 2\n26 17 5 -2\n")
    Path("d/b.loc").write_text("12 10 3 -1\n")
    columns = "col,row,slice,label"
    assert_table_was_cut(imported(images="d", sites=".loc", site_columns=columns, **VOLUMES))


def test_sites_find_their_image_by_patient():
    sites = table("patient,slice,row,col,label\na,1,2,3,1\na,5,17,26,0\nb,3,10,12,0")
    assert_table_was_cut(imported(images="d/{patient}.npy", sites=sites, **VOLUMES))


def test_an_even_region_is_centred_between_pixels():
    sites = table("case,row,col\n2,9.5,10")
    stored = imported("d/a.npy", axes="case,row,col", sites=sites, size="4x6")["absent"]
    assert_same(stored, [A[2, 8:12, 7:13]])


def test_each_site_is_cut_from_every_case_and_makes_a_set():
    sites = table("hu,row,col\n14,5,5\n3,12,20")
    options = {"axes": "case,row,col", "sites": sites, "size": "3x5", "sets_by": "hu"}
    done = import_images("s", Request(absent="d/a.npy", present="d/b.npy", **options))
    assert done.labels == [{"hu": 3}, {"hu": 14}]
    assert_same(zarr.open_array("s/hu-3.zarr/absent"), A[:, 11:14, 18:23])
    assert_same(zarr.open_array("s/hu-14.zarr/present"), B[:, 4:7, 3:8])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,1,3,0", "line 2: its region lies outside d/a.npy: it needs rows -1 to 3"),
        ("a,6,2,3,0", "needs slices 5 to 7"),
        ("c,1,2,3,0", "'c' is not among the images"),
        ("a,1,2,3,maybe", "write present or absent"),
        ("a,1,2,3,0\na,1,2,3,1", "line 3: it gives the same region"),
        ("a,1,2,3,1", "no signal-absent region"),
        ("a,1,two,3,0", "plain number"),
    ],
)
def test_bad_sites(rows, message):
    refused(message, images="d", sites=table(f"file,slice,row,col,label\n{rows}"), **VOLUMES)


def test_sites_that_say_too_little():
    for text, message in [
        ("slice,row,col,label\n1,2,3,0", "which file"),
        ("file,row,col,label\na,2,3,0", "no slice"),
        ("file,slice,row,col\na,1,2,3", "no label"),
    ]:
        refused(message, images="d", sites=table(text), **VOLUMES)
    save("e/a.npy", B)
    sites = table("file,slice,row,col,label\na,1,2,3,0")
    refused("could mean d/a.npy or e/a.npy", images=["d", "e"], sites=sites, **VOLUMES)


def test_grid_stays_in_the_tissue_and_maps_labels():
    labels = np.full((4, 9, 12), 29, "u1")
    labels[:, :, :6], labels[0, 0, 0] = 1, 0
    save("p.npy", labels)
    options = {"axes": "slice,row,col", "size": "4x4x6", "grid": True, "tissue": "1,20:30"}
    store = imported("p.npy", values="other=1600,1=1000", **options)
    assert store["origins/absent"][:, 2:].tolist() == [[0, 0, 6], [0, 4, 0], [0, 4, 6]]
    assert_same(store["absent"], [np.full((4, 4, 6), value) for value in (1600, 1000, 1600)])
    assert_same(store["absent_group"], [0, 0, 0])
    assert imported("p.npy", tissue_fraction=0.9, **options)["absent"].shape[0] == 4
    refused("p.npy: --values has no rule for its value 29", "p.npy", values="1=5", **options)
    refused("no signal-absent region", "p.npy", **options | {"tissue": "7"})
    refused("lies outside its images", "p.npy", **options | {"size": "5x4x4"})


def test_random_regions_repeat_and_overlap_neither_each_other_nor_a_lesion():
    volume = A | 1
    volume[:, :, 25:] = 0
    tifffile.imwrite("v.tif", volume, compression="zlib")
    options = {
        "images": "v.tif",
        "sites": table("slice,row,col\n3,10,12"),
        "tissue": "1:",
    } | VOLUMES

    def corners(**more):
        store = imported(random=5, **options, **more)
        found = store["origins/absent"][:, 2:].tolist()
        assert_same(store["absent"], [volume[s : s + 3, r : r + 5, c : c + 7] for s, r, c in found])
        return found

    first = corners()
    assert first == corners() != corners(seed=1)
    covered = np.zeros(volume.shape, int)
    for s, r, c in itertools.chain(first, [(2, 8, 9)]):
        covered[s : s + 3, r : r + 5, c : c + 7] += 1
    assert (covered.max(), covered.sum(), covered[volume == 0].sum()) == (1, 6 * 3 * 5 * 7, 0)
    refused("of 99 regions found room", random=99, **options)
