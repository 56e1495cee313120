import json
import os
from collections import Counter

import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.cases import deal_out, index_cases, load_case, parse_label_values, split_of
from fedheart.data.cases.names import read_names
from fedheart.tasks import get_task
from tests.dicom_files import cine, export, ras_affine, voxels
from tests.scan_files import LABELS, STRUCTURES, heart, noise, pairs, save

MNMS_HEART = np.array([0, 3, 2, 1], np.uint8)[heart()]


def acdc_patient(folder, height="184.0"):
    for frame in (1, 12):
        save(folder / f"{folder.name}_frame{frame:02d}.nii.gz", noise(seed=frame))
        save(folder / f"{folder.name}_frame{frame:02d}_gt.nii.gz", heart())
    save(folder / f"{folder.name}_4d.nii.gz", noise((4, 4, 2, 3)))
    (folder / "Info.cfg").write_text(
        f"ED: 1\nES: 12\nGroup: DCM\nHeight: {height}\nNbFrame: 30\nWeight: 95.0\n"
    )


def test_acdc_as_downloaded(tmp_path):
    acdc_patient(tmp_path / "training" / "patient001")
    acdc_patient(tmp_path / "testing" / "patient101")
    acdc_patient(tmp_path / "testing" / "patient102", height="1.84")
    index = index_cases(tmp_path)
    assert [(case.patient, case.phase) for case in index.cases] == [
        (patient, phase) for patient in ("patient001", "patient101") for phase in ("ed", "es")
    ]
    assert index.cases[0].columns == {
        "diagnosis": "DCM",
        "height_cm": "184",
        "weight_kg": "95",
        "phase": "ed",
    }
    assert [("Info.cfg" in why, "1.84" in why) for _, why in index.left_out] == [(True, True)] * 2
    np.testing.assert_array_equal(load_case(index.cases[1], STRUCTURES).labels, heart())
    assert not any(case.labelled for case in index_cases(tmp_path, labels=False).cases)


@pytest.mark.parametrize("with_table", [True, False])
def test_mnms_has_the_ventricles_the_other_way_round(tmp_path, with_table):
    folder = tmp_path / "Training" / "Labeled" / "A0S9V9"
    data, labels = noise((48, 56, 6, 4)), np.zeros((48, 56, 6, 4), np.uint8)
    labels[..., 0] = labels[..., 2] = MNMS_HEART
    save(folder / "A0S9V9_sa.nii.gz", data)
    save(folder / "A0S9V9_sa_gt.nii.gz", labels)
    if with_table:
        (tmp_path / "M&Ms.csv").write_text(
            ",External code,VendorName,Vendor,Centre,ED,ES,Pathology,Sex,Height,Weight\n"
            "0,A0S9V9,Siemens,A,1,0,2,HCM,M,,88.0\n"
        )
    first, second = index_cases(tmp_path).cases
    loaded = load_case(second, STRUCTURES)
    np.testing.assert_array_equal(loaded.labels, heart())
    np.testing.assert_array_equal(loaded.scan.data[..., 0], data[..., 2])
    assert (first.patient, first.frame) == ("A0S9V9", 0)
    if with_table:
        assert (second.phase, second.columns["vendor"], second.columns["sex"]) == (
            "es",
            "Siemens",
            "male",
        )


def test_the_second_mnms(tmp_path):
    for name in ("SA_ED", "SA_ES", "LA_ED"):
        save(tmp_path / "dataset" / "007" / f"007_{name}.nii.gz", noise())
        save(tmp_path / "dataset" / "007" / f"007_{name}_gt.nii.gz", MNMS_HEART)
    (tmp_path / "dataset_information.csv").write_text("SUBJECT_CODE,DISEASE\n7,HCM\n")
    cases = index_cases(tmp_path).cases
    assert [(c.patient, c.phase, c.columns["diagnosis"]) for c in cases] == [
        ("007", "ed", "HCM"),
        ("007", "es", "HCM"),
    ]
    np.testing.assert_array_equal(load_case(cases[0], STRUCTURES).labels, heart())


