import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from fedheart.core.metric_sums import pool, sums_of
from fedheart.study.clinic import Comparison, Segmentation
from fedheart.tasks.cmr.clinic import CLINIC
from tests.hearts import ERRORS, LV, MYO, RV, STRUCTURES, beating, counted

ALL = frozenset(STRUCTURES)
BODY = {"height_cm": "180", "weight_kg": "80", "sex": "male", "rv_wall_motion": "akinesia"}


def figures(predicted, reference, frames=(0, 1), columns=BODY, calibration=None, annotated=ALL):
    comparisons = [
        Comparison(replace(predicted, phase=phase), reference[..., t], annotated, t)
        for phase, t in zip(("ed", "es"), frames, strict=True)
    ]
    return CLINIC.metrics(comparisons, columns, calibration or {})


def patient(expert, model, **columns):
    """From the RV's voxels at ED and ES, by each."""
    row = figures(counted(rv=model), counted(rv=expert).labels, columns=BODY | columns)
    return BODY | columns, row


def row_of(tables, title, *start):
    (table,) = (table for table in tables if table.title.startswith(title))
    row = next(row for row in table.rows if row[: len(start)] == start)
    return dict(zip(table.header, row, strict=True))


def numbers(cell):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", cell)]


@pytest.mark.parametrize("direction", [1, -1])
def test_errors_are_placed_and_the_base_is_corrected(direction):
    reference = beating([0, 1])
    predicted = reference.copy()
    lost = predicted[:, :, 1] == RV
    predicted[:, :, 1][lost] = 0
    predicted[:3, :2, 0, 0] = predicted[:2, :2, 2, 1] = predicted[:1, :2, 4, 0] = LV
    cine = Segmentation(predicted[:, :, ::direction], STRUCTURES, (2, 2, 10))
    row = figures(cine, reference[:, :, ::direction], calibration=ERRORS)
    assert row["cmr/slices/rv/basal"] == 100
    places = [row[f"cmr/slices/lv/{place}"] for place in ("basal", "mid", "apical", "outside")]
    assert places == pytest.approx([0, 100 / 3, 100 / 6, 50])
    assert row["cmr/rv_edv_ml/auto/error"] == pytest.approx(-0.04 * lost[..., 0].sum())
    assert row["cmr/rv_edv_ml/basal/error"] == 0
    assert row["cmr/overlap/rv/ed/auto/dice"] < row["cmr/overlap/rv/ed/basal/dice"] == 1
    assert (row["cmr/rv_edv_ml/covered"], row["cmr/lv_edv_ml/covered"]) == (0, 1)
    assert set(row) <= CLINIC.metric_names(STRUCTURES)


def test_a_structure_that_the_site_does_not_annotate_is_not_judged():
    labels = beating([0, 1])
    cine, reference = Segmentation(labels, STRUCTURES, (2, 2, 10)), labels * (labels != MYO)
    row = figures(cine, reference, annotated=ALL - {"myo"})
    assert set(row) <= CLINIC.metric_names(["lv", "rv"])
    assert row["cmr/lv_ef_pct/auto/error"] == 0


def test_a_missed_ventricle_is_an_error_and_not_covered():
    row = figures(counted(rv=[0, 0]), counted(rv=[200, 100]).labels, calibration=ERRORS)
    assert (row["cmr/rv_ef_pct/auto/abs_error"], row["cmr/rv_ef_pct/covered"]) == (50, 0)


def test_a_cine_that_is_labelled_throughout_is_measured_at_its_extremes():
    cine, reference = counted(rv=[150, 200, 90]), counted(rv=[160, 200, 100]).labels
    row = CLINIC.metrics([Comparison(cine, reference[..., t], ALL, t) for t in range(3)], {}, {})
    assert row["cmr/rv_ef_pct/auto/error"] == pytest.approx(5)


def test_phase_errors_go_the_short_way_round_the_cycle():
    cine = counted(lv=[140, 120, 80, 60, 70, 90, 110, 120, 130, 150])
    reference = counted(lv=[160, 0, 80, 0, 0, 0, 0, 0, 0, 0]).labels
    row = figures(cine, reference, frames=(0, 2))
    assert row["cmr/phase/lv/ed/auto"] == pytest.approx(-10)
    assert row["cmr/phase/lv/es/auto"] == pytest.approx(10)
    assert row["cmr/phase/lv/ed/basal"] == 0


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    expert = rng.integers(150, 240, 40)
    model = expert + rng.integers(-25, 15, 40)
    diagnoses = np.where(expert + rng.normal(0, 15, 40) > 205, "ARVC", "control")
    patients = [
        patient([a, 50], [b, 50], diagnosis=str(diagnosis), sex="male")
        for a, b, diagnosis in zip(expert, model, diagnoses, strict=True)
    ]
    rows = [row for _, row in patients]
    tables = CLINIC.tables(pool([sums_of(rows[:7]), sums_of(rows[7:])]))
    return expert, model, diagnoses == "ARVC", tables + CLINIC.local_tables(patients)


