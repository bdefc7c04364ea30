"""Folders, patterns and trees; what an import leaves on disk."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image

from sweep.errors import InputError
from sweep.store import inspection
from sweep.store.importing import Request, cutting, import_images, writer
from sweep.store.importing.staging import staged
from sweep.store.layout import read_layout
from tests.store.files import assert_same, imported, pixels, refused, save

CASES = pixels(5, 6, 7)


@pytest.mark.parametrize("given", ["d", "d/*.npy", "d/im*", "**/im*.npy"])
def test_natural_order_any_case_and_no_clutter(given):
    for name, case in zip(
        ["im1.npy", "im2.NPY", "im10.npy", "im11.Npy", "im100.npy"], CASES, strict=True
    ):
        save(f"d/{name}", case)
    for name in (".DS_Store", "._im1.npy", "Thumbs.db", "desktop.ini", "__MACOSX/im3.npy"):
        save(f"d/{name}", CASES)
    assert_same(imported(given)["absent"], CASES)


def test_a_list_from_the_shell_is_put_in_natural_order():
    for number, case in zip((1, 2, 10, 11, 100), CASES, strict=True):
        save(f"im{number}.npy", case)
    assert_same(imported(sorted(map(str, Path().glob("*.npy"))))["absent"], CASES)
    assert_same(imported(["im2.npy", "im1.npy"])["absent"], CASES[[1, 0]])


def tree():
    expected = {}
    for recon in ("fbp", "dl"):
        for dose in ("010", "100"):
            for name in ("absent", "present"):
                cases = expected[recon, int(dose), name] = pixels(4, 6, 7, seed=len(expected))
                for number, case in enumerate(cases):
                    save(f"{recon}/dose_{dose}/signal_{name}/p{number % 2}_{number}.npy", case)
    return expected


def test_a_tree_of_conditions_becomes_the_sets_of_one_study():
    expected, pattern = tree(), "{recon}/dose_{dose}/signal_%s/p{patient}_*.npy"
    request = Request(absent=pattern % "absent", present=pattern % "present", paired=True)
    images = tomllib.loads(import_images("ct", request).study.read_text())["images"]
    assert images["paired"]
    assert [tuple(one["labels"].values()) for one in images["sets"]] == [
        ("dl", 10), ("dl", 100), ("fbp", 10), ("fbp", 100)
    ]  # fmt: skip
    for one in images["sets"]:
        store = zarr.open_group(one["store"], mode="r")
        for name in ("absent", "present"):
            assert_same(store[name], expected[*one["labels"].values(), name][[0, 2, 1, 3]])
            assert_same(store[f"{name}_group"], [0, 0, 1, 1])
    Path("dl/dose_100/signal_absent/p0_2.npy").unlink()
    refused("leave out --paired", request.absent, present=request.present, paired=True)


def test_sets_may_share_backgrounds_but_not_lack_a_class():
    for number, name in enumerate(["a_1", "p_1_low", "p_1_high"]):
        save(f"{name}.npy", CASES[number])
    done = import_images("s", Request(absent="a_{dose}.npy", present="p_{dose}_{contrast}.npy"))
    assert done.labels == [{"dose": 1, "contrast": "high"}, {"dose": 1, "contrast": "low"}]
    assert_same(zarr.open_array("s/dose-1_contrast-low.zarr/absent"), CASES[:1])
    save("p_2_low.npy", CASES[3])
    refused("dose = 2.*no --absent", "a_{dose}.npy", present="p_{dose}_{contrast}.npy")


def test_a_file_for_each_slice():
    stacks = pixels(2, 3, 6, 7)
    for case, number in np.ndindex(2, 3):
        Image.fromarray(stacks[case, number]).save(f"c{case}_s{number + 9}.png")
    assert_same(imported("c{case}_s{slice}.png")["absent"], stacks)
    refused("duplicate", "c*_s{slice}.png")
    Image.fromarray(stacks[0, 0]).save("c0_s13.png")
    refused("c0_s13.png: it leaves a missing slice", "c{case}_s{slice}.png")


def test_files_that_do_not_belong_together():
    save("a.npy", CASES[0])
    for message, values in [
        ("b.npy: mixed shapes", CASES[1].T),
        ("scales may differ", CASES[1].astype("u1")),
        ("b.npy holds NaN", np.full((6, 7), np.nan)),
        ("b.npy: the same case is among both present and absent, as a.npy", CASES[0] * 1.0),
    ]:
        save("b.npy", values)
        refused(message, "a.npy", present="b.npy")
    refused("named twice", ["a.npy", "./a.npy"])
    refused("no such file", "c.npy")
    refused("no image file", "*.tif")


def test_signal_and_groups_from_their_own_files():
    save("a.npy", CASES.transpose(2, 1, 0))
    save("s.npy", CASES[0].T / 2)
    save("g.npy", np.array([5, 5, 3, 3, 8]))
    store = imported("a.npy", axes="col,row,case", signal="s.npy", groups="g.npy")
    assert_same(store["signal"], CASES[0] / 2)
    assert_same(store["absent_group"], [5, 5, 3, 3, 8])
    save("s.npy", CASES[0])
    refused("s.npy: the signal is 6x7", "a.npy", axes="col,row,case", signal="s.npy")


@pytest.mark.parametrize("limit", [100, 1000])
def test_small_blocks_and_slabs_give_the_same_store(monkeypatch, limit):
    save("a.npy", stacks := pixels(23, 3, 6, 7))
    imported("a.npy", axes="case,slice,row,col")
    whole = inspection.inspect_store("out.zarr")
    for module in (writer, cutting, inspection):
        monkeypatch.setattr(module, "BLOCK_BYTES", limit)
    monkeypatch.setattr(cutting, "READ_BYTES", 2 * limit)
    monkeypatch.setattr(writer, "CHUNK_BYTES", limit // 2)
    monkeypatch.setattr("sweep.store.writing.CHUNK_BYTES", limit // 2)
    assert_same(imported("a.npy", axes="case,slice,row,col")["absent"], stacks)
    assert inspection.inspect_store("out.zarr").long() == whole.long()
    assert read_layout("out.zarr").mark["survey"]["variance"] == pytest.approx(stacks.var())


def test_a_store_is_replaced_only_on_request_and_only_by_a_whole_one():
    save("a.npy", CASES[0])
    save("bad.npy", np.full((6, 7), np.inf))
    imported("a.npy")
    Path("out.toml").write_text("# my edits")
    for request, message in [
        (Request(absent="a.npy"), "add --overwrite"),
        (Request(absent="bad.npy", overwrite=True), "infinite"),
        (Request(absent="out.zarr", overwrite=True), "holds the input"),
    ]:
        with pytest.raises(InputError, match=message):
            import_images("out.zarr", request)
        assert_same(zarr.open_array("out.zarr/absent"), CASES[:1])
    assert import_images("out.zarr", Request(absent="a.npy", overwrite=True)).study.stem == "out-2"
    assert Path("out.toml").read_text() == "# my edits"
    save("thesis/a.npy", CASES)
    with pytest.raises(InputError, match="is not a store"):
        import_images("thesis", Request(absent="a.npy", overwrite=True))


def test_two_imports_cannot_write_one_store():
    save("a.npy", CASES[0])
    with staged(Path("out.zarr")) as new:
        with pytest.raises(InputError, match="another import"):
            imported("a.npy")
        new.mkdir()
