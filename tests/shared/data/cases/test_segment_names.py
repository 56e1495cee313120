"""What segments are called, and how they overlap, in training, `measure` and `score`."""

import json

import numpy as np
import pytest

from fedheart.core.errors import FedheartError
from fedheart.data.cases import index_cases, load_case
from fedheart.data.scans import LabelMap, Scan
from fedheart.data.scans.anatomy import identity
from fedheart.metrics.files import score_files
from fedheart.tasks.cmr.clinic.label_files import read_exam
from tests.scan_files import LABELS, STRUCTURES, heart, noise, pairs, save
from tests.slicer_files import slicer

NAMES = {
    "myo": "LV wall; MLV; LV_Myo; Myocardium of the left ventricle; heart_myocardium; LVM; "
    "Left ventricular wall; saepicardialContour; LV-Epi; Myocardium (MYO); myo_mask",
    "lv": "LVC; LVBP; LV endo; Left Ventricle (LV); heart_ventricle_left; saendocardialContour; "
    "left ventricle blood cavity; LV bloodpool; Left ventricular cavity",
    "rv": "RV endocardium; sarvendocardialContour; Right ventricle of heart; RV_Cavity; RV ROI",
}


def test_the_fields_names_are_known_and_their_neighbours_are_not_taken_for_them():
    for structure, names in NAMES.items():
        assert {identity(name) for name in names.split(";")} == {structure}
    others = ["RV wall", "RV myocardium", "sarvepicardialContour", "LVOT", "LV (RV)", "LV scar"]
    assert not set(map(identity, others)) & set(STRUCTURES)


def case_of(folder, names, values=None, structures=STRUCTURES, layers=None):
    save(folder / "p.nii.gz", noise())
    segments = [(name, 0, value) for value, name in enumerate(names, 1)]
    slicer(folder / "p.seg.nrrd", heart()[None] if layers is None else layers, segments)
    return load_case(index_cases(folder, values).cases[0], structures)


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (["RV", "LV wall", "LV"], None),
        (["RV", "LV wall", "LV"], {"lv": 1, "myo": 2, "rv": 3}),
        (["RV", "Herzmuskel", "LV"], LABELS),
        (["RV", "Segment_2", "LV"], {"myo": 2}),
    ],
)
def test_the_wall_is_found_by_its_name_or_its_given_value(tmp_path, names, values):
    np.testing.assert_array_equal(case_of(tmp_path, names, values).labels, heart())


@pytest.mark.parametrize(
    ("names", "values", "message"),
    [
        (["RV", "Herzmuskel", "LV"], None, "no myo.*'Herzmuskel'.*rv=1,myo=2,lv=3"),
        (["LV", "Segment_2", "RV"], LABELS, "no myo.*'Segment_2'.*lv=1,myo=2,rv=3"),
        (["RV", "Muskel", "LV", "Myocardium"], None, "no myo.*'Muskel'"),
        (["RV", "Left ventricle", "LV cavity"], None, "no myo.*both .* mean lv"),
        (["RV", "LV epi", "LA"], None, "outer contour, and no LV cavity"),
    ],
)
def test_a_segment_that_may_be_the_missing_wall_is_never_dropped(tmp_path, names, values, message):
    with pytest.raises(FedheartError, match=message):
        case_of(tmp_path, names, values)
    with pytest.raises(FedheartError, match=message):
        read_exam([tmp_path / "p.seg.nrrd"], values or {})
    sound = slicer(tmp_path / "r.nrrd", heart()[None], [(n, 0, v) for n, v in LABELS.items()])
    with pytest.raises(FedheartError, match=message):
        score_files(sound, tmp_path / "p.seg.nrrd", values or {})


@pytest.mark.parametrize(("name", "values"), [("Scar", LABELS), ("Markierung", {"other": 2})])
def test_a_segment_that_is_something_else_is_left_out_with_a_note(tmp_path, name, values):
    loaded = case_of(tmp_path, ["RV", name, "LV"], values)
    np.testing.assert_array_equal(loaded.labels, np.where(heart() == 2, 0, heart()))
    assert loaded.annotated == {"rv", "lv"} and "is left out" in loaded.scan.notes[0]


def test_the_names_of_a_dataset_json_are_held_to_the_same_rule(tmp_path):
    description = pairs(tmp_path, "a") / "dataset.json"
    description.write_text(json.dumps({"labels": {"background": 0, "RV": 1, "MLV": 2, "LVC": 3}}))
    loaded = load_case(index_cases(tmp_path).cases[0], STRUCTURES)
    np.testing.assert_array_equal(loaded.labels, heart())
    description.write_text(json.dumps({"labels": {"RV": 1, "miocardio": 2, "LVC": 3}}))
    (case,) = index_cases(tmp_path).cases
    with pytest.raises(FedheartError, match=r"no myo.*'miocardio'"):
        load_case(case, STRUCTURES)
    assert load_case(case, ["lv", "rv"]).annotated == {"lv", "rv"}


def test_a_filled_outer_contour_is_the_wall_everywhere(tmp_path):
    scar = (heart() == 2) & (np.indices(heart().shape)[0] > 36)
    layers = np.stack([np.minimum(heart(), 2), heart() == 3, scar]).astype(np.uint8)
    segments = [("RV", 0, 1), ("Myocardium", 0, 2), ("LV", 1, 1), ("Scar", 2, 1)]
    reference = slicer(tmp_path / "data/p.seg.nrrd", layers, segments)
    scores = score_files(save(tmp_path / "a.nii", heart()), reference, LABELS)
    assert [(scores[name].dice, scores[name].hd_mm) for name in LABELS] == [(1, 0)] * 3
    wall = save(tmp_path / "wall.nii", (heart() == 2).astype(np.uint8))
    assert score_files(wall, reference, {"myo": 1})["myo"].dice == 1
    save(tmp_path / "data/p.nii", noise())
    (case,) = index_cases(tmp_path / "data").cases
    np.testing.assert_array_equal(load_case(case, ["myo"]).labels, heart() == 2)


def test_an_outer_contour_in_one_frame_yields_to_a_cavity_in_many():
    cavity = np.stack([heart() == 3] * 5, axis=-1).astype(np.uint8)
    outer = np.zeros_like(cavity)
    outer[..., 0] = 2 * (heart() >= 2)
    painted = LabelMap(Scan(cavity), (cavity, outer)).paint({1: 3, 2: 2})
    np.testing.assert_array_equal(painted[..., 0], np.where(heart() == 1, 0, heart()))
