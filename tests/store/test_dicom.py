import re
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

from sweep.errors import InputError
from tests.store.files import assert_same, imported, pixels, refused, truncate

VOLUME = pixels(5, 34, 40) >> 4
SHUFFLE = [3, 0, 4, 1, 2]
SAGITTAL = [0, 1, 0, 0, 0, -1]
"""Its normal is -x."""
SHIPPED = Path(pydicom.__file__).parent / "data" / "test_files"


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def write(path, values, syntax=uid.ExplicitVRLittleEndian, encode=None, fragments=1, **elements):
    data = item(SOPClassUID=uid.CTImageStorage, SOPInstanceUID=uid.generate_uid(), Modality="CT")
    data.update(
        {"PatientID": "MRN777123", "PatientName": "Doe^Jane", "SeriesInstanceUID": "1.2.99"}
    )
    data.file_meta = FileMetaDataset()
    data.set_pixel_data(values, "MONOCHROME2", 12)
    data.file_meta.TransferSyntaxUID = syntax
    if encode:
        frames = [encode(frame) for frame in values.reshape(-1, *values.shape[-2:])]
        data.PixelData = encapsulate(frames, fragments_per_frame=fragments, has_bot=False)
    elif syntax == uid.RLELossless:
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        data.compress(syntax)
    data.update(elements)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def write_series(folder, volume=VOLUME, order=SHUFFLE, **elements):
    """Neither the names nor InstanceNumber follow the positions."""
    for name, number in enumerate(order):
        place = {"ImagePositionPatient": [-1.5 * number, 7, 9], "ImageOrientationPatient": SAGITTAL}
        usual = place | {"InstanceNumber": name, "PixelSpacing": [0.4, 0.4], "SliceThickness": 3}
        write(f"{folder}/IM{name}", volume[number], **usual | elements)


def write_tomosynthesis(path, order=SHUFFLE, own=lambda number: {}, **options):
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.1, 0.1])],
        PlaneOrientationSequence=[item(ImageOrientationPatient=SAGITTAL)],
        PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=-10)],
    )
    frames = [
        item(PlanePositionSequence=[item(ImagePositionPatient=[-0.5 * n, 0, 0])], **own(n))
        for n in order
    ]
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    kind = {"SOPClassUID": uid.BreastTomosynthesisImageStorage, "Modality": "MG"}
    write(path, VOLUME[order], **groups | kind | options)


def test_slices_are_ordered_by_position_and_rescaled():
    write_series("ct", RescaleSlope=1, RescaleIntercept=-1024)
    shutil.copy(SHIPPED / "test-SR.dcm", "ct/IM9")
    store = imported("ct")
    Path("ct/IM9").unlink()
    assert_same(store["absent"], [VOLUME.astype(int) - 1024])
    assert (store.attrs["pixel_mm"], store.attrs["slice_mm"]) == (0.4, 1.5)
    peer = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames("ct"))
    assert_same(store["absent"], [SimpleITK.GetArrayFromImage(peer)])


def test_rescale_comes_from_the_frame_then_the_shared_group_then_the_top():
    own = {"PixelValueTransformationSequence": [item(RescaleSlope=0.25, RescaleIntercept=1)]}
    write_tomosynthesis("a.dcm", own=lambda n: own if n == 3 else {}, RescaleSlope=9)
    expected = VOLUME * 2.0 - 10
    expected[3] = VOLUME[3] * 0.25 + 1
    store = imported("a.dcm")
    assert_same(store["absent"], [expected])
    assert (store.attrs["pixel_mm"], store.attrs["slice_mm"]) == (0.1, 0.5)


def test_monochrome1_is_inverted_once_as_simpleitk_does():
    write(
        "a.dcm", VOLUME[0], PhotometricInterpretation="MONOCHROME1", PresentationLUTShape="INVERSE"
    )
    store = imported("a.dcm")
    assert_same(store["absent"], 4095 - VOLUME[:1])
    assert_same(store["absent"], SimpleITK.GetArrayFromImage(SimpleITK.ReadImage("a.dcm")))
    assert "MONOCHROME1" in store["origins"].attrs["notes"][0]


def test_modality_table():
    table = item(LUTDescriptor=[4096, 0, 16])
    table.add_new("LUTData", "OW", (np.arange(4096, dtype="<u2") * 3).tobytes())
    write("a.dcm", VOLUME[0], ModalityLUTSequence=[table])
    assert_same(imported("a.dcm")["absent"], VOLUME[:1] * 3)


ENCODERS = {
    uid.ImplicitVRLittleEndian: None,
    uid.DeflatedExplicitVRLittleEndian: None,
    uid.RLELossless: None,
    uid.JPEGLosslessSV1: lambda x: imagecodecs.jpeg8_encode(x, lossless=True, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda x: imagecodecs.jpeg2k_encode(x, codecformat="J2K", level=0),
}


@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_transfer_syntaxes(syntax):
    write_tomosynthesis("a.dcm", syntax=syntax, encode=ENCODERS[syntax], fragments=2)
    assert_same(imported("a.dcm")["absent"], [VOLUME * 2.0 - 10])
    truncate("a.dcm", 0.95)
    refused("a.dcm: .*truncated", "a.dcm")


JPEG_LS = {"syntax": uid.JPEGLSLossless, "encode": imagecodecs.jpegls_encode}


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("more pixel data than stated", {"NumberOfFrames": 4}),
        ("truncated", {"Rows": 35}),
        ("says 4 frames but it has 5", {"NumberOfFrames": 4, **JPEG_LS}),
        ("says 40x34", {"Rows": 40, "Columns": 34, **JPEG_LS}),
        ("past the limit", {"NumberOfFrames": 10**9}),
        ("colour", {"PhotometricInterpretation": "PALETTE COLOR"}),
        ("unsupported encoding", JPEG_LS | {"syntax": uid.MPEG2MPML}),
    ],
)
def test_a_header_that_disagrees(message, options):
    write("a.dcm", VOLUME, **options)
    refused(f"a.dcm: .*{message}", "a.dcm", axes="slice,row,col")


