"""Whether the labels are those of a heart in its short axis."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from fedheart.study.quality import Concern, Evidence
from fedheart.tasks.cmr.clinic.anatomy import VENTRICLE_OF, VENTRICLES
from fedheart.tasks.cmr.clinic.checks.frames import Frame, fullest, measured
from fedheart.tasks.cmr.clinic.measures import volumes_of

NAMES = {"lv": "LV", "myo": "myocardium", "rv": "RV"}
FAILED_DICE, DOUBTFUL_DICE, DOUBTFUL_MEAN_DICE = 0.7, 0.84, 0.9
"""The samples' pairwise Dice, as a mean over ED and ES: of one structure, and of them all."""
WALLED, UNWALLED = 0.85, 0.6
"""The share of the LV cavity's outline that touches myocardium."""
OVAL, ELONGATED = 1.4, 1.7
"""The LV's longest axis over its shortest, within a slice."""
MAX_TILT_DEG = 35
MAX_DIP = 0.25
"""Of the LV's widest section."""


def ventricles_are_found(evidence: Evidence) -> Iterator[Concern]:
    curves, drawn = volumes_of(evidence.exam).curves, evidence.exam[0]
    labelled = np.count_nonzero(sum(curves.values()))
    if not labelled:
        if not evidence.scans:  # Of a model's answer, the checks for any task say so.
            yield Concern("fail", "Nothing is labelled.")
        return
    for v in (v for v in VENTRICLES if v in curves and v not in drawn.unlearnt):
        held = np.count_nonzero(curves[v])
        if not held and evidence.scans:  # A person may well contour one ventricle alone.
            yield Concern("fail", f"No {v.upper()} was found.")
        elif 0 < held < labelled:
            absent = f"{labelled - held} of {labelled}"
            yield Concern("check", f"The {v.upper()} is absent from {absent} labelled frames.")


def samples_agree(evidence: Evidence) -> Iterator[Concern]:
    agreed = {}
    for name in (name for name in NAMES if name in evidence.exam[0].structures):
        frames = measured(evidence, VENTRICLE_OF[name]).values()
        found = [frame.scan.agreement([name], [frame.t]) for frame in frames]
        if known := [dice for dice in found if dice is not None]:
            agreed[name] = fmean(known)
    if failed := [v for v in VENTRICLES if agreed.get(v, 1) < FAILED_DICE]:
        yield Concern(
            "fail",
            f"The segmentation of the {_listed(failed)} has probably failed: the model's samples "
            "disagree widely.",
        )
    elif agreed and (
        min(agreed.values()) < DOUBTFUL_DICE or fmean(agreed.values()) < DOUBTFUL_MEAN_DICE
    ):
        doubtful = _listed([name for name, dice in agreed.items() if dice < DOUBTFUL_MEAN_DICE])
        yield Concern(
            "check", f"The model's samples disagree on the {doubtful}. Check the contours."
        )


def ventricles_are_not_swapped(evidence: Evidence) -> Iterator[Concern]:
    if _seem_swapped(fullest(evidence)):
        yield Concern(
            "fail",
            "The ventricles seem swapped: the RV has the LV's round, walled shape. Check which "
            "label is which.",
        )


def lv_is_a_walled_circle(evidence: Evidence) -> Iterator[Concern]:
    frame = fullest(evidence)
    if not frame.areas("lv").any() or _seem_swapped(frame):
        return
    wall, oval = frame.mask("myo"), _elongation(frame, "lv")
    walled = _share_of_outline(frame.mask("lv"), wall) if wall.any() else None
    if walled is not None and walled < WALLED:
        yield Concern(
            "fail" if walled < UNWALLED else "check",
            "The myocardium does not enclose the LV. Check the contours and the view.",
        )
    elif oval > OVAL or _tilt_deg(frame) > MAX_TILT_DEG:
        yield Concern(
            "fail" if oval > ELONGATED else "check",
            "The LV is not a stack of circles, as it is in the short axis. Check the view and the "
            "pixel spacing.",
        )


def slices_follow_on(evidence: Evidence) -> Iterator[Concern]:
    skipped = False
    for v in VENTRICLES:
        for when, frame in measured(evidence, v).items():
            # In systole a thick wall closes the cavity in places, so the wall counts as LV.
            names = ("lv", "myo") if v == "lv" and "ES" in when else (v,)
            held = np.flatnonzero(frame.areas(*names))
            for z in held[:-1][np.diff(held) > 1][:1].tolist():
                skipped = True
                yield Concern("check", f"The {v.upper()} skips slice {z + 2}{when}.")
    areas = fullest(evidence).areas("lv", "myo")
    hull = np.minimum(np.maximum.accumulate(areas), np.maximum.accumulate(areas[::-1])[::-1])
    if not skipped and (hull - areas).max() > MAX_DIP * areas.max():
        yield Concern(
            "check",
            f"The LV narrows at slice {(hull - areas).argmax() + 1} and widens again. Check its "
            "contour there, and the order of the slices.",
        )


def _seem_swapped(frame: Frame) -> bool:
    if not (frame.areas("lv").any() and frame.areas("rv").any()):
        return False
    if (wall := frame.mask("myo")).any():
        lv, rv = (_share_of_outline(frame.mask(v), wall) for v in ("lv", "rv"))
        return rv > max(lv, UNWALLED)
    return _elongation(frame, "lv") > max(OVAL, _elongation(frame, "rv"))


def _listed(names: list[str]) -> str:
    return " and the ".join(NAMES[name] for name in names)


def _share_of_outline(inside: np.ndarray, wall: np.ndarray) -> float:
    outline = touching = 0
    for axis in (0, 1):
        for step in (1, -1):
            beside = np.roll(inside, step, axis) & ~inside
            outline += int(beside.sum())
            touching += int((beside & wall).sum())
    return touching / max(outline, 1)


def _sections_mm(frame: Frame, name: str) -> dict[int, np.ndarray]:
    """The pixels of a structure, in each slice that holds at least half of its widest section."""
    mask, areas = frame.mask(name), frame.areas(name)
    pixel_mm = np.array([step or 1 for step in frame.scan.spacing_mm[:2]])
    wide = np.flatnonzero(areas >= areas.max() / 2)
    return {int(z): np.argwhere(mask[:, :, z]) * pixel_mm for z in wide}


def _elongation(frame: Frame, name: str) -> float:
    ratios = []
    for points in _sections_mm(frame, name).values():
        least, most = np.linalg.eigvalsh(np.cov(points.T, bias=True)) + 0.1  # A pixel's own spread.
        ratios.append(np.sqrt(most / least))
    return float(np.median(ratios))


def _tilt_deg(frame: Frame) -> float:
    """Between the line of the LV's centres and the slices' normal."""
    sections, step_mm = _sections_mm(frame, "lv"), frame.scan.spacing_mm[2]
    if len(sections) < 4 or None in frame.scan.spacing_mm or not step_mm:
        return 0
    centres = [points.mean(axis=0) for points in sections.values()]
    slope = np.polyfit(np.array(list(sections)) * step_mm, centres, 1)[0]
    return float(np.degrees(np.arctan(np.linalg.norm(slope))))
