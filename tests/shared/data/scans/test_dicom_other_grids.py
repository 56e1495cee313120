"""Slices with another matrix or field of view, of a pattern that is known at every point."""

import highdicom
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fedheart.core.errors import FedheartError
from fedheart.data.scans import find_scans, read_labels, read_scan, write_labels
from tests.dicom_files import OBLIQUE, ORIGIN, decimals, export, image

FRAMES, SLICES, SHAPE, PIXEL_MM = 3, 7, (24, 20), 2.0
OWN_SERIES = {"SeriesInstanceUID": "1.9", "SeriesNumber": 9}


def pattern(x_mm, y_mm, z, t):
    return 2000 + 20 * x_mm - 9 * y_mm + 100 * z + 30 * t


def acquired(z, shape=SHAPE, mm=PIXEL_MM, turn=((1, 0), (0, 1)), moved=(0, 0), tilt=0, **tags):
    """The frames of slice `z`. `turn` gives the image's axes in those of the stack."""
    offsets = (np.indices(shape).T - (np.array(shape) - 1) / 2) * mm @ np.array(turn) + moved
    axes = (OBLIQUE @ Rotation.from_euler("x", tilt, degrees=True).as_matrix()).T[:2]
    geometry = {
        "FrameOfReferenceUID": "1.2.3.4",
        "ImageOrientationPatient": decimals((np.array(turn) @ axes).ravel()),
        "ImagePositionPatient": decimals(ORIGIN + offsets[0, 0] @ axes + OBLIQUE[:, 2] * 10 * z),
        "PixelSpacing": [mm, mm],
    }
    return [
        image(
            np.rint(pattern(offsets[..., 0], offsets[..., 1], z, t)).astype(np.uint16, order="C"),
            **geometry | {"TriggerTime": 40 * t} | tags,
        )
        for t in range(FRAMES)
    ]


def stack(slices, **options):
    return [one for z in slices for one in acquired(z, **options)]


def assert_is_whole(scan):
    assert scan.data.shape == (*SHAPE, SLICES, FRAMES)
    assert scan.spacing_mm == pytest.approx((2, 2, 10), abs=1e-3)
    x, y, z, t = np.indices(scan.data.shape)
    right = pattern((x - 11.5) * PIXEL_MM, (y - 9.5) * PIXEL_MM, z, t)
    np.testing.assert_allclose(scan.data[4:-4, 4:-4], right[4:-4, 4:-4], atol=1.5)
    centre = scan.affine @ [11.5, 9.5, 0, 1]
    np.testing.assert_allclose(centre[:3] * [-1, -1, 1], ORIGIN, atol=1e-3)
    assert not scan.concerns


GRIDS = {
    "pixel size": {"mm": 2.1},
    "matrix": {"shape": (32, 30), "mm": 1.5},
    "smaller field": {"shape": (20, 16)},
    "phase direction": {"shape": (20, 24), "turn": ((0, 1), (-1, 0))},
    "transposed": {"shape": (20, 24), "turn": ((0, 1), (1, 0))},
    "rotated": {"shape": (28, 28), "turn": ((0.8, 0.6), (-0.6, 0.8))},
    "tilted": {"tilt": 0.5},
}


@pytest.mark.parametrize("series", [{}, OWN_SERIES], ids=["same series", "own series"])
@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_an_end_slice_on_another_grid_joins(tmp_path, grid, series):
    scan = read_scan(export(stack([0], **grid, **series) + stack(range(1, 7)), tmp_path))
    assert_is_whole(scan)
    assert scan.notes == ("Slice 1 was acquired on another grid, and is resampled.",)


@pytest.mark.parametrize("odd", [[6], [3], [0, 6], [0, 1, 2]])
@pytest.mark.parametrize("grid", [GRIDS["matrix"], {"moved": (3, -5)}])
def test_other_slices_join_too(tmp_path, odd, grid):
    files = stack(odd, **grid, **OWN_SERIES) + stack(set(range(7)) - set(odd))
    assert_is_whole(read_scan(export(files, tmp_path)))