def test_pooled_agreement_is_that_of_all_patients_in_one_place(cohort):
    expert, model, _, tables = cohort
    row, errors = row_of(tables, "Measures against", "RV EDV (ml)"), model - expert
    r, bias = stats.pearsonr(expert, model), stats.ttest_1samp(errors, 0).confidence_interval()
    limits = errors.mean() + np.array([-1.96, 1.96]) * errors.std(ddof=1)
    assert numbers(row["Pearson r"]) == pytest.approx([r[0], *r.confidence_interval()], abs=6e-4)
    assert numbers(row["Bias"]) == pytest.approx([errors.mean(), *bias], abs=0.051)
    assert numbers(row["Limits"]) == pytest.approx(limits, abs=0.051)
    assert numbers(row["Mean absolute error"])[0] == pytest.approx(abs(errors).mean(), abs=0.051)


def test_the_grade_is_compared_with_the_expert_and_the_diagnosis(cohort):
    expert, model, arvc, tables = cohort
    theirs, ours = (np.digitize(ml, [200, 220]) for ml in (expert, model))
    agreed, chance = (theirs == ours).mean(), (theirs[:, None] == ours).mean()
    kappa, low, high = numbers(row_of(tables, "2010 Task Force grade against the e")["Cohen's κ"])
    assert low < kappa < high < 1
    assert kappa == pytest.approx((agreed - chance) / (1 - chance), abs=0.005)

    row = row_of(tables, "2010 Task Force grade against the d", "Minor or major", "Automatic")
    assert numbers(row["Sensitivity (%)"])[0] == round(100 * (ours[arvc] > 0).mean())
    assert numbers(row["Specificity (%)"])[0] == round(100 * (ours[~arvc] == 0).mean())
    wins = [((a > 0) == arvc) & ((b > 0) != arvc) for a, b in ((theirs, ours), (ours, theirs))]
    counts = np.sum(wins, axis=1)
    mcnemar = min(1, 2 * stats.binom.cdf(counts.min(), counts.sum(), 0.5))
    assert float(row["McNemar p"]) == pytest.approx(mcnemar, abs=5e-4)


@pytest.mark.parametrize("motion", ["", "abnormal"])
def test_no_grade_is_compared_without_wall_motion(motion):
    figures = patient([150, 50], [150, 50], rv_wall_motion=motion)[1]
    assert not any("tfc" in name for name in figures)


def test_local_tests_are_scipys():
    sizes = {"a": [150, 160, 175], "b": [170, 190, 180, 165]}
    sexes = iter(["male"] * 4 + ["female"] * 3)
    patients = [
        patient([ml + ml // 5 - 29, 50], [ml, 50], diagnosis=name, sex=next(sexes))
        for name, group in sizes.items()
        for ml in group
    ]
    tables = CLINIC.local_tables(patients)
    row = row_of(tables, "Automatic measures", "RV EDV (ml)")
    assert float(row["p"]) == pytest.approx(stats.ttest_ind(*sizes.values()).pvalue, abs=5e-4)
    sex = row_of(tables, "Automatic measures", "Female")
    assert float(sex["p"]) == pytest.approx(stats.chi2_contingency([[0, 3], [3, 1]])[1], abs=5e-4)
    helped = row_of(tables, "Does basal", "Error of RV EDV (ml)")
    assert float(helped["p"]) == pytest.approx(2**-7, abs=5e-4)  # All seven improve.


def test_intervals_from_ten_patients_cover_nine_in_ten():
    rng, covered = np.random.default_rng(0), []
    for _ in range(150):
        errors = 0.08 * rng.standard_t(5, 210) + 0.02
        calibration = CLINIC.calibrate(sums_of({"cmr/rv_edv_ml/residual": e} for e in errors[:10]))
        measures = CLINIC.assess([counted(rv=[200, 100])], {}, calibration).measures
        (low, high), experts = (
            next(m.interval for m in measures if m.interval),
            200 * np.exp(errors),
        )
        covered.append(((low <= experts) & (experts <= high))[10:].mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.025)


def test_a_case_whose_samples_disagree_gets_a_wider_interval():
    def width(step):
        samples = np.zeros((3, 3, 1, 2), int)
        samples[:, 0, 0] = np.array([200, 100]) + step * np.array([[-1], [0], [1]])
        cine = replace(counted(rv=[200, 100]), sample_voxels=samples)
        findings = CLINIC.assess([cine], {}, ERRORS | {"rv_edv_ml/spread": 0.01})
        low, high = next(m.interval for m in findings.measures if m.key == "rv_edv_ml")
        return np.log(high / low) / (2 * 0.1 * stats.t(10).ppf(0.95))

    assert [width(0), width(2), width(50)] == pytest.approx([0.866, 1, 2], abs=0.002)


def test_two_patients_calibrate_nothing():
    assert CLINIC.calibrate(sums_of([{"cmr/rv_edv_ml/residual": 0.1}] * 2)) == {}
