import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from fedheart.core.errors import FedheartError
from fedheart.data.scans import find_scans, read_scan, write_labels
from tests.dicom_files import cine, export, region, ultrasound, voxels

GREY = np.add.outer(np.arange(40), 4 * np.arange(48)).astype(np.uint8)
RGB = np.stack([GREY] * 3, axis=-1)


def read(dataset, folder):
    return read_scan(export([dataset], folder))


def as_jpeg(dataset, syntax, **options):
    dataset.PixelData = encapsulate([imagecodecs.jpeg8_encode(dataset.pixel_array, **options)])
    dataset["PixelData"].VR = "OB"
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
        uid.JPEGLosslessSV1,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_lossless_encodings_give_the_same_values(tmp_path, syntax, signed):
    data = voxels((40, 36, 2, 1))
    data = data.astype(np.int16) - 500 if signed else data
    files = cine(data.view(np.uint16) if syntax == uid.JPEGLosslessSV1 else data)
    for dataset in files.values():
        if syntax == uid.JPEGLosslessSV1:
            as_jpeg(dataset, syntax, lossless=True, bitspersample=16).PixelRepresentation = int(
                signed
            )
        elif syntax.is_compressed:
            dataset.compress(syntax)
        else:
            dataset.file_meta.TransferSyntaxUID = syntax
    np.testing.assert_array_equal(read_scan(export(files, tmp_path)).data, data)


def test_a_file_without_preamble_is_read(tmp_path):
    (dataset,) = cine(data := voxels((9, 7, 1, 1))).values()
    del dataset.file_meta
    dataset.save_as(tmp_path / "old", implicit_vr=True, little_endian=True)
    np.testing.assert_array_equal(read_scan(tmp_path).data, data)


def palette():
    table = (np.arange(256, dtype="<u2")[::-1] * 257).tobytes()
    dataset = ultrasound(255 - GREY, "PALETTE COLOR")
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{colour}PaletteColorLookupTableData", "OW", table)
    return dataset


def twelve_bits():
    dataset = ultrasound(
        GREY.astype(np.uint16) * 16, BitsStored=12, HighBit=11, RescaleSlope=1 / 16
    )
    return as_jpeg(dataset, uid.JPEGExtended12Bit, level=100, bitspersample=12)


@pytest.mark.parametrize(
    ("make", "tolerance"),
    [
        (lambda: ultrasound(RGB, "RGB"), 0),
        (lambda: ultrasound(convert_color_space(RGB, "RGB", "YBR_FULL"), "YBR_FULL"), 0),
        (lambda: ultrasound(255 - GREY, "MONOCHROME1"), 0),
        (lambda: ultrasound(GREY * np.uint16(4) + 8, RescaleSlope=0.25, RescaleIntercept=-2), 0),
        (palette, 0),
        (lambda: as_jpeg(ultrasound(GREY), uid.JPEGBaseline8Bit, level=100), 1),
        (lambda: as_jpeg(ultrasound(RGB, "RGB"), uid.JPEGLosslessSV1, lossless=True), 0),
        (twelve_bits, 1),
    ],
)
def test_every_colour_model_gives_the_same_grey(tmp_path, make, tolerance):
    grey = read(make(), tmp_path).data[:, :, 0, 0]
    np.testing.assert_allclose(grey.astype(float), GREY.T, atol=tolerance)


def test_each_slice_has_its_own_slope_and_spare_bits_are_dropped(tmp_path):
    data = voxels((9, 7, 2, 1))
    files = cine(data | 0x8000, BitsStored=12, HighBit=11)
    files[1, 0].RescaleSlope = 0.5
    scan = read_scan(export(files, tmp_path))
    np.testing.assert_array_equal(scan.data[..., 0], data[..., 0] * [1, 0.5])


def test_half_a_jpeg_is_not_filled_in(tmp_path):
    dataset = as_jpeg(ultrasound(GREY), uid.JPEGLosslessSV1, lossless=True)
    dataset.PixelData = encapsulate([imagecodecs.jpeg8_encode(GREY, lossless=True)[:300]])
    with pytest.raises(FedheartError, match="damaged"):
        read(dataset, tmp_path)


def test_a_loop_takes_its_scale_and_region_from_the_tissue(tmp_path):
    regions = [region((0, 30, 47, 39), 0.5, spatial_format=3), region((4, 6, 40, 25))]
    loop = ultrasound(np.stack([GREY + 1] * 3), FrameTime=20, SequenceOfUltrasoundRegions=regions)
    scan = read(loop, tmp_path)
    assert (scan.shape, scan.frames, scan.frame_interval_ms) == ((48, 40, 1), 3, 20)
    assert scan.spacing_mm == (pytest.approx(0.3), pytest.approx(0.6), None)
    assert scan.affine is None
    kept = np.argwhere(scan.blanked().data[:, :, 0, 2])
    assert (*kept.min(axis=0), *kept.max(axis=0)) == (4, 6, 40, 25)