def test_the_diagnoses_of_both_mnms_are_the_task_s_classes_or_none(tmp_path):
    classes = {"LV": "DCM", "ARR": "RV", "RV": "RV", "ARV": "RV", "NOR": "NOR", "FALL": None}
    for number in range(len(classes)):
        save(tmp_path / f"10{number}" / f"10{number}_SA_ED.nii.gz", noise())
    rows = "".join(f"10{number},{code}\n" for number, code in enumerate(classes))
    (tmp_path / "dataset_information.csv").write_text(f"SUBJECT_CODE,DISEASE\n{rows}")
    task, cases = get_task("cmr"), index_cases(tmp_path).cases
    assert [task.diagnosis_of(c.columns, task.diagnoses) for c in cases] == list(classes.values())
    assert task.diagnosis_of(cases[1].columns, ("ARVC", "RV")) == "ARVC"
    assert task.diagnosis_of({"diagnosis": "Normal"}, ("normal", "ill")) == "normal"
    for unclear in ("LV", "ARR", "DCM?", "no DCM"):  # In a hospital's own table.
        assert task.diagnosis_of({"diagnosis": unclear}, task.diagnoses) is None


@pytest.mark.parametrize(
    "labels",
    [
        {"background": 0, "LV": 1, "Myocardium": 2, "RV": 3},
        {"0": "background", "1": "lv", "2": "myo", "3": "right ventricle"},
    ],
)
def test_nnunet_names_its_labels(tmp_path, labels):
    for part, name in (("Tr", "heart_001"), ("Ts", "heart_002")):
        save(tmp_path / f"images{part}" / f"{name}_0000.nii.gz", noise())
        save(tmp_path / f"labels{part}" / f"{name}.nii.gz", MNMS_HEART)
    (tmp_path / "dataset.json").write_text(
        json.dumps({"channel_names": {"0": "MR"}, "labels": labels})
    )
    index = index_cases(tmp_path)
    assert [(c.name, c.split) for c in index.cases] == [
        ("heart_001", split_of("heart_001")),
        ("heart_002", "test"),
    ]
    assert not index.passed_over
    np.testing.assert_array_equal(load_case(index.cases[0], STRUCTURES).labels, heart())


def test_a_dicom_folder_pairs_with_a_nifti_of_its_name(tmp_path):
    export(cine(voxels((48, 56, 6, 1))), tmp_path / "images" / "first")
    save(tmp_path / "labels" / "first.nii.gz", heart(), ras_affine())
    (case,) = index_cases(tmp_path, LABELS).cases
    assert (case.name, case.patient) == ("first", "007")
    np.testing.assert_array_equal(load_case(case, STRUCTURES).labels, heart())


def test_label_meaning_is_never_guessed(tmp_path):
    with pytest.raises(FedheartError, match=r"--labels.*site\.toml"):
        index_cases(pairs(tmp_path, "a"))
    with pytest.raises(FedheartError, match=r"a\.nii\.gz.*no name: 2"):
        load_case(index_cases(tmp_path, {"rv": 1, "lv": 3}).cases[0], STRUCTURES)
    with pytest.raises(FedheartError, match="include none of heart"):
        load_case(index_cases(tmp_path, LABELS).cases[0], ["heart"])


def test_a_named_value_outside_the_study_is_background(tmp_path):
    (case,) = index_cases(pairs(tmp_path, "a"), {"rv": 1, "fat": 2, "lv": 3}).cases
    loaded = load_case(case, ["lv", "myo", "rv"])
    assert loaded.annotated == {"lv", "rv"}
    np.testing.assert_array_equal(loaded.labels, np.array([0, 3, 0, 1])[heart()])


@pytest.mark.parametrize(
    "text", ["", "rv", "rv=1,lv=1", "rv=1,RV=2", "rv=0", "1=rv", "rv=1.5", "lv=1,left ventricle=2"]
)
def test_unclear_label_values_are_refused(text):
    with pytest.raises(FedheartError, match="Labels: "):
        parse_label_values(text)


def test_label_values_as_people_type_them():
    assert parse_label_values(" RV = 1; myo:2, lv=3,background=0,") == LABELS


