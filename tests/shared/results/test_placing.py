"""An exam is known by its study and series, whatever its name."""

import shutil

import pydicom
import pytest

from fedheart import predict
from tests import dicom_files
from tests.hearts import beating, save_cine, thresholds
from tests.shared.results.exams import cohort, dicom_cine

MODEL = thresholds()
pytestmark = pytest.mark.usefixtures("verdict")


def visit(folder, number, date, labels=None):
    uids = {"StudyInstanceUID": f"1.2.{number}", "SeriesInstanceUID": f"1.2.{number}.5"}
    return dicom_files.export(dicom_cine(labels, StudyDate=date, **uids), folder / str(number))


def studies_by_folder(out):
    return sorted(
        sorted({pydicom.dcmread(path).StudyInstanceUID for path in folder.iterdir()})
        for folder in out.glob("*_seg")
    )


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("date", ["20250101", "20240101", ""])
def test_a_follow_up_never_takes_the_first_exams_place(tmp_path, overwrite, date):
    out, scans = tmp_path / "out", tmp_path / "scans"
    visits = [visit(scans, 1, "20240101"), visit(scans, 2, date, beating([0, 1, 0.5]))]
    visits.append(visit(scans, 3, date, beating([0, 0.9, 0.5])))
    for folder in visits:
        assert not predict(MODEL, [folder], out, overwrite=overwrite).failed
    names = [row["case"] for row in cohort(out)]
    assert len(set(names)) == 3
    assert studies_by_folder(out) == [["1.2.1"], ["1.2.2"], ["1.2.3"]]

    assert len(predict(MODEL, [scans], out, overwrite=True).results) == 3
    assert [row["case"] for row in cohort(out)] == names


def test_an_exam_that_lost_frames_keeps_none_of_its_old_files(tmp_path):
    out = tmp_path / "out"
    predict(MODEL, [visit(tmp_path / "a", 1, "")], out)
    predict(MODEL, [visit(tmp_path / "b", 1, "", beating([0, 1, 0.5]))], out, overwrite=True)
    assert len(cohort(out)) == 1 and len(list(out.glob("*_seg/*"))) == 3


def test_files_of_one_name_are_one_exam_only_if_they_are_the_same(tmp_path):
    out, first = tmp_path / "out", save_cine(tmp_path / "a" / "cine.nii")
    other = save_cine(tmp_path / "b" / "cine.nii", beating([0, 1, 0.5]))
    moved = shutil.copytree(first.parent, tmp_path / "c") / "cine.nii"
    for scan, rows in ((first, 1), (other, 2), (moved, 2), (other, 2)):
        assert not predict(MODEL, [scan], out, overwrite=True).failed
        assert len(cohort(out)) == rows


def test_one_cine_is_measured_and_an_option_chooses_another(tmp_path):
    other = {"SeriesInstanceUID": "1.2.3.9", "SeriesNumber": 9, "SeriesDescription": "T1 map"}
    t1 = dicom_cine(
        beating([0, 0, 0, 0]), ScanningSequence=["GR", "IR"], InversionTime=300, **other
    )
    scans = dicom_files.export([*dicom_cine().values(), *t1.values()], tmp_path / "in")
    batch = predict(MODEL, [scans], tmp_path / "out")
    assert [result.series for result in batch.results] == ["5"] and not batch.failed
    assert "T1 map" in " ".join(map(" ".join, batch.passed_over))
    for number, wanted in enumerate(("9", "t1 MAP")):
        (result,) = predict(MODEL, [scans], tmp_path / str(number), series=wanted).results
        assert result.series == "9, T1 map"
    (refusal,) = predict(MODEL, [scans], tmp_path / "none", series="12").failed
    assert "T1 map" in refusal.reason and cohort(tmp_path / "none")[0]["qc"] == "fail"


def test_earlier_results_among_the_inputs_are_not_taken_for_scans(tmp_path):
    predict(MODEL, [save_cine(tmp_path / "a.nii")], tmp_path / "old")
    save_cine(tmp_path / "old/accepted/a.nii.gz")
    renamed = shutil.copy(tmp_path / "old/a_labels.nii.gz", tmp_path / "b.nii.gz")
    batch = predict(MODEL, [tmp_path, renamed], tmp_path / "new")
    assert [result.name for result in batch.results] == ["a"]
    assert ["holds labels" in each.reason for each in batch.failed] == [True]


@pytest.mark.parametrize("form", ["007{}", "{}_007", "p7_{}"])
def test_ed_and_es_given_one_by_one_make_one_exam(tmp_path, form):
    frames = {"ED": beating()[..., 0], "ES": beating()[..., 2]}
    files = [save_cine(tmp_path / f"{form.format(p)}.nii", labels) for p, labels in frames.items()]
    (result,) = predict(MODEL, files, tmp_path / "out").results
    assert [scan.phase for scan in result.scans] == ["ed", "es"]


def test_each_visit_is_an_exam(tmp_path):
    for visit_name in ("rest", "stress"):
        for phase, t in (("ED", 0), ("ES", 2)):
            save_cine(tmp_path / "in" / f"p7_{visit_name}_{phase}.nii", beating()[..., t])
    results = predict(MODEL, [tmp_path / "in"], tmp_path / "out").results
    assert [(r.name, r.patient) for r in results] == [("p7_rest", "p7"), ("p7_stress", "p7")]
