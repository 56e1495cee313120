import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fedheart.tasks.cmr.clinic import CLINIC
from tests.hearts import ERRORS, counted

KNOWN = {"height_cm": "180", "weight_kg": "80", "sex": "male", "rv_wall_motion": "akinesia"}


def assessed(edvi, ef, calibration=None, **columns):
    """With a body surface of 2 m², in voxels of 0.2 ml."""
    voxels = round(10 * edvi)
    cine = counted(rv=[voxels, round(voxels * (1 - ef / 100))], spacing_mm=(5, 5, 8))
    columns = {name: text for name, text in (KNOWN | columns).items() if text}
    return CLINIC.assess([cine], columns, calibration or {})


def verdict(*measures, **columns):
    return assessed(*measures, **columns).verdicts[0]


@pytest.mark.parametrize(
    ("edvi", "ef", "male", "female"),
    [
        (80, 40, "major", "major"),
        (80, 40.125, "minor", "minor"),
        (80, 45, "minor", "minor"),
        (80, 45.125, "none", "none"),
        (89.9, 60, "none", "none"),
        (90, 60, "none", "minor"),
        (99.9, 60, "none", "minor"),
        (100, 60, "minor", "major"),
        (109.9, 60, "minor", "major"),
        (110, 60, "major", "major"),
        (110, 43, "major", "major"),
    ],
)
def test_the_published_cut_offs(edvi, ef, male, female):
    assert verdict(edvi, ef).value == male
    assert verdict(edvi, ef, sex="female").value == female
    assert verdict(edvi, ef, rv_wall_motion="normal").value == "none"


@given(st.integers(8, 25), st.integers(8, 25), st.integers(50, 100), st.integers(1, 100))
def test_an_ejection_fraction_on_a_cut_off_meets_it_at_any_spacing(x, y, z, size):
    spacing_mm = np.float32([x / 10, y / 10, z / 10]).tolist()
    for left, grade in ((12, "major"), (11, "minor")):
        cine = counted(rv=[20 * size, left * size], spacing_mm=spacing_mm)
        assert CLINIC.assess([cine], KNOWN, {}).verdicts[0].value == grade


def test_an_index_on_a_cut_off_survives_a_float32_header():
    spacing_mm = np.float32([3.3, 5, 8]).tolist()
    columns = KNOWN | {"height_cm": "162", "weight_kg": "72"}  # 1.8 m²
    findings = CLINIC.assess([counted(rv=[1500, 500], spacing_mm=spacing_mm)], columns, {})
    assert next(m.value for m in findings.measures if m.key == "rv_edvi_ml_m2") < 110
    assert findings.verdicts[0].value == "major"


@pytest.mark.parametrize(
    ("edvi", "ef", "unknown", "grade", "missing"),
    [
        (80, 60, "sex rv_wall_motion", "none", ""),
        (80, 30, "sex height_cm weight_kg", "major", ""),
        (115, 60, "sex", "major", ""),
        (95, 43, "sex", "minor", ""),
        (95, 60, "sex", "undetermined", "sex"),
        (105, 43, "sex", "undetermined", "sex"),
        (80, 30, "sex rv_wall_motion height_cm", "undetermined", "rv_wall_motion"),
        (80, 60, "weight_kg", "undetermined", "weight_kg"),
        (80, 43, "sex height_cm", "undetermined", "sex height_cm"),
    ],
)
def test_only_inputs_that_could_change_the_grade_are_missed(edvi, ef, unknown, grade, missing):
    found = verdict(edvi, ef, **dict.fromkeys(unknown.split()))
    assert (found.value, found.missing) == (grade, tuple(missing.split()))
    assert ("Missing" in found.reason) == bool(missing)


@pytest.mark.parametrize(
    ("motion", "grade"),
    {
        "akinesia": "major",
        "dyskinesia": "major",
        "dyssynchrony": "major",
        "aneurysm": "major",
        "hypokinesia": "none",
        "normal": "none",
        "abnormal": "undetermined",
        "": "undetermined",
    }.items(),
)
def test_only_the_wall_motion_that_the_criteria_name_earns_a_grade(motion, grade):
    found = verdict(120, 30, rv_wall_motion=motion)
    assert found.value == grade
    assert "2010" in found.name and "2010" in found.reason


def test_abnormal_wall_motion_is_asked_for_again_only_where_it_matters():
    found = verdict(120, 30, rv_wall_motion="abnormal")
    assert found.missing == ("rv_wall_motion",)
    assert "akinesia, dyskinesia or dyssynchrony" in found.reason and "hypokinesia" in found.reason
    assert verdict(80, 60, rv_wall_motion="abnormal").value == "none"


def test_a_sex_without_cut_offs_is_unknown():
    assert verdict(95, 60, sex="other").missing == ("sex",)


def test_the_reason_never_rounds_a_value_onto_a_cut_off():
    cine = counted(rv=[1999, 1199], spacing_mm=(2, 2, 10))
    assert "40.02% is at most 45% (minor)" in CLINIC.assess([cine], KNOWN, {}).verdicts[0].reason


def test_probabilities_are_those_of_simulated_experts():
    errors = stats.t(10).rvs((2, 200_000), random_state=0)
    edvi, ef = 97 * np.exp(0.1 * errors[0]), 50 + 5 * errors[1]
    major, either = (ef <= 40) | (edvi >= 100), (ef <= 45) | (edvi >= 90)
    expected = {"none": 1 - either.mean(), "minor": (either & ~major).mean(), "major": major.mean()}
    findings = assessed(97, 50, ERRORS, sex="female")
    assert findings.verdicts[0].probabilities == pytest.approx(expected, abs=0.005)
    assert any("includes 90 ml/m² and 100 ml/m²" in flag for flag in findings.flags)


def test_no_calibration_gives_no_interval_or_probability():
    findings = assessed(97, 50)
    assert findings.verdicts[0].probabilities is None
    assert not any(measure.interval for measure in findings.measures)