@pytest.mark.parametrize(
    "regions",
    [
        [],
        [region((4, 6, 90, 25))],
        [region((4, 6, 40, 25), units=4)],
        [region((4, 6, 40, 25), spatial_format=2)],
        [region((0, 0, 40, 25)), region((21, 0, 40, 15), cm=0.05)],
    ],
    ids=["none", "too large", "seconds", "M-mode", "two scales"],
)
def test_an_unsure_scale_is_unknown(tmp_path, regions):
    scan = read(ultrasound(GREY, SequenceOfUltrasoundRegions=regions), tmp_path)
    assert scan.spacing_mm == (None, None, None)


def colour_box(box):
    colour = region(box)
    colour.RegionDataType = 2
    return colour


def shown(scan):
    kept = np.argwhere(scan.blanked().data[:, :, 0, 0])
    return (*kept.min(axis=0), *kept.max(axis=0))


@pytest.mark.parametrize("right", [region, colour_box])
def test_each_half_of_a_dual_screen_is_a_scan_with_its_own_scale(tmp_path, right):
    regions = [right((24, 2, 47, 28)), colour_box((30, 8, 40, 20)), region((0, 3, 23, 28), cm=0.05)]
    regions.append(region((0, 30, 47, 39), spatial_format=3))
    folder = export([ultrasound(GREY + 1, SequenceOfUltrasoundRegions=regions)], tmp_path / "in")
    for _ in ("read", "cached"):
        scans = [ref.read() for ref in find_scans(folder, tmp_path / "cache")]
        assert [scan.name for scan in scans] == ["IM00000_region1", "IM00000_region2"]
        assert list(map(shown, scans)) == [(0, 3, 23, 28), (24, 2, 47, 28)]
        assert not (scans[0].data * scans[1].data.astype(bool)).any()
        assert [scan.spacing_mm[0] for scan in scans] == pytest.approx([0.5, 0.3])


def test_a_colour_box_and_a_strip_are_no_images_of_their_own(tmp_path):
    regions = [colour_box((8, 8, 20, 20)), region((4, 2, 40, 39)), region((4, 2, 40, 39))]
    regions.append(region((0, 30, 47, 39), spatial_format=3))
    scan = read(ultrasound(GREY + 1, SequenceOfUltrasoundRegions=regions), tmp_path)
    assert (scan.name, shown(scan), scan.concerns) == ("IM00000", (4, 2, 40, 29), ())


@pytest.mark.parametrize("spatial_format", [1, 3])
def test_a_doppler_strip_alone_is_the_wrong_kind(tmp_path, spatial_format):
    strip = region((0, 5, 47, 39), spatial_format=3)
    strip.RegionSpatialFormat = spatial_format
    scan = read(ultrasound(GREY, SequenceOfUltrasoundRegions=[strip]), tmp_path)
    assert "Doppler" in scan.wrong_kind
    assert scan.spacing_mm == (None, None, None)


def test_a_resized_dual_screen_is_a_concern(tmp_path):
    regions = [region((0, 0, 45, 70)), region((46, 0, 90, 70))]
    (concern,) = read(ultrasound(GREY, SequenceOfUltrasoundRegions=regions), tmp_path).concerns
    assert "second image" in concern


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("in_file_header", [uid.UltrasoundMultiFrameImageStorage, None])
def test_a_blank_sop_class_is_filled_in(tmp_path, in_file_header):
    dataset = ultrasound(GREY, SOPClassUID="", StudyDate="1994.11.05", StudyTime="11:20:00")
    dataset.file_meta.MediaStorageSOPClassUID = in_file_header
    dataset.preamble = bytes(128)
    dataset.save_as(tmp_path / "a.dcm")
    scan = read_scan(tmp_path / "a.dcm")
    _, path = write_labels(scan, np.ones(scan.data.shape, np.uint8), ["lv"], tmp_path / "out")
    seg = dcmread(path)
    (source,) = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    assert source.ReferencedSOPClassUID == (in_file_header or uid.UltrasoundImageStorage)
    assert (seg.StudyDate, seg.StudyTime) == ("19941105", "112000")


def test_an_absurd_number_of_frames_is_refused(tmp_path):
    with pytest.raises(FedheartError, match="the limit for one scan"):
        read(ultrasound(GREY, NumberOfFrames=2_000_000_000), tmp_path)
