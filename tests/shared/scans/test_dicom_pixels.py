import imagecodecs
import numpy as np
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from fedheart.errors import FedheartError
from fedheart.scans import read_scan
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
        [region((0, 0, 20, 25)), region((21, 0, 40, 25), cm=0.05)],
    ],
    ids=["none", "too large", "seconds", "M-mode", "two scales"],
)
def test_an_unsure_scale_is_unknown(tmp_path, regions):
    scan = read(ultrasound(GREY, SequenceOfUltrasoundRegions=regions), tmp_path)
    assert scan.spacing_mm == (None, None, None)


def test_an_absurd_number_of_frames_is_refused(tmp_path):
    with pytest.raises(FedheartError, match="the limit for one scan"):
        read(ultrasound(GREY, NumberOfFrames=2_000_000_000), tmp_path)
