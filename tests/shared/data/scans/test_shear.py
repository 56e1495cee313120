"""Grids whose axes are not at right angles."""

import math

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from fedheart.data.scans import read_labels, read_scan, write_labels
from fedheart.metrics.files import score_files
from tests.dicom_files import ras_affine
from tests.scan_files import STRUCTURES, heart, noise, save

UPRIGHT = ras_affine()
"""Oblique, with voxels of 1.25 × 1.5 × 10 mm."""


def sheared(axis, along, voxels, affine=UPRIGHT):
    affine = affine.copy()
    affine[:3, axis] += voxels * affine[:3, along]
    return affine


def saved(path, data, affine):
    if path.suffix == ".nii":
        image = nibabel.Nifti1Image(data, affine)
        image.set_qform(affine, "aligned")
        image.set_sform(affine, "aligned")
        nibabel.save(image, path)
        return path
    steps = np.diag([-1, -1, 1]) @ affine[:3, :3]
    image = sitk.GetImageFromArray(data.T)
    image.SetSpacing(lengths := np.linalg.norm(steps, axis=0))
    image.SetDirection((steps / lengths).ravel())
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
def test_offset_slices_are_spaced_along_their_normal(tmp_path, suffix):
    scan = read_scan(saved(tmp_path / f"a{suffix}", noise(), sheared(2, 0, 5)))
    assert scan.spacing_mm == pytest.approx((1.25, 1.5, 10), rel=1e-5) and not scan.concerns
    (path,) = write_labels(scan, heart()[..., None], STRUCTURES, tmp_path)
    assert read_labels(path).grid.spacing_mm == pytest.approx((1.25, 1.5, 10), rel=1e-5)
    np.testing.assert_array_equal(read_labels(path, scan).layers[0][..., 0], heart())


def test_slices_may_lie_along_any_axis_and_pixdim_may_hold_their_true_spacing(tmp_path):
    image = nibabel.Nifti1Image(noise().transpose(2, 0, 1), sheared(2, 1, 4)[:, [2, 0, 1, 3]])
    image.header["pixdim"][1:4] = 10, 1.25, 1.5
    nibabel.save(image, tmp_path / "a.nii")
    scan = read_scan(tmp_path / "a.nii")
    assert scan.spacing_mm == pytest.approx((10, 1.25, 1.5), rel=1e-5) and not scan.concerns


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize("affine", [sheared(1, 0, 0.5), sheared(2, 0, 0.5, np.eye(4) * 0.8)])
def test_shear_that_distorts_shapes_keeps_its_volume_and_is_a_concern(tmp_path, suffix, affine):
    affine[3, 3] = 1
    scan = read_scan(saved(tmp_path / f"a{suffix}", noise(), affine))
    assert math.prod(scan.spacing_mm) == pytest.approx(abs(np.linalg.det(affine)), rel=1e-5)
    assert "sheared" in scan.concerns[0]


@pytest.mark.parametrize("step", [(1, -1, 0), (1, 1, 0), (-9, 3, 1)])
def test_distances_follow_the_sheared_axes(tmp_path, step):
    affine, here = sheared(2, 0, 5, sheared(1, 0, 0.5)), np.zeros((24, 24, 3), np.uint8)
    here[12, 12, 1] = 1
    there = save(tmp_path / "a.nii", np.roll(here, step, (0, 1, 2)), affine)
    found = score_files(there, save(tmp_path / "b.nii", here, affine), {})["1"]
    assert found.hd_mm == pytest.approx(np.linalg.norm(affine[:3, :3] @ step), rel=1e-5)


def test_real_files_with_a_placeholder_sform_raise_no_concern(real_data):
    for path in sorted((real_data / "cmr/acdc").glob("*/*_gt.nii.gz"))[::20]:
        scan = read_scan(path)
        assert scan.spacing_mm == pytest.approx(nibabel.load(path).header["pixdim"][1:4])
        assert not scan.concerns
