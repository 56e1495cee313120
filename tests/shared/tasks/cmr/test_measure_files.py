"""`fedheart measure` on labels that fedheart wrote, and its quality verdict."""

from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.scans import LabelMark, read_scan, write_labels
from fedheart.tasks.cmr.clinic.label_files import measure_files
from tests.commands import fedheart, fedheart_json
from tests.dicom_files import cine, export
from tests.hearts import RV, STRUCTURES, beating, image_of, save_cine
from tests.scan_files import LABELS, save

BEATING = beating(slices=10)
CHOSEN = {"lv": {"ed": 0, "es": 4}, "rv": {"ed": 0, "es": 4}}
FACTS = {"sex": "female", "height_cm": "160", "weight_kg": "55", "rv_wall_motion": "akinesia"}
ACCEPTED = LabelMark(True, "pass", (), CHOSEN, FACTS)


def written(folder, mark, labels=BEATING, name="p"):
    scan = read_scan(save_cine(folder / f"{name}.nii", labels))
    return write_labels(scan, labels, STRUCTURES, folder, mark=mark)[0]


def rv_ef(ed, es):
    return 100 * (1 - np.sum(BEATING[..., es] == RV) / np.sum(BEATING[..., ed] == RV))


def measured(*paths, values=None, **columns):
    findings, quality = measure_files(paths, values or {}, columns=columns)
    return {measure.key: measure.value for measure in findings.measures}, quality


def test_accepted_labels_are_measured_as_the_reader_left_them_unless_options_differ(tmp_path):
    found = fedheart_json("measure", path := written(tmp_path, ACCEPTED))
    assert found["rv_ef_pct"] == pytest.approx(rv_ef(0, 4))
    assert found["bsa_m2"] == pytest.approx((160 * 55 / 3600) ** 0.5)
    assert (found["qc"], found["qc_reasons"], found["tfc"]) == ("pass", [], "major")
    assert fedheart_json("measure", path, "--rv-wall-motion", "normal")["tfc"] == "none"
    with pytest.raises(FedheartError, match="65 cm does not go with a weight of 55"):
        measured(path, height_cm="65")


def test_the_readers_frames_are_found_among_a_cines_seg_files(tmp_path):
    scan = read_scan(export(cine(image_of(BEATING)), tmp_path / "in"))
    _, *segs = write_labels(scan, BEATING, STRUCTURES, tmp_path, mark=ACCEPTED)
    for paths in ([segs[0].parent], [segs[4], segs[0]]):
        values, quality = measured(*paths)
        assert (values["rv_ef_pct"], quality.qc) == (pytest.approx(rv_ef(0, 4)), "pass")
    assert measured(segs[0], segs[2])[0]["rv_ef_pct"] == pytest.approx(rv_ef(0, 2))


@pytest.mark.parametrize("second", [0, 1])
def test_an_ed_and_an_es_file_are_one_exam_in_either_order(tmp_path, second):
    mark = replace(ACCEPTED, key_frames={v: {"ed": 1, "es": 0} for v in CHOSEN})
    es = written(tmp_path, mark, BEATING[..., [2]], "a")
    ed = written(tmp_path, replace(mark, first_frame=second), BEATING[..., [0]], "b")
    for paths in ((ed, es), (es, ed)):
        values, quality = measured(*paths)
        assert (values["rv_ef_pct"], quality.qc) == (pytest.approx(rv_ef(0, 2)), "pass")
    other = written(tmp_path, replace(mark, columns={"sex": "male"}), BEATING[..., [2]], "c")
    with pytest.raises(FedheartError, match="different values of sex"):
        measured(ed, other)


def test_predicted_labels_keep_their_verdict_until_they_are_corrected(tmp_path):
    mark = LabelMark(False, "check", ("The samples disagree.",), CHOSEN, FACTS)
    found = fedheart_json("measure", written(tmp_path, mark, name="unsure"))
    assert (found["qc"], found["tfc"]) == ("check", None) and found["rv_ef_pct"]
    path = written(tmp_path, replace(mark, qc="fail"))
    found = fedheart_json("measure", path)
    assert (found["qc"], found["rv_ef_pct"], found["curves_ml"]) == ("fail", None, {})
    assert "The samples disagree." in fedheart("measure", path).stdout

    image, corrected = nibabel.load(path), BEATING.copy()
    corrected[37, 30, 1, 3] = 2
    nibabel.save(nibabel.Nifti1Image(corrected, image.affine, image.header), path)
    values, quality = measured(path)
    assert values["rv_ef_pct"] == pytest.approx(rv_ef(0, 2))
    assert "The samples disagree." not in quality.qc_reasons


def test_labels_without_a_mark_take_the_result_beside_them():
    stored = Path(__file__).parents[3] / "stored/v1/results"
    for folder, verdicts in ((stored, ("check", "fail")), (stored / "accepted", ("pass",))):
        assert measured(*folder.glob("phantom-1-002_*_labels.nii.gz"))[1].qc in verdicts


def test_a_sheared_plane_gives_its_true_volume_and_no_pass(tmp_path):
    affine = np.diag([2.0, 2.0, 10.0, 1.0])
    affine[0, 1] = 1
    values, quality = measured(save(tmp_path / "a.nii", BEATING, affine), values=LABELS)
    assert values["rv_edv_ml"] == pytest.approx(0.04 * np.sum(BEATING[..., 0] == RV))
    assert quality.qc != "pass" and "sheared" in " ".join(quality.qc_reasons)


def test_experts_labels_all_get_their_measures_and_most_their_grade(real_data):
    folders = sorted((real_data / "cmr/acdc").glob("patient*"))[::4]
    verdicts = [measured(*folder.glob("*_gt.nii.gz"), values=LABELS)[1].qc for folder in folders]
    assert "fail" not in verdicts and verdicts.count("pass") >= 0.75 * len(verdicts)
