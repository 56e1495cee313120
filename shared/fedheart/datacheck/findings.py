"""What looks wrong in one case, or between cases."""

import hashlib
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedheart.cases import Case, LoadedCase
from fedheart.scans import Spacing
from fedheart.swaps import masks_of, swapped
from fedheart.tasks.cmr.axes import slice_axis

VOLUMES_ML = {"lv": (5, 700), "rv": (5, 700), "myo": (15, 600)}
"""What is plausible after infancy, at any phase. Other structures are not judged."""
SPACING_MM = (0.02, 25)
OUTLIER_FACTOR = 3
"""How far a case's pixel size may lie from the site's median."""


class Finding(NamedTuple):
    case: str
    kind: str
    """`duplicate`, `leak`, `empty`, `spacing`, `volume`, `swapped` or `note`."""
    message: str


@dataclass(frozen=True)
class Examined:
    """What is kept of a case once its pixels are let go."""

    case: Case
    shape: tuple[int, int, int]
    spacing_mm: Spacing
    volumes_ml: dict[str, float | None]
    """Of each structure that is drawn; `None` without a spacing on all three axes."""
    digest: str
    findings: tuple[Finding, ...]


def examine(case: Case, loaded: LoadedCase) -> Examined:
    scan = loaded.scan
    masks = masks_of(loaded)
    known = [mm for mm in scan.spacing_mm if mm]
    voxel_ml = math.prod(known) / 1000 if len(known) == 3 and min(scan.shape) > 1 else None
    volumes_ml = {name: voxel_ml and voxel_ml * int(mask.sum()) for name, mask in masks.items()}
    # Sorted, so that a copy is known in another axis order, format or number type.
    values = np.sort(scan.data.astype(np.float32), axis=None)
    digest = hashlib.sha256(values.tobytes()).hexdigest()

    faults = [("note", note) for note in scan.notes]
    if values[0] == values[-1]:
        faults.append(("empty", "the image is blank"))
    if case.labelled and not masks:
        faults.append(("empty", "the mask is empty"))
    faults += (("spacing", fault) for fault in _spacing_faults(scan.spacing_mm, scan.shape))
    for name, ml in volumes_ml.items():
        low, high = VOLUMES_ML.get(name, (0, math.inf))
        if ml and not low <= ml <= high:
            faults.append(("volume", f"{name} is {ml:.3g} ml, outside {low} to {high} ml"))
    x_mm, y_mm = (
        mm or 1 for axis, mm in enumerate(scan.spacing_mm) if axis != slice_axis(scan.spacing_mm)
    )
    if why := swapped(masks, (x_mm, y_mm)):
        faults.append(("swapped", f"{why}. Check the label values"))
    findings = tuple(Finding(case.name, *fault) for fault in faults)
    return Examined(case, scan.shape, scan.spacing_mm, volumes_ml, digest, findings)


def _spacing_faults(spacing_mm: Spacing, shape: tuple[int, int, int]) -> Iterator[str]:
    stated = " × ".join(f"{mm:.3g}" for mm in spacing_mm if mm)
    low, high = SPACING_MM
    if any(mm and not low <= mm <= high for mm in spacing_mm):
        yield f"the spacing is {stated} mm, outside {low} to {high} mm. Check its units"
    elif spacing_mm == (1, 1, 1) and 1 < min(shape) < max(shape) / 8:
        yield f"a spacing of {stated} mm over {min(shape)} slices looks like a default"
    elif min(shape) > 1 and not all(spacing_mm):
        yield "the spacing is unknown, so there will be no volumes or distances"


def between_cases(examined: Sequence[Examined]) -> Iterator[Finding]:
    copies = defaultdict(list)
    for one in examined:
        copies[one.digest].append(one.case)
    for first, *others in copies.values():
        for case in others:
            if case.split == first.split:
                yield Finding(case.name, "duplicate", f"its image is a duplicate of {first.name}")
            else:
                where = f"{first.name}, across splits ({case.split} and {first.split})"
                message = f"its image is a duplicate of {where}, which flatters the scores"
                yield Finding(case.name, "leak", message)

    finest = {e.case.name: min(filter(None, e.spacing_mm)) for e in examined if any(e.spacing_mm)}
    usual = statistics.median(finest.values()) if finest else 1
    flagged = {f.case for one in examined for f in one.findings if f.kind == "spacing"}
    for name, mm in finest.items():
        if name not in flagged and not 1 / OUTLIER_FACTOR <= mm / usual <= OUTLIER_FACTOR:
            message = f"its pixel spacing is {mm:.3g} mm, and the usual here is {usual:.3g} mm"
            yield Finding(name, "spacing", message)
