import shutil

import nibabel
import numpy as np
import pytest
import torch

from tests.learning import CPU, cohort_of, plan_of, tiny_study

STUDY = tiny_study()
PLAN = plan_of(STUDY)


@pytest.fixture
def data(hospital, tmp_path):
    return shutil.copytree(hospital, tmp_path / "data")


def edit(path, change):
    image = nibabel.load(path)
    nibabel.save(nibabel.Nifti1Image(change(np.asarray(image.dataobj)), image.affine), path)


def test_the_fingerprint_counts_patients_not_cases(hospital, tmp_path):
    found = cohort_of(STUDY, hospital, tmp_path).fingerprint(CPU)
    assert (found.train_patients, found.validation_patients, found.test_patients) == (3, 1, 1)
    assert found.geometry.spacing_mm == (2, 2, 8)


@pytest.mark.parametrize("values", [{"lv": 1, "myo": 2, "rv": 3}, {"rv": 1, "lv": 2, "myo": 3}])
def test_swapped_label_values_never_reach_training(hospital, tmp_path, values):
    cohort = cohort_of(STUDY, hospital, tmp_path, values)
    assert not cohort.cases
    assert ["look swapped" in case.reason for case in cohort.left_out] == [True] * 10


def test_unusable_cases_are_left_out_with_their_reasons(data, tmp_path):
    truncated = data / "images/phantom-1-000_ed.nii.gz"
    truncated.write_bytes(truncated.read_bytes()[:5000])
    edit(data / "labels/phantom-1-001_ed.nii.gz", lambda labels: labels[1:])
    edit(data / "labels/phantom-1-002_ed.nii.gz", lambda labels: labels * 3)
    edit(data / "images/phantom-1-003_ed.nii.gz", lambda image: image * 0)
    cohort = cohort_of(STUDY, data, tmp_path / "cache")
    reasons = {case.name: case.reason for case in cohort.left_out}
    assert sorted(reasons) == [f"phantom-1-00{n}_ed" for n in range(4)]
    assert all(name in reason for name, reason in reasons.items())
    assert (len(cohort.cases), cohort.fingerprint(CPU).left_out) == (6, 4)


def test_an_unchanged_case_is_never_read_again(hospital, tmp_path, monkeypatch):
    first = cohort_of(STUDY, hospital, tmp_path)
    image = first.prepared(first.cases[0], PLAN).image
    monkeypatch.delattr("fedheart.data.cases.load_case")
    second = cohort_of(STUDY, hospital, tmp_path)
    assert torch.equal(second.prepared(second.cases[0], PLAN).image, image)


def test_a_changed_file_is_noticed_and_its_old_copy_erased(data, tmp_path):
    def labels():
        cohort = cohort_of(STUDY, data, tmp_path / "cache")
        return cohort.prepared(cohort.cases[0], PLAN).labels.unique().tolist()

    assert labels() == [0, 1, 2, 3]
    edit(data / "labels/phantom-1-000_ed.nii.gz", lambda old: np.where(old == 1, 0, old))
    assert labels() == [0, 2, 3]
    assert len(list((tmp_path / "cache").rglob("*.safetensors"))) == 10
