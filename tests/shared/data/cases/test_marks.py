"""Labels that fedheart wrote are known for what they are, wherever they are copied."""

import shutil
from dataclasses import replace
from pathlib import Path

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases, load_case
from fedheart.data.scans import LabelMark, read_labels, read_scan, write_labels
from fedheart.data.scans.labels import is_marked
from fedheart.metrics.files import score_files
from tests.dicom_files import cine, export, voxels
from tests.scan_files import LABELS, STRUCTURES, heart, noise, save

PREDICTED = LabelMark(False, "fail", ("The base is cut off, à peu près.",), {"lv": {"ed": 0}})
ACCEPTED = LabelMark(True, "pass", columns={"sex": "female"})
REFUSAL = "no reader has accepted them.*fedheart review"
STORED = Path(__file__).parents[3] / "stored/v1/results"


def labelled(folder, mark, labels=None):
    """A data folder of one scan, and its label file under a name that does not give it away."""
    labels = heart()[..., None] if labels is None else labels
    scan = read_scan(save(folder / "p.nii.gz", noise(labels.shape).squeeze()))
    (path,) = write_labels(scan, labels, STRUCTURES, folder, mark=mark)
    return path.rename(folder / "p_gt.nii.gz")


def resave(path, change):
    """As a program does that keeps the header."""
    image = nibabel.load(path)
    nibabel.save(nibabel.Nifti1Image(change(image.get_fdata()), image.affine, image.header), path)


def stroke(labels):
    labels[2:4, 2:4, 0] = 1
    return labels


def loaded(folder, values=LABELS, case=0):
    return load_case(index_cases(folder, values).cases[case], STRUCTURES)


def test_predicted_labels_are_scored_but_are_no_reference(tmp_path):
    path, expert = labelled(tmp_path / "data", PREDICTED), save(tmp_path / "e.nii", heart())
    with pytest.raises(FedheartError, match=f"p_gt.nii.gz: .*{REFUSAL}"):
        loaded(path.parent)
    with pytest.raises(FedheartError, match=f"p_gt.nii.gz: .*{REFUSAL}"):
        score_files(expert, path, LABELS)
    assert score_files(path, expert, LABELS)["myo"].dice == 1
    assert read_labels(path).origin.mark == PREDICTED
    assert is_marked(path) and not is_marked(expert)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)).T, heart())
    np.testing.assert_array_equal(nibabel.load(path).dataobj, heart())


def test_a_picture_keeps_its_mark(tmp_path):
    Image.fromarray((noise()[..., 0] % 256).astype(np.uint8).T).save(tmp_path / "p.png")
    scan, labels = read_scan(tmp_path / "p.png"), heart()[:, :, :1, None]
    (path,) = write_labels(scan, labels, STRUCTURES, tmp_path, mark=PREDICTED)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)).T, heart()[..., 0])
    with pytest.raises(FedheartError, match=REFUSAL):
        loaded(tmp_path)


def test_accepted_labels_keep_their_own_values_at_a_site_with_others(tmp_path):
    labelled(tmp_path, ACCEPTED)
    np.testing.assert_array_equal(loaded(tmp_path, {"lv": 1, "myo": 2, "rv": 3}).labels, heart())


def test_what_the_model_never_learnt_is_not_annotated(tmp_path):
    mark = replace(ACCEPTED, unlearnt=frozenset({"rv"}))
    labelled(tmp_path, mark, np.where(heart() == 1, 0, heart())[..., None])
    assert loaded(tmp_path).annotated == {"myo", "lv"}


def test_turning_or_renumbering_labels_is_no_correction(tmp_path):
    path = labelled(tmp_path, PREDICTED)
    nibabel.save(nibabel.load(path).as_reoriented([[2, -1], [0, -1], [1, 1]]), path)
    resave(path, lambda labels: np.where(labels, 4 - labels, 0))
    assert not read_labels(path).names
    with pytest.raises(FedheartError, match=REFUSAL):
        loaded(tmp_path, {"lv": 1, "myo": 2, "rv": 3})


def test_corrected_labels_are_the_users_own(tmp_path):
    resave(path := labelled(tmp_path, PREDICTED), stroke)
    assert is_marked(path)
    np.testing.assert_array_equal(loaded(tmp_path).labels, stroke(heart()))
    with pytest.raises(FedheartError, match="with rv=1,myo=2,lv=3, it has been edited"):
        loaded(tmp_path, {"lv": 1, "myo": 2, "rv": 3})


def test_only_the_corrected_frames_of_a_cine_are_training_data(tmp_path):
    path = labelled(tmp_path, PREDICTED, np.stack([heart(), heart()[:, :, ::-1] // 3], axis=-1))
    resave(path, lambda labels: np.stack([stroke(labels[..., 0]), labels[..., 1]], axis=-1))
    np.testing.assert_array_equal(loaded(tmp_path).labels, stroke(heart()))
    with pytest.raises(FedheartError, match=REFUSAL):
        loaded(tmp_path, case=1)
    with pytest.raises(FedheartError, match="frame 2 of these labels"):
        score_files(path, path, {})


def segs(folder, mark):
    scan = read_scan(export(cine(voxels((9, 7, 6, 2))), folder))
    labels = (voxels(scan.data.shape, seed=1) % 4).astype(np.uint8)
    nifti, *paths = write_labels(scan, labels, STRUCTURES, folder, mark=mark)
    nifti.unlink()
    return paths, labels


@pytest.mark.parametrize("journey", ["none", "implicit", "de-identified"])
def test_a_predicted_seg_says_so_in_a_viewer_and_after_a_pacs(tmp_path, journey):
    paths, _ = segs(tmp_path, PREDICTED)
    assert highdicom.seg.segread(paths[0]).SeriesDescription.startswith("QC FAIL")
    for path in paths:
        dataset = pydicom.dcmread(path)
        if journey == "implicit":
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        elif journey == "de-identified":
            dataset.remove_private_tags()
        dataset.save_as(path)
    assert read_labels(paths[0].parent).origin.mark.qc == "fail"
    for case in (0, 1):
        with pytest.raises(FedheartError, match=REFUSAL):
            loaded(tmp_path, None, case)


def test_an_accepted_seg_is_training_data_even_without_private_tags(tmp_path):
    paths, labels = segs(tmp_path, ACCEPTED)
    (dataset := pydicom.dcmread(paths[0])).remove_private_tags()
    dataset.save_as(paths[0])
    for t in (0, 1):
        np.testing.assert_array_equal(loaded(tmp_path, None, t).labels, labels[..., t])


def test_an_experts_seg_is_used_beside_a_predicted_one(tmp_path):
    _, labels = segs(tmp_path, PREDICTED)
    drawn = labels[::-1].copy()
    write_labels(read_scan(tmp_path), drawn, STRUCTURES, tmp_path / "expert")[0].unlink()
    np.testing.assert_array_equal(loaded(tmp_path, None).labels, drawn[..., 0])


def test_labels_without_a_mark_are_known_by_the_result_beside_them(tmp_path):
    out = shutil.copytree(STORED, tmp_path / "out")
    predicted, accepted = (p / "phantom-1-002_es_labels.nii.gz" for p in (out, out / "accepted"))
    (out / "another_result.json").write_text("[]")
    with pytest.raises(FedheartError, match=REFUSAL):
        score_files(accepted, predicted, {})
    assert list(score_files(predicted, accepted, {})) == STRUCTURES
    assert loaded(out / "accepted", None).annotated == set(STRUCTURES)
    resave(predicted, stroke)
    assert score_files(predicted, predicted, {})["rv"].dice == 1
