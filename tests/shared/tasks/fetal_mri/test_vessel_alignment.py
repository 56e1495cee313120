from dataclasses import replace

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fedheart.core.errors import FedheartError
from fedheart.data.scans import Scan, read_scan
from fedheart.tasks.fetal_mri.alignment import align, mean_template
from fedheart.tasks.fetal_mri.names import COA, DAA, DIAGNOSES, RAA
from fedheart.tasks.fetal_mri.phantoms import atlas
from tests.arch_errors import phantom

VESSEL_REGION = np.random.default_rng(0).uniform([-16, -12, -24], [16, 22, 20], (200, 3))


@pytest.fixture(scope="module")
def template():
    return mean_template(atlas(diagnosis).scan for diagnosis in DIAGNOSES)


def apart_mm(first, second, points=VESSEL_REGION):
    return np.linalg.norm(apply_affine(first, points) - apply_affine(second, points), axis=1).mean()


def posed(scan, pose, shape, spacing_mm, order):
    """`scan` moved by `pose`, on an upright grid about its middle."""
    middle = apply_affine(pose @ scan.affine, np.array(scan.shape) / 2)
    affine = from_matvec(np.diag(spacing_mm), middle - np.multiply(shape, spacing_mm) / 2)
    matrix = np.linalg.solve(pose @ scan.affine, affine)
    data = ndimage.affine_transform(scan.data[..., 0], matrix, output_shape=shape, order=order)
    return Scan(data[..., None], affine, spacing_mm)


def test_each_hospital_s_subjects_are_aligned_to_within_their_warp(template):
    for seed in range(3):
        subject = phantom(DAA, seed)
        assert apart_mm(align(subject.scan, template), subject.pose) < 2.5


def test_storage_and_diagnosis_do_not_change_the_fit(template):
    scan = phantom(COA, 1).scan
    first = align(scan, template)
    np.testing.assert_array_equal(align(scan, template), first)
    assert apart_mm(align(phantom(RAA, 1).scan, template), first) < 0.4
    image = nibabel.Nifti1Image(np.pad(scan.data[..., 0] * 0.01, (0, 30)), scan.affine)
    image = image.as_reoriented(np.array([[1, -1], [2, 1], [0, 1]]))
    stored = replace(scan, data=image.get_fdata()[..., None], affine=image.affine)
    assert apart_mm(align(stored, template), first) < 0.05


def test_an_upside_down_fetus_is_found_and_not_mirrored(template):
    subject = phantom(RAA, 2)
    turn = from_matvec(Rotation.from_euler("yz", [170, 40], degrees=True).as_matrix())
    found = align(replace(subject.scan, affine=turn @ subject.scan.affine), template)
    assert apart_mm(found, turn @ subject.pose) < 2.5
    assert np.linalg.det(found) > 0


@pytest.mark.parametrize(("diagnosis", "seed", "axis"), [(COA, 2, 2), (RAA, 4, 0), (DAA, 6, 1)])
def test_a_mirrored_header_is_refused(template, diagnosis, seed, axis):
    scan = phantom(diagnosis, seed).scan
    mirror = np.diag(1 - 2 * np.eye(4)[axis])
    with pytest.raises(FedheartError, match="mirror image"):
        align(replace(scan, affine=mirror @ scan.affine), template)


def test_a_real_template_is_told_from_its_mirror_image(real_data):
    heart, thorax = (
        read_scan(real_data / f"fetal_mri/{n}-atlas.nii.gz") for n in ("heart", "thorax")
    )
    with pytest.raises(FedheartError, match="mirror image"):
        align(replace(heart, affine=np.diag([-1, 1, 1, 1]) @ heart.affine), thorax)


def test_what_is_no_fetal_chest_is_refused(template, capfd):
    scan = phantom(COA).scan
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).random(scan.data.shape), 3)
    for changes, message in (
        ({"data": blobs}, "does not fit the atlases"),
        ({"data": scan.data[:3, :3, :1] + 1.0 * np.eye(3)[..., None, None]}, "too little"),
        ({"affine": scan.affine * [0.1, 0.1, 0.1, 1]}, "too little"),
        (
            {
                "data": np.pad(
                    blobs[2:-2, 2:-2, 2:-2] * 0,
                    [(2, 2)] * 3 + [(0, 0)],
                    "linear_ramp",
                    end_values=9,
                )
            },
            "does not fit",
        ),
        ({"data": np.full_like(blobs, 5)}, "blank"),
        ({"data": blobs * np.nan}, "NaN"),
        ({"data": np.tile(blobs, 2)}, "2 frames"),
        ({"affine": None}, "left and right are unknown"),
        ({"affine": scan.affine * [1, 1, 10, 1]}, "7.5 mm long"),
    ):
        with pytest.raises(FedheartError, match=message):
            align(replace(scan, **changes), template)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("degrees", [(12, -18, 9), (100, 160, -50)])
def test_real_organs_are_recovered_from_a_known_pose(real_data, degrees):
    thorax = read_scan(real_data / "fetal_mri/thorax-atlas.nii.gz")
    organs = read_scan(real_data / "fetal_mri/thorax-reo-atlas-labels.nii.gz")
    turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    pose, grid = (
        from_matvec(turn * [0.9, 1.05, 0.97], [70, -20, 5]),
        ((100, 110, 90), (1, 0.9, 1.1)),
    )
    found = align(posed(thorax, pose, *grid, order=1), thorax)
    truth = posed(organs, pose, *grid, order=0)
    back = np.linalg.solve(found @ organs.affine, truth.affine)
    carried = ndimage.affine_transform(organs.data[..., 0], back, output_shape=grid[0], order=0)
    for value in (1, 2, 3, 4):
        ours, theirs = carried == value, truth.data[..., 0] == value
        assert 2 * np.sum(ours & theirs) / (ours.sum() + theirs.sum()) > 0.95


def test_two_real_templates_of_different_extent_fit_each_other_both_ways(real_data):
    heart, thorax = (
        read_scan(real_data / f"fetal_mri/{n}-atlas.nii.gz") for n in ("heart", "thorax")
    )
    inside = apply_affine(heart.affine, np.argwhere(heart.data[..., 0])[::500])
    assert apart_mm(align(heart, thorax) @ align(thorax, heart), np.eye(4), inside) < 1
