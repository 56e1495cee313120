"""Whether the measures can be a patient's."""

from collections.abc import Iterator

from fedheart.study.quality import Concern, Evidence
from fedheart.tasks.cmr.clinic.anatomy import VENTRICLES
from fedheart.tasks.cmr.clinic.measures import Values, volumes_of

MIN_EF_PCT = 5
EDV_ML, EDVI_ML_M2 = (20, 800), (15, 400)
"""The index decides where there is one, so that an infant's heart can pass."""
WALL_ES_TO_ED = (0.7, 1.5)
"""Muscle keeps its volume. Contours give it up to a third more at ES."""
STROKE_MISMATCH, STROKE_MISMATCH_OF_EDV = 0.6, 0.3
"""Of the larger stroke volume and of the larger EDV. A weak heart's small strokes prove little."""


def ventricles_eject(evidence: Evidence) -> Iterator[Concern]:
    volumes, values = volumes_of(evidence.exam, evidence.findings.key_frames), _values(evidence)
    paired = [v for v in VENTRICLES if volumes.at(v, "ed") and volumes.at(v, "es")]
    still = [v for v in paired if (values[f"{v}_ef_pct"] or 0) < MIN_EF_PCT]
    if still:
        who = "Neither ventricle is" if len(still) > 1 else f"The {still[0].upper()} is not"
        yield Concern(
            "fail" if still == paired else "check",
            f"{who} clearly smaller at ES than at ED. Check the phases.",
        )
        return
    left, right = values["lv_sv_ml"], values["rv_sv_ml"]
    if left and right:
        edv = max(values[f"{v}_edv_ml"] or 0 for v in VENTRICLES)
        if abs(left - right) > max(
            STROKE_MISMATCH * max(left, right), STROKE_MISMATCH_OF_EDV * edv
        ):
            yield Concern(
                "check",
                "One ventricle ejects far more than the other: a contour error, "
                "regurgitation or a shunt.",
            )
    ed, es = volumes.at("myo", "ed"), volumes.at("myo", "es")
    if ed and es and not WALL_ES_TO_ED[0] <= es / ed <= WALL_ES_TO_ED[1]:
        yield Concern(
            "check",
            "The myocardium's volume differs between ED and ES. Check its contours, and that both "
            "frames are of one cine.",
        )


def sizes_are_human(evidence: Evidence) -> Iterator[Concern]:
    values = _values(evidence)
    for v in VENTRICLES:
        index = values[f"{v}_edvi_ml_m2"]
        size = index or values[f"{v}_edv_ml"] or values.get(f"{v}_volume_ml")
        low, high = EDVI_ML_M2 if index else EDV_ML
        if size and not low <= size <= high:
            yield Concern(
                "check",
                f"The {v.upper()} is implausibly {'small' if size < low else 'large'}. Check its "
                "contours, the voxel size, and the height and weight.",
            )


def weight_is_in_kilograms(evidence: Evidence) -> Iterator[Concern]:
    from fedheart.data.cases.body import may_be_pounds  # Every command loads this module.

    height, weight = (evidence.columns.get(name) for name in ("height_cm", "weight_kg"))
    if height and weight and may_be_pounds(float(height), float(weight)):
        yield Concern(
            "check",
            "The weight is very high for the height. If it is in pounds, the indexed volumes are "
            "a third too low.",
        )


def _values(evidence: Evidence) -> Values:
    return {measure.key: measure.value for measure in evidence.findings.measures}
