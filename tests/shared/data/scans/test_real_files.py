"""Other projects' files, against answers that other readers gave."""

import json
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.scans import find_scans, read_labels, read_scan
from fedheart.data.scans.cine_choice import passed_over_for_cine
from fedheart.data.scans.grid import onto_grid
from fedheart.metrics.files import score_files


@pytest.fixture(scope="module")
def formats(real_data):
    """The files whose expected values include a key."""
    listed = json.loads((real_data / "formats" / "expected.json").read_text())

    def having(key):
        found = [
            (real_data / "formats" / n, e["expected"])
            for n, e in listed.items()
            if key in e["expected"]
        ]
        assert found
        return found

    return having


def assert_values(scan, expected):
    for key, value in (
        ("min", scan.data.min()),
        ("max", scan.data.max()),
        ("mean", scan.data.mean(dtype=float)),
    ):
        assert value == pytest.approx(expected.get(key, value), abs=2e-3)


def test_volumes(formats):
    for path, expected in formats("size_xyz"):
        scan = read_scan(path)
        assert list(scan.shape) == expected["size_xyz"]
        assert scan.spacing_mm == pytest.approx(expected["spacing_mm"], abs=1e-3)
        lps = scan.affine[:3] * [[-1], [-1], [1]]
        np.testing.assert_allclose(lps[:, 3], expected["origin_lps"], atol=1e-3)
        np.testing.assert_allclose(
            (lps[:, :3] / scan.spacing_mm).ravel(), expected["direction_lps"], atol=1e-3
        )
        assert_values(scan, expected)


def test_mr_equals_another_converter_s_nifti_at_every_voxel(formats):
    for path, _ in formats("vs_ground_truth"):
        scan, truth = read_scan(path), read_scan(path.with_name(f"{path.stem}_ground_truth.nii.gz"))
        np.testing.assert_allclose(scan.data, onto_grid(truth, scan), atol=1e-3)


def test_nifti(formats):
    for path, expected in formats("pixdim"):
        scan = read_scan(path)
        assert scan.data.shape == (*expected["shape"], 1)[:4]
        assert scan.spacing_mm == pytest.approx(expected["pixdim"][:3], abs=1e-3)
        if expected["qform_code"] or expected["sform_code"]:
            np.testing.assert_allclose(scan.affine[:3], expected["affine_ras"], atol=1e-3)
        else:
            assert scan.affine is None
        assert_values(scan, expected)


def test_ultrasound(formats):
    for path, expected in formats("photometric"):
        scan = read_scan(path)
        rows, columns = expected["shape"][expected["frames"] > 1 :][:2]
        assert scan.data.shape == (columns, rows, 1, expected["frames"])
        rgb = expected.get("rgb_mean") or np.divide(expected.get("palette_rgb_mean", np.nan), 257)
        mean = np.dot(rgb, [0.299, 0.587, 0.114]) if np.ndim(rgb) else expected["mean"]
        assert scan.data.mean() == pytest.approx(mean, abs=0.15)
        tissue = expected["regions"][:1]
        if tissue and np.all(np.less_equal(tissue[0]["box_x0y0x1y1"][2:], (columns, rows))):
            assert scan.spacing_mm[:2] == pytest.approx(
                np.multiply(tissue[0]["delta_xy"], 10), abs=1e-4
            )
        else:
            assert scan.spacing_mm == (None, None, None)


def test_every_file_is_read_or_refused_with_a_message(real_data):
    read = 0
    for path in filter(Path.is_file, (real_data / "formats").rglob("*")):
        with suppress(FedheartError):
            read += all(scan.read().data.size for scan in find_scans(path))
    assert read >= 30


def test_a_siemens_exam_has_one_short_axis_cine(real_data, tmp_path):
    with tarfile.open(real_data / "cmr" / "exam_siemens.tar.bz2") as archive:
        archive.extractall(tmp_path, filter="data")
    (ref,) = find_scans(tmp_path)
    scan = ref.read()
    assert (scan.data.shape, scan.wrong_kind, scan.concerns) == ((256, 208, 6, 25), None, ())
    assert scan.frames * scan.frame_interval_ms == pytest.approx(scan.heart_period_ms, rel=0.01)
    assert not passed_over_for_cine([ref])

    for path in ref.files:
        path.unlink()
    reasons = passed_over_for_cine(views := find_scans(tmp_path))
    assert len(reasons) == len(views) == 5
    assert all(view.read().wrong_kind for view in views if "CH" in view.series.description)


def test_segmentations(formats):
    for path, expected in formats("segments"):
        labels = read_labels(path)
        found = {f"{value} {labels.names[value]}": n for value, n in labels.voxels().items()}
        assert found == dict(
            (f"{segment['value']} {name}", segment["voxels"])
            if isinstance(segment, dict)
            else (name, segment)
            for name, segment in expected["segments"].items()
        )


def test_seg_lies_on_its_label_map_and_its_images(real_data):
    folder = real_data / "formats" / "dicom_seg"
    for seg, other in (
        ("liver.dcm", "liver_seg.nrrd"),
        ("23x38x3/label.seg", "23x38x3/label.nrrd"),
    ):
        assert score_files(folder / seg, folder / other, {})["1"].dice == 1
    scan = read_scan(folder / "23x38x3" / "image")
    seg, other = (
        read_labels(folder / "23x38x3" / name, scan) for name in ("label.seg", "label.nrrd")
    )
    np.testing.assert_array_equal(seg.layers[0], other.layers[0])


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_sunnybrook_dicom_equals_its_nifti_inside_the_crop(real_data, tmp_path):
    folder = real_data / "cmr" / "sunnybrook"
    with tarfile.open(folder / "SCD0000301_dicom.tar.bz2") as archive:
        archive.extractall(tmp_path, filter="data")
    scan, crop = read_scan(tmp_path), read_scan(folder / "SCD0000301_4d.nii.gz")
    assert scan.data.shape == (256, 256, 10, 20)
    placed = onto_grid(crop, scan, cropped=True)
    np.testing.assert_array_equal(placed[52:188, 40:184], scan.data[52:188, 40:184])
    assert (scan.heart_period_ms, scan.wrong_kind, scan.concerns) == (923, None, ())
    plane = scan.sources[3, 7]
    np.testing.assert_array_equal(scan.data[:, :, 3, 7].T, pydicom.dcmread(plane.path).pixel_array)