def test_labels_without_a_scan_are_left_out_and_a_scan_without_labels_is_kept(tmp_path):
    pairs(tmp_path, "a", "b", "c")
    (tmp_path / "images" / "b.nii.gz").unlink()
    (tmp_path / "labels" / "c.nii.gz").unlink()
    index = index_cases(tmp_path, LABELS)
    assert {case.name: case.labelled for case in index.cases} == {"a": True, "c": False}
    assert [name for name, _ in index.left_out] == [str(tmp_path / "labels" / "b.nii.gz")]


def test_a_mask_beside_a_cine_must_say_its_frame(tmp_path):
    save(tmp_path / "images" / "a.nii", data := noise((48, 56, 6, 3)))
    save(tmp_path / "labels" / "a.nii", heart())
    with pytest.raises(FedheartError, match="Say which phase"):
        load_case(index_cases(tmp_path, LABELS).cases[0], STRUCTURES)
    (tmp_path / "cases.csv").write_text("case,phase,frame\na,ES,2\n")
    (case,) = index_cases(tmp_path, LABELS).cases
    np.testing.assert_array_equal(load_case(case, STRUCTURES).scan.data[..., 0], data[..., 1])
    (tmp_path / "cases.csv").write_text("case,phase\na,4\n")
    with pytest.raises(FedheartError, match="frame 4 of 3"):
        load_case(index_cases(tmp_path, LABELS).cases[0], STRUCTURES)


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("patient001_frame12", "patient001"),
        ("x_ED", "x"),
        ("patient0001_2CH_ES", "patient0001"),
        ("site_a-07-3VTV", "site_a-07"),
        ("training_013", "training_013"),
        ("jones_edward", "jones_edward"),
    ],
)
def test_frames_and_views_belong_to_the_patient_before_them(name, patient):
    assert read_names([name])[0].patient == patient


def test_splits_have_their_shares_and_never_change():
    shares = Counter(split_of(f"patient{number}") for number in range(4000))
    assert [shares[s] / 4000 for s in ("train", "validation", "test")] == pytest.approx(
        [0.7, 0.15, 0.15], abs=0.02
    )
    assert (split_of("patient001"), split_of("patient0001")) == ("train", "test")


def test_the_stamp_follows_files_and_label_values(tmp_path):
    def stamp(values=LABELS):
        return index_cases(tmp_path, values).cases[0].stamp

    save(tmp_path / "a.nii", noise())
    before = (path := save(tmp_path / "a_gt.nii", heart())).stat()
    first = stamp()
    assert first == stamp() != stamp({"lv": 1, "myo": 2, "rv": 3})
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock is coarse.
        os.utime(save(path, MNMS_HEART), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert stamp() != first


def test_dealing_gives_each_patient_to_one_site_and_leaves_the_source_alone(tmp_path):
    source = pairs(
        tmp_path / "data", *(f"p{n}_{phase}" for n in range(9) for phase in ("ED", "ES"))
    )
    rows = (f"p{n},{('train', 'val', 'test')[n % 3]},{'AB'[n < 2]}" for n in range(9))
    (source / "cases.csv").write_text("\n".join(["patient,split,vendor", *rows]))
    files = sorted(source.rglob("*"))

    def dealt(**how):
        folders = deal_out(source, tmp_path / "sites", label_values=LABELS, **how)
        return {site: index_cases(folder, LABELS).cases for site, folder in folders.items()}

    sites = dealt(sites=3)
    assert len({case.name for cases in sites.values() for case in cases}) == 18
    for cases in sites.values():
        assert len({(case.patient, case.split) for case in cases}) == 3
        assert Counter(case.split for case in cases) == {"train": 2, "validation": 2, "test": 2}
    assert {site: len(cases) for site, cases in dealt(column="Vendor").items()} == {"A": 14, "B": 4}
    assert sorted(source.rglob("*")) == files
    for how, message in (
        ({"sites": 10}, "too few"),
        ({"column": "vendr"}, "'vendor'"),
        ({"column": "phase"}, "two values"),
    ):
        with pytest.raises(FedheartError, match=message):
            dealt(**how)


def test_an_accent_that_is_stored_apart_moves_nobody():
    joined = [split_of(f"Ren\u00e9e {number}") for number in range(40)]
    assert [split_of(f"Rene\u0301e {number}") for number in range(40)] == joined
