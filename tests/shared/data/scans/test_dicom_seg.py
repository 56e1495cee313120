import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.coding import Code

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases, load_case
from fedheart.data.scans import read_labels, read_scan, write_labels
from tests.commands import fedheart_json
from tests.dicom_files import cine, enhanced, export, ultrasound, voxels
from tests.scan_files import STRUCTURES

DATA = voxels((9, 7, 6, 3))
LABELS = (voxels(DATA.shape, seed=1) % 4).astype(np.uint8)
LABELS[:, :, 0] = 0
REQUIRED = (
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)


def highdicom_seg(path, sources, masks, names, kind="BINARY"):
    """A SEG from another writer. `masks` is by slice, row, column and segment."""
    for source in sources:
        source.update(dict.fromkeys(REQUIRED, ""))
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [
        highdicom.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(names, 1)
    ]
    uid = highdicom.UID
    seg = highdicom.seg.Segmentation(
        sources, masks, kind, segments, uid(), 9, uid(), 1, "a", "b", "c", "d"
    )
    seg.save_as(path)
    return path


def test_highdicom_finds_each_mask_on_its_source_image(tmp_path):
    files = cine(DATA)
    paths = write_labels(read_scan(export(files, tmp_path / "in")), LABELS, STRUCTURES, tmp_path)
    assert [path.name for path in paths[:2]] == ["007_series5_labels.nii.gz", "frame001.dcm"]
    for t, path in enumerate(paths[1:]):
        seg = highdicom.seg.segread(path)
        uids = [files[z, t].SOPInstanceUID for z in range(6)]
        found = seg.get_pixels_by_source_instance(uids, combine_segments=True)
        np.testing.assert_array_equal(found.T, LABELS[..., t])
    assert seg.get_segment_description(3).segmented_property_type.value == "87878005"
    assert (seg.PatientID, seg.StudyInstanceUID, seg.FrameOfReferenceUID) == (
        "007",
        "1.2.3",
        "1.2.3.4",
    )


def test_independent_readers_agree_on_where_the_mask_lies(tmp_path):
    files = cine(DATA[..., :1])
    labels = np.zeros_like(LABELS[..., :1])
    labels[7, 2, 4] = 1
    scan = read_scan(export(files, tmp_path / "in"))
    nifti, seg = write_labels(scan, labels, ["lv"], tmp_path)

    files[4, 0].save_as(tmp_path / "slice.dcm", enforce_file_format=True)
    wanted = sitk.ReadImage(tmp_path / "slice.dcm").TransformIndexToPhysicalPoint((7, 2, 0))
    for path in (nifti, seg):
        theirs = sitk.ReadImage(path)
        index = np.argwhere(sitk.GetArrayFromImage(theirs).T)[0].tolist()
        np.testing.assert_allclose(theirs.TransformIndexToPhysicalPoint(index), wanted, atol=1e-3)
    volume = highdicom.seg.segread(seg).get_volume(combine_segments=True)
    np.testing.assert_allclose(
        volume.map_indices_to_reference(np.argwhere(volume.array))[0], wanted, atol=1e-3
    )


@pytest.mark.parametrize(
    "make",
    [lambda: cine(DATA), lambda: [enhanced(DATA)], lambda: [ultrasound(DATA[:, :, 1].T.copy())]],
    ids=["classic", "enhanced", "ultrasound"],
)
def test_a_cine_with_its_seg_is_a_case_for_each_drawn_frame(tmp_path, make):
    scan = read_scan(export(make(), tmp_path))
    labels = LABELS[:, :, -scan.shape[2] :].copy()
    labels[..., 1] = 0
    nifti, first, *_ = write_labels(scan, labels, STRUCTURES, tmp_path)
    np.testing.assert_array_equal(read_labels(first.parent, scan).layers[0], labels)
    nifti.unlink()

    index = index_cases(tmp_path)
    assert [case.frame for case in index.cases] == [0, 2] and not index.left_out
    loaded = load_case(index.cases[1], ["lv", "rv"])
    np.testing.assert_array_equal(loaded.labels, np.array([0, 2, 0, 1])[labels[..., 2]])
    np.testing.assert_array_equal(loaded.scan.data[..., 0], scan.data[..., 2])


