"""Whether the grid is the scanner's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fedheart.data.axes import slice_axis
from fedheart.study.quality import Concern, Evidence
from fedheart.tasks.cmr.clinic.anatomy import upright
from fedheart.tasks.cmr.clinic.checks.coverage import FLAT_LV, MIN_SLICES
from fedheart.tasks.cmr.clinic.checks.frames import Frame, fullest

if TYPE_CHECKING:
    from fedheart.data.scans import Scan

SLENDERNESS = (0.4, 1.35)
SAME_SLICE = 0.06
"""Two slices' unlikeness over that of most neighbours. Real slices give 0.2 or more."""
BLOCK = 4
"""Slices are compared in blocks of this many pixels a side, which evens out the noise."""


ONE_MILLIMETRE = (
    "The spacing is exactly 1 mm, as when a converter has lost it, which makes every volume wrong. "
    "Compare it with the scanner's."
)


def spacing_is_not_lost(evidence: Evidence) -> Iterator[Concern]:
    """Converters write 1 mm where they have lost the spacing, which flattens the heart."""
    if _is_unit(evidence) and (_slenderness(evidence) or 1) < FLAT_LV:
        yield Concern("fail", ONE_MILLIMETRE)


def spacing_is_true(evidence: Evidence) -> Iterator[Concern]:
    """DICOM states its own spacing, even where that is 1 mm."""
    length = _slenderness(evidence)
    stated = evidence.scans and all(scan.format == "dicom" for scan in evidence.scans)
    walled, (low, high) = fullest(evidence).areas("myo").any(), SLENDERNESS
    if _is_unit(evidence) and not (stated and length and length < 1):
        yield Concern("check", ONE_MILLIMETRE)
    elif length and (length < FLAT_LV or (walled and not low <= length <= high)):
        yield Concern(
            "fail" if length < FLAT_LV else "check",
            f"The LV is too {'short' if length < 1 else 'long'} for its width. Check the spacing, "
            "and that this is one whole short-axis stack.",
        )


def slices_are_distinct(evidence: Evidence) -> Iterator[Concern]:
    """A repeated breath-hold counts twice where a file holds no position for each slice."""
    for number, drawn in enumerate(evidence.exam):
        t = int(np.count_nonzero(drawn.labels, axis=(0, 1, 2)).argmax())
        labels = Frame(upright(drawn), t).labels
        held = np.flatnonzero(labels.any(axis=(0, 1)))
        if held.size < 3:
            continue
        if evidence.scans:
            image = np.moveaxis(
                evidence.scans[number].data[..., t], slice_axis(drawn.spacing_mm), 2
            )
            apart = _unlikeness(image[:, :, held])
        elif np.count_nonzero(np.unique(labels)) < 2:
            continue  # One smooth outline can be the same in two slices.
        else:
            planes = np.moveaxis(labels[labels.any(axis=2)][:, held], 1, 0)
            apart = np.array([(planes != plane).any(axis=1) for plane in planes], float)
        usual = np.percentile(np.diag(apart, 1), 75)
        for first, second in held[np.argwhere(np.triu(apart < SAME_SLICE * usual, 1))[:1]] + 1:
            yield Concern(
                "check",
                f"Slice {second} repeats slice {first}, so its volume counts twice. Export each "
                "slice once.",
            )


def phases_share_a_stack(evidence: Evidence) -> Iterator[Concern]:
    stacks = [upright(each) for each in evidence.exam]
    if len(stacks) != 2:
        return
    steps = [each.spacing_mm[2] or 1 for each in stacks]
    ed, es = (each.labels.shape[2] * step for each, step in zip(stacks, steps, strict=True))
    if max(abs(ed - es), _offset_mm(*evidence.scans) if evidence.scans else 0) > min(steps) / 2:
        yield Concern(
            "check",
            "The ED and ES stacks do not cover the same slices, so one may lack part of the "
            "heart. Export both from the same cine.",
        )


def _slenderness(evidence: Evidence) -> float | None:
    frame = fullest(evidence)
    return frame.slenderness if frame.labels.shape[2] >= MIN_SLICES else None


def _is_unit(evidence: Evidence) -> bool:
    """Whether the pixels or the slices measure exactly 1 mm."""
    spacings = [upright(each).spacing_mm for each in evidence.exam]
    unit = [[step is not None and abs(step - 1) < 1e-4 for step in each] for each in spacings]
    return any((x and y) or z for x, y, z in unit)


def _offset_mm(ed: "Scan", es: "Scan") -> float:
    """Between the middles of two stacks, along the first one's normal."""
    if ed.affine is None or es.affine is None:
        return 0
    normal = np.linalg.inv(ed.affine[:3, :3])[slice_axis(ed.spacing_mm)]
    first, second = (
        affine[:3] @ [*((np.array(shape) - 1) / 2), 1]
        for affine, shape in ((ed.affine, ed.shape), (es.affine, es.shape))
    )
    return float(abs((first - second) @ normal) / np.linalg.norm(normal))


def _unlikeness(image: np.ndarray) -> np.ndarray:
    """One less the correlation of each pair of slices."""
    blocks = image.astype(np.float32)
    for axis in (0, 1):
        blocks = np.add.reduceat(blocks, range(0, blocks.shape[axis], BLOCK), axis)
    with np.errstate(invalid="ignore", divide="ignore"):  # A blank slice is like no other.
        alike = np.corrcoef(blocks.reshape(-1, blocks.shape[2]), rowvar=False)
    return np.round(1 - np.nan_to_num(alike), 6).clip(0)