def test_each_added_slice_may_have_a_grid_of_its_own(tmp_path):
    files = stack(range(5)) + stack([6], mm=2.2, **OWN_SERIES)
    files += stack([5], mm=2.1, SeriesInstanceUID="1.10", SeriesNumber=10)
    assert_is_whole(read_scan(export(files, tmp_path)))


@pytest.mark.parametrize("marks", [OWN_SERIES, {"InstanceNumber": 99}])
def test_a_repeat_on_another_grid_replaces_the_first_try(tmp_path, marks):
    files = stack([0, 1, 3, 4, 5, 6]) + stack([2], RescaleSlope=2)
    scan = read_scan(export(files + stack([2], **GRIDS["matrix"], **marks), tmp_path))
    assert_is_whole(scan)
    assert "Slice 3 was acquired 2 times" in scan.notes[0]


@pytest.mark.parametrize("grid", [{}, GRIDS["matrix"]])
def test_two_halves_may_share_a_slice(tmp_path, grid):
    files = stack(range(6)) + stack(range(5, 10), **grid, **OWN_SERIES)
    assert read_scan(export(files, tmp_path)).shape == (*SHAPE, 10)


def test_a_still_takes_the_end_slice_of_its_own_series(tmp_path):
    files = stack([0], mm=2.1) + stack(range(1, 7))
    assert read_scan(export(files[::FRAMES], tmp_path)).shape == (*SHAPE, 7)


@pytest.mark.parametrize(
    "other", [{"SeriesDescription": "tagging"}, {"SeriesDescription": "cine stress"}]
)
@pytest.mark.parametrize("grid", [{}, GRIDS["matrix"]])
def test_another_technique_is_no_repeat(tmp_path, other, grid):
    files = stack(range(7)) + stack([1, 3, 5], RescaleSlope=2, **grid, **other, **OWN_SERIES)
    assert_is_whole(read_scan(export(files, tmp_path)))


@pytest.mark.parametrize(
    ("z", "options"), [(7, {"tilt": 4}), (7.4, {}), (8, {}), (-1, {"SequenceName": "fl2d"})]
)
def test_an_end_that_cannot_join_is_a_concern(tmp_path, z, options):
    files = stack(range(7)) + stack([z], mm=2.1, **options, **OWN_SERIES)
    scan = read_scan(export(files, tmp_path))
    assert scan.shape[2] == 7
    assert "Series 9 lies just beyond" in scan.concerns[0]


def test_a_slice_that_misses_the_middle_is_a_concern(tmp_path):
    files = stack(range(6)) + stack([6], shape=(8, 8), moved=(15, 0), **OWN_SERIES)
    scan = read_scan(export(files, tmp_path))
    assert "Slice 7 lacks" in scan.concerns[0]
    assert not scan.data[:12, :, 6].any()


def test_a_joined_slice_must_have_all_frames(tmp_path):
    files = stack(range(6)) + stack([6], mm=2.1, **OWN_SERIES)[:2]
    with pytest.raises(FedheartError, match=r"slice 7 .* has 2 frames"):
        read_scan(export(files, tmp_path))


def test_a_seg_lies_on_the_stack_s_grid_and_refers_to_the_acquired_images(tmp_path):
    first = stack([0], **GRIDS["phase direction"], **OWN_SERIES)
    folder = export(first + stack(range(1, 7)), tmp_path / "in")
    find_scans(folder, tmp_path / "cache")
    scan = find_scans(folder, tmp_path / "cache")[0].read()
    labels = np.random.default_rng(0).integers(0, 2, scan.data.shape, np.uint8)
    _, *paths = write_labels(scan, labels, ["lv"], tmp_path / "out")

    seg = highdicom.seg.segread(paths[1])
    assert ("1.2.3", "1.9", first[1].SOPInstanceUID) in seg.get_source_image_uids()
    volume = seg.get_volume(combine_segments=True)
    points = np.argwhere(labels[..., 1]) @ scan.affine[:3, :3].T + scan.affine[:3, 3]
    found = volume.map_reference_to_indices(points * [-1, -1, 1], round_output=True)
    assert volume.array[*found.T].all()
    assert volume.array.sum() == len(points)
    np.testing.assert_array_equal(read_labels(paths[0].parent, scan).layers[0], labels)
