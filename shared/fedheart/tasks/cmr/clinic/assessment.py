"""Everything that a report says of one exam."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedheart.tasks.clinic import Calibration, Columns, KeyFrames, Segmentation
from fedheart.tasks.cmr.clinic import criteria
from fedheart.tasks.cmr.clinic.anatomy import VENTRICLES, frames_of, slices_from_base, value_of
from fedheart.tasks.cmr.clinic.intervals import Belief, beliefs_of, spreads
from fedheart.tasks.cmr.clinic.measures import (
    QUANTITIES,
    Values,
    Volumes,
    body_surface_m2,
    function_of,
    sampled_volumes,
    volumes_of,
)
from fedheart.tasks.findings import Findings, Landmark, Measure

DIAGNOSIS_TITLES = {"NOR": "normal", "MINF": "previous infarction", "RV": "abnormal RV"}
"""For those of ACDC's groups that go by no usual abbreviation."""
PLAUSIBLE_EDV_ML = (20, 800)
MIN_SLICES = 4
MAX_STROKE_MISMATCH = 0.35
"""Of the larger stroke volume. Without a leak or shunt, the two ventricles eject the same."""


def assess(
    exam: Sequence[Segmentation],
    columns: Columns,
    calibration: Calibration,
    key_frames: KeyFrames | None = None,
) -> Findings:
    volumes = volumes_of(exam, key_frames)
    surface_m2 = body_surface_m2(columns)
    values = function_of(volumes, surface_m2)
    beliefs = beliefs_of(values, spreads(sampled_volumes(exam, volumes)), calibration)
    measures = [_measure(key, value, beliefs.get(key)) for key, value in values.items()]
    curves = volumes.curves if volumes.scaled else {}
    for v, phases in volumes.phases.items():
        if v in curves and not phases and (ml := float(curves[v].max())):
            key = f"{v}_volume_ml"
            measures.append(Measure(key=key, group=v.upper(), name="Volume", unit="ml", value=ml))
    measures.append(Measure(key="bsa_m2", group="", name="BSA", unit="m²", value=surface_m2))
    return Findings(
        measures=tuple(measures),
        verdicts=(criteria.grade(values, columns, beliefs),),
        flags=(
            *_near_cut_offs(beliefs, columns),
            *_gaps_in_time(volumes, exam[0].unlearnt),
            *_implausible(values),
            *_gaps_in_space(exam, volumes),
        ),
        key_frames={v: dict(phases) for v, phases in volumes.phases.items() if phases},
        curves_ml={v: tuple(curves[v].tolist()) for v in VENTRICLES if v in curves},
        landmarks=tuple(_landmarks(exam, volumes)),
        titles=DIAGNOSIS_TITLES,
    )


def training_frames(findings: Findings) -> dict[int, str | None]:
    """One ED and one ES frame, as training data has: the RV's, on which the grade rests."""
    phases = findings.key_frames.get("rv") or findings.key_frames.get("lv")
    if phases:
        return {frame: phase for phase, frame in phases.items()}
    return {findings.landmarks[0].frame: None} if findings.landmarks else {}


def _measure(key: str, value: float | None, belief: Belief | None) -> Measure:
    quantity = QUANTITIES[key]
    interval = belief.interval() if belief else None
    if interval and quantity.unit == "%":
        interval = interval[0], min(interval[1], 100.0)
    return Measure(
        key=key,
        group=quantity.ventricle.upper(),
        name=quantity.name,
        unit=quantity.unit,
        value=value,
        interval=interval,
        headline=quantity.name in ("EDV", "EF"),
    )


def _near_cut_offs(beliefs: Mapping[str, Belief], columns: Columns) -> Iterator[str]:
    for key in criteria.CUT_OFFS:
        if key in beliefs:
            low, high = beliefs[key].interval()
            quantity, cut_offs = QUANTITIES[key], criteria.cut_offs_that_apply(key, columns)
            near = [f"{x} {quantity.unit}".replace(" %", "%") for x in cut_offs if low <= x <= high]
            if near:
                yield (
                    f"RV {quantity.name} is near a Task Force cut-off: its interval includes "
                    f"{' and '.join(near)}. Check the basal slice."
                )


def _gaps_in_time(volumes: Volumes, unlearnt: frozenset[str]) -> Iterator[str]:
    if not volumes.scaled:
        yield "The voxel size is unknown, so there are no volumes."
    labelled = np.count_nonzero(sum(volumes.curves.values()))
    if labelled == 1:
        yield "Only one frame is labelled: ejection fraction needs both ED and ES."
    for v in volumes.phases:
        held = np.count_nonzero(volumes.curves[v])
        edv, esv = volumes.at(v, "ed"), volumes.at(v, "es")
        if not held and v in unlearnt:
            yield f"This model was not trained to find the {v.upper()}."
        elif not held:
            yield f"No {v.upper()} was found."
        elif held < labelled:
            yield f"The {v.upper()} is absent from {labelled - held} of {labelled} labelled frames."
        if edv and esv and esv >= edv:
            yield f"The {v.upper()} is no smaller at ES than at ED. Check the phases."


def _implausible(values: Values) -> Iterator[str]:
    low, high = PLAUSIBLE_EDV_ML
    for v in VENTRICLES:
        if (edv := values[f"{v}_edv_ml"]) and not low <= edv <= high:
            yield f"{v.upper()} EDV is outside {low} to {high} ml. Check labels and voxel size."
    left, right = values["lv_sv_ml"], values["rv_sv_ml"]
    if left and right and abs(left - right) > MAX_STROKE_MISMATCH * max(left, right):
        yield (
            f"Stroke volumes differ (LV {left:.0f} ml, RV {right:.0f} ml): a contour error, "
            "regurgitation or a shunt."
        )


def _gaps_in_space(exam: Sequence[Segmentation], volumes: Volumes) -> Iterator[str]:
    frames = frames_of(exam)
    for v, phases in volumes.phases.items():
        for phase, frame in phases.items():
            scan, t = frames[frame]
            held = (scan.labels[..., t] == value_of(v, scan.structures)).any(axis=(0, 1))
            first, last = np.flatnonzero(held)[[0, -1]]
            if phase == "ed" and held.sum() < MIN_SLICES:
                yield (
                    f"The {v.upper()} is on only {held.sum()} of {held.size} slices at ED. The "
                    "measures need a stack that covers it from base to apex."
                )
            if not held[first:last].all():
                skipped = first + np.argmin(held[first:last]) + 1
                yield f"The {v.upper()} skips slice {skipped} at {phase.upper()}."


def _landmarks(exam: Sequence[Segmentation], volumes: Volumes) -> Iterator[Landmark]:
    """The basal, middle and apical slices at ED and at ES, or in the fullest frame."""
    frames = frames_of(exam)
    phases = volumes.phases.get("rv") or volumes.phases.get("lv")
    shown = {f"{phase.upper()} ": phases[phase] for phase in sorted(phases)} if phases else {}
    for prefix, frame in (shown or {"": int(np.argmax(sum(volumes.curves.values())))}).items():
        scan, t = frames[frame]
        cavities = [value_of(v, scan.structures) for v in volumes.phases]
        held = slices_from_base(scan.labels[..., t], cavities)
        if held.size:
            for place, z in (("base", held[0]), ("mid", held[held.size // 2]), ("apex", held[-1])):
                yield Landmark(name=prefix + place, frame=frame, slice=int(z))