def test_private_encodings():
    write("a.dcm", VOLUME[0], SOPClassUID=uid.SecondaryCaptureImageStorage)
    data = pydicom.dcmread("a.dcm")
    data.private_block(0x7E01, "HOLOGIC, Inc.", create=True).add_new(0x12, "OB", b"slices")
    data.save_as("a.dcm")
    refused("Hologic .* private encoding", "a.dcm")
    write("b.dcm", VOLUME[0])
    usual = uid.ExplicitVRLittleEndian.encode()
    Path("b.dcm").write_bytes(Path("b.dcm").read_bytes().replace(usual, b"1.2.840.113619.5.22"))
    refused("private or unsupported encoding", "b.dcm")


@pytest.mark.parametrize(
    ("order", "message"), [([0, 1, 1, 2], "duplicate slice"), ([0, 1, 3], "slice is missing")]
)
def test_duplicate_and_missing_slices(order, message):
    write_series("ct", order=order)
    refused(f"ct/IM2: .*{message}", "ct")
    write_tomosynthesis("a.dcm", order)
    refused(f"a.dcm frame 3: .*{message}", "a.dcm")


def test_a_series_with_an_odd_or_cut_file():
    write_series("ct")
    write_series("ct", order=SHUFFLE[:1], PixelSpacing=[0.5, 0.5])
    refused("mixed spacings", "ct")
    truncate("ct/IM0", 0.01)
    refused("ct/IM0: .*truncated", "ct")


def test_repeated_scans_and_mammograms_are_cases():
    for number, plane in enumerate(VOLUME):
        write(f"ct/{number}.dcm", plane, ImagePositionPatient=[0, 0, 0])
        write(f"mg/{number}.dcm", plane, Modality="MG", ImagerPixelSpacing=[0.07, 0.07])
    refused("add --axes row,col", "ct")
    assert_same(imported("ct", axes="row,col")["absent"], VOLUME)
    store = imported("mg")
    assert_same(store["absent"], VOLUME)
    assert store.attrs["pixel_mm"] == 0.07


def test_without_positions_the_order_is_asked_for_and_the_spacing_unknown():
    write("a.dcm", VOLUME, SliceThickness=1)
    refused("--axes case,row,col .* or --axes slice,row,col", "a.dcm")
    assert "slice_mm" not in imported("a.dcm", axes="slice,row,col").attrs
    for number, plane in enumerate(VOLUME, 8):
        write(f"ct/{number}.dcm", plane)
    refused("order is unknown", "ct")
    assert_same(imported("ct/{slice}.dcm")["absent"], [VOLUME])


def test_patients_become_groups_and_no_identifier_enters_the_store():
    for number, patient in enumerate(["777123", "888456", "777123"]):
        folder, series = f"Doe_{patient}/{number}", f"1.2.99.{number}"
        write_series(folder, VOLUME ^ number, PatientID=patient, SeriesInstanceUID=series)
    store = imported("Doe_*")
    assert_same(store["absent_group"], [0, 0, 1])
    text = b"".join(path.read_bytes() for path in Path("out.zarr").rglob("*") if path.is_file())
    for secret in (b"Doe", b"777123", b"888456", b"1.2.99"):
        assert secret not in text
    key = dict(line.split(",") for line in Path("out.sources.csv").read_text().splitlines())
    assert "Doe_888456/1/" in key[store["origins"].attrs["files"][2]]


CAUSES = "colour image|no pixel data|file header|no image but|truncated|more pixel|not describe"
TWINS = {"JPEG-lossy.dcm": "JPGExtended.dcm"}
"""The same image, with a header that SimpleITK can read."""


@pytest.mark.system
def test_the_files_that_ship_with_pydicom_read_as_in_simpleitk_or_are_refused():
    read = 0
    for path in sorted(SHIPPED.glob("*.dcm")):
        try:
            stored = imported(path)["absent"][...]
        except InputError:
            refused(f"{re.escape(path.name)}: .*({CAUSES})", path)
            continue
        if path.name.startswith("liver"):  # One bit a pixel, which SimpleITK stretches.
            expected = pydicom.dcmread(path).pixel_array[None]
        else:
            peer = SimpleITK.ReadImage(path.with_name(TWINS.get(path.name, path.name)))
            expected = SimpleITK.GetArrayFromImage(peer)
        # The JPEG standard lets two decoders of its lossy form differ by 1.
        lossy = pydicom.dcmread(path).file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit
        assert np.abs(stored.astype(float) - expected).max() <= lossy, path.name
        read += 1
    assert read >= 15
