"""One person is one patient, and two people are two, whatever their files are called."""

import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases, split_of
from fedheart_client.opt_out import read_opt_outs
from tests.learning import cohort_of, tiny_study
from tests.scan_files import LABELS, heart, noise, pairs, save

TINY = noise((4, 4, 2))


def index_of(folder, *names):
    for name in names:
        save(folder / "images" / f"{name}.nii", TINY)
        save(folder / "images" / f"{name}_gt.nii", TINY * 0)
    return index_cases(folder, LABELS)


@pytest.mark.parametrize(
    "pair",
    [
        "ED_{} ES_{}",
        "{}ED {}ES",
        "{}ed {}es",
        "ED{} ES{}",
        "{}_diastole {}_systole",
        "{}Diastole {}Systole",
        "{}-end-diastolic {}-end-systolic",
        "{}_EndDiastole {}_EndSystole",
        "{}_dia {}_sys",
        "{}_EDV {}_ESV",
        "diastole_{} systole_{}",
        "cine_sa_{}_ED cine_sa_{}_ES",
        "MR_sax_ED_{} MR_sax_ES_{}",
        "cine_sa_{}ED cine_sa_{}ES",
        "{}_ED {}ES",
        "ED/{} ES/{}",
        "{}/ED {}/ES",
    ],
)
@pytest.mark.parametrize("patients", [("p7", "p8"), ("007", "012"), ("A1B2", "c3d4")])
def test_a_phase_is_found_wherever_it_stands(tmp_path, pair, patients):
    index = index_of(tmp_path, *(name.format(p) for p in patients for name in pair.split()))
    found = sorted((case.patient.removeprefix("images_"), case.phase) for case in index.cases)
    assert found == [(patient, phase) for patient in patients for phase in ("ed", "es")]


@pytest.mark.parametrize(
    ("names", "patients"),
    [
        ("P7_ED p7_ES P8_ED", "P8 p7"),
        ("p_7_ED p-7_ES p7_frame3", "p7"),
        ("4CH_p7 3VT_p7 4CH_p8", "p7 p8"),
        ("frame01_p7 frame12_p7 t01_p8 t09_p8", "p7 p8"),
        ("p7frame1 p7frame12", "p7"),
        ("trial_cine_p7_ED trial_cine_p7_ES trial_cine_p8_ED", "trial_p7 trial_p8"),
        ("p7_rest p7_stress p7_a p8_baseline_ED p8_followup_ED", "p7 p8"),
        ("sub-01_ses-01 sub-01_ses-02 007 007_visit2", "007 sub-01"),
        ("p7/frame01 p7/frame12 p8/frame01 p8/frame09", "images_p7 images_p8"),
        ("p7/IM1 p7/IM2 p8/IM3 p8/IM4", "images_p7 images_p8"),
        ("smithED smithES jared jares", "jared jares smith"),
    ],
)
def test_one_person_is_one_patient(tmp_path, names, patients):
    index = index_of(tmp_path, *names.split())
    assert sorted({case.patient for case in index.cases}) == patients.split()
    assert len(index.cases) == len(names.split())
    assert all(case.split == split_of(case.patient) for case in index.cases)


@pytest.mark.parametrize(
    "patients",
    [
        "Patient001 Patient002",
        "ES-001 ES-002 FR-001 LA-001",
        "LA_001 LA_002 NY_001",
        "cine_p7 cine_p8",
        "T001 T002 FR12",
        "SC-HF-I-04 SC-HF-NI-04 SC-N-04",
        "01-001 01-002 02-001 02-002",
        "SUBJ-01-001 SUBJ-01-002 SUBJ-01-003",
        "2024_smith 2024_jones 2024_brown",
        "20240101_smith 20240101_jones 20240102_brown P12AB34 P12CD56",
        "siteA_p7 siteB_p7 007 7 1_11 11_1",
        "a3f7ed 6e1b0c52-9f3a-11ed-a8fc fred ed209 MR001 us_17",
    ],
)
@pytest.mark.parametrize("endings", [("",), ("_ED", "_ES"), ("_4CH_1", "_4CH_2")])
def test_an_identifier_that_tells_people_apart_is_kept_whole(tmp_path, patients, endings):
    index = index_of(tmp_path, *(p + ending for p in patients.split() for ending in endings))
    assert {case.patient for case in index.cases} == set(patients.split())


