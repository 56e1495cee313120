"""Headers written by hand. `test_files.py` has those that ITK writes."""

import os
import zlib

import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.scans import read_scan

VALUES = np.arange(24, dtype="<i2").reshape(4, 3, 2, order="F") * 100
RAW = VALUES.tobytes("F")
PACKED = zlib.compress(RAW)


def written(path, *lines, voxels=RAW, source="LOCAL", end="\n"):
    start = "ObjectType = Image", "NDims = 3", "DimSize = 4 3 2", "ElementType = MET_SHORT"
    path.write_bytes(
        end.join([*start, *lines, f"ElementDataFile = {source}", ""]).encode() + voxels
    )
    return path


@pytest.mark.parametrize(
    "line", ["Offset = 1 2 3", "ElementSpacing = 0 0 0", "ElementSize = 2 2 2"]
)
def test_a_spacing_that_is_not_stated_stays_unknown(tmp_path, line):
    scan = read_scan(written(tmp_path / "a.mha", line))
    assert (scan.affine, scan.spacing_mm) == (None, (None, None, None))
    np.testing.assert_array_equal(scan.data[..., 0], VALUES)


@pytest.mark.parametrize(("unit", "mm"), [("mm", 1), ("?", 1), ("cm", 10), ("um", 0.001)])
def test_the_geometry_is_in_ras_millimetres(tmp_path, unit, mm):
    geometry = "ElementSpacing = 1 2 -3", "Position = 4 5 6", "Orientation = 0 1 0 -1 0 0 0 0 1"
    scan = read_scan(written(tmp_path / "a.mha", *geometry, f"DistanceUnits = {unit}"))
    expected = np.array([[0, 2, 0, -4], [-1, 0, 0, -5], [0, 0, -3, 6]])
    np.testing.assert_allclose(scan.affine[:3], mm * expected)
    assert scan.spacing_mm == pytest.approx((mm, 2 * mm, 3 * mm))


@pytest.mark.parametrize(
    ("line", "voxels"),
    [
        ("CompressedData = True", PACKED),
        ("ElementByteOrderMSB = True", VALUES.astype(">i2").tobytes("F")),
        ("HeaderSize = 5", b"12345" + RAW),
        ("HeaderSize = -1", b"12345" + RAW),
    ],
)
def test_every_way_to_store_the_voxels_gives_the_same(tmp_path, line, voxels):
    (tmp_path / "my scan.raw").write_bytes(voxels)
    path = written(tmp_path / "a.mhd", line, voxels=b"", source="my scan.raw", end="\r\n")
    np.testing.assert_array_equal(read_scan(path).data[..., 0], VALUES)


@pytest.mark.parametrize("name", ["Zoë".encode(), "Zoë".encode("latin-1")])
def test_a_folder_s_name_may_be_in_any_encoding(tmp_path, name):
    (folder := tmp_path / os.fsdecode(name)).mkdir()
    assert read_scan(written(folder / "a.mha", "ElementSpacing = 1 2 3")).spacing_mm == (1, 2, 3)


@pytest.mark.parametrize(
    ("line", "voxels", "message"),
    [
        ("CompressedData = True", zlib.compress(RAW[:20]), "cut short"),
        ("CompressedData = True", PACKED[:-2], "cut short"),
        ("CompressedData = True", PACKED[:-1] + b"?", "damaged"),
        ("CompressedData = False", RAW[:-1], "47 of 48 bytes"),
        ("ElementSpacing = 0,5 0,5 8", RAW, "Export it again"),
        ("ElementSpacing = 1 1", RAW, "Export it again"),
        ("ElementSpacing = 1 1 1\nDistanceUnits = in", RAW, "unit of length is 'in'"),
        ("ElementNumberOfChannels = 3", RAW * 3, "colours"),
    ],
)
def test_a_faulty_file_gives_no_voxels(tmp_path, line, voxels, message):
    with pytest.raises(FedheartError, match=message):
        read_scan(written(tmp_path / "a.mha", line, voxels=voxels))