def test_a_seg_goes_with_its_own_loop_of_a_series(tmp_path):
    for name in "ab":
        ultrasound(DATA[:, :, 1, 0].T.copy()).save_as(
            tmp_path / f"{name}.dcm", enforce_file_format=True
        )
    write_labels(read_scan(tmp_path / "b.dcm"), LABELS[:, :, 1:2, :1], STRUCTURES, tmp_path)[
        0
    ].unlink()
    assert {case.name: case.labelled for case in index_cases(tmp_path).cases} == {
        "a": False,
        "b": True,
    }


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_writer_s_seg_is_matched_by_name(tmp_path, kind):
    files = cine(DATA)
    masks = np.stack([value == LABELS[..., 1].T for value in (3, 1)], axis=-1).astype(np.uint8)
    sources = [files[z, 1] for z in range(6)]
    highdicom_seg(tmp_path / "seg", sources, masks, ["Left Ventricle", "RV"], kind)
    (case,) = index_cases(export(files, tmp_path)).cases
    loaded = load_case(case, STRUCTURES)
    assert (case.frame, loaded.annotated) == (1, {"lv", "rv"})
    np.testing.assert_array_equal(loaded.labels, np.where(LABELS == 2, 0, LABELS)[..., 1])


def test_the_smaller_of_two_overlapping_segments_keeps_its_voxels(tmp_path):
    files = cine(DATA[..., :1])
    masks = np.stack([LABELS[..., 0].T == 3, LABELS[..., 0].T >= 2], axis=-1).astype(np.uint8)
    seg = highdicom_seg(tmp_path / "seg.dcm", list(files.values()), masks, ["lv", "myo"])
    (case,) = index_cases(export(files, tmp_path)).cases
    np.testing.assert_array_equal(
        load_case(case, STRUCTURES).labels, np.where(LABELS == 1, 0, LABELS)[..., 0]
    )
    assert read_labels(seg).voxels() == {1: masks[..., 0].sum(), 2: masks[..., 1].sum()}


def test_a_seg_of_another_place_is_refused(tmp_path):
    scan = read_scan(export(cine(DATA[..., :1]), tmp_path / "a"))
    _, seg = write_labels(scan, LABELS[..., :1], STRUCTURES, tmp_path)
    with pytest.raises(FedheartError, match="another grid"):
        read_labels(seg, read_scan(export(cine(DATA[..., :1], np.eye(3)), tmp_path / "b")))


def test_score_takes_a_cine_as_seg_against_nifti(tmp_path):
    scan = read_scan(
        export(
            cine(DATA, PatientName="Müller^Zoë", SpecificCharacterSet="ISO_IR 100"), tmp_path / "in"
        )
    )
    nifti, first, *_ = write_labels(scan, LABELS, STRUCTURES, tmp_path)
    assert pydicom.dcmread(first).PatientName == "Müller^Zoë"
    scores = fedheart_json("score", first.parent, nifti, "--labels", "rv=1,myo=2,lv=3")[
        "structures"
    ]
    assert {name: (s["dice"], s["hd95_mm"]) for name, s in scores.items()} == dict.fromkeys(
        STRUCTURES, (1, 0)
    )


def test_no_result_is_overwritten_unasked(tmp_path):
    scan = read_scan(export(cine(DATA), tmp_path / "in"))
    nifti, *segs = write_labels(scan, LABELS, STRUCTURES, tmp_path)
    nifti.unlink()
    before = segs[0].read_bytes()
    with pytest.raises(FedheartError, match="exists"):
        write_labels(scan, LABELS * 0, STRUCTURES, tmp_path)
    assert segs[0].read_bytes() == before and not nifti.exists()
    write_labels(scan, LABELS * 0, STRUCTURES, tmp_path, overwrite=True)
    assert read_labels(segs[0]).values() == []