@pytest.mark.parametrize(
    "names",
    [
        "heart_4CH_1 heart_4CH_2 heart_4CH_3",
        "2024_cine_smith_ED 2024_cine_jones_ED",
        "p7_1 p7_2",
        "007_a 007_b",
        "p07_ED p7_ES",
    ],
)
def test_names_that_read_two_ways_wait_for_the_table(tmp_path, names):
    with pytest.raises(FedheartError, match=r"do not say if .* are one person.*cases\.csv"):
        index_of(tmp_path, *names.split())
    unlabelled = index_cases(tmp_path, labels=False).cases
    assert len({case.patient for case in unlabelled}) == len(names.split())
    rows = "".join(f"{name},Ann\n" for name in names.split())
    (tmp_path / "cases.csv").write_text(f"case,patient\n{rows}")
    assert {case.patient for case in index_cases(tmp_path, LABELS).cases} == {"Ann"}


@pytest.mark.parametrize("name", ["p7_{}_ED", "{}_p7_ED"])
def test_the_visits_of_one_patient_stay_apart(tmp_path, name):
    cases = index_of(tmp_path, name.format("rest"), name.format("stress")).cases
    assert [(c.patient, c.columns["visit"]) for c in cases] == [("p7", "rest"), ("p7", "stress")]


def test_the_table_s_patients_stand_in_any_letter_case(tmp_path):
    (tmp_path / "cases.csv").write_text("patient,sex\np7_a,f\np7_b,m\np9,m\n")
    cases = index_of(tmp_path, "p7_a", "p7_b", "cine_p9").cases
    assert [(case.patient, case.columns["sex"]) for case in cases] == [
        ("cine_p9", "male"),
        ("p7_a", "female"),
        ("p7_b", "male"),
    ]
    (tmp_path / "cases.csv").write_text("case,patient,split\np7_a,Ab1,test\np7_b,aB1,\n")
    assert {(c.patient, c.split) for c in index_cases(tmp_path, LABELS).cases} == {("aB1", "test")}


@pytest.mark.parametrize(
    ("listed", "patient", "holds"),
    [
        ("P7", "p7", True),
        ("ΟΔΟΣ-7", "οδος-7", True),
        ("иванов 7", "Иванов_7", True),
        ("ED_p7", "p7", True),
        ("007ED", "007", True),
        ("p7_rest", "p7", True),
        ("p7", "cine_p7", True),
        ("p7", "p7_baseline", True),
        ("p7", "p70", False),
        ("LA-001", "SA-001", False),
        ("siteA_p7", "siteB_p7", False),
        ("SUBJ-01-001", "SUBJ-01-002", False),
    ],
)
def test_an_opt_out_holds_under_any_name_of_the_person(tmp_path, listed, patient, holds):
    (tmp_path / "opt-out.txt").write_text(listed, encoding="utf-8")
    assert (patient in read_opt_outs(tmp_path)) == holds


def test_a_test_patient_with_a_training_patient_s_scan_is_left_out(tmp_path):
    folder = pairs(tmp_path / "data", "a", "b_ED", "b_ES", "c")
    save(folder / "images" / "b_ES.nii.gz", noise(seed=0)[::-1].astype("float32"))
    save(folder / "labels" / "b_ES.nii.gz", heart()[::-1])
    (folder / "cases.csv").write_text("patient,split\na,train\nb,test\nc,test\n")
    for _ in ("read", "cached"):
        cohort = cohort_of(tiny_study(), folder, tmp_path / "cache", LABELS)
        assert [case.name for case in cohort.cases] == ["a", "c"]
        assert ["duplicate of a (train)" in why for _, why in cohort.left_out] == [True, True]
