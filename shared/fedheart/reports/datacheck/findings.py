"""What looks wrong in one case."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedheart.data.axes import slice_axis
from fedheart.data.cases import Case, LoadedCase
from fedheart.data.cases.copies import pixel_digest
from fedheart.data.label_checks import masks_of, swapped
from fedheart.data.scans import Spacing
from fedheart.data.scans.anatomy import identity
from fedheart.reports.datacheck.fit import Fit, fit_of
from fedheart.reports.datacheck.likeness import sketch_of

VOLUMES_ML = {"lv": (5, 700), "rv": (5, 700), "myo": (15, 600)}
"""What is plausible after infancy, at any phase. Other structures are not judged."""
SPACING_MM = (0.02, 25)
MISPLACED = "View it over its image, and if it is off, export it again on the image's grid"


class Finding(NamedTuple):
    case: str
    kind: str
    """One of those that docs/data.md lists, such as `swapped`."""
    message: str
    remedy: str


@dataclass(frozen=True)
class Examined:
    """What is kept of a case once its pixels are let go."""

    case: Case
    shape: tuple[int, int, int]
    spacing_mm: Spacing
    volumes_ml: dict[str, float | None]
    """Of each structure that is drawn; `None` without a spacing on all three axes."""
    annotated: frozenset[str]
    digest: str | None
    sketch: np.ndarray
    fit: Fit | None
    findings: tuple[Finding, ...]


def examine(case: Case, loaded: LoadedCase) -> Examined:
    scan = loaded.scan
    masks = masks_of(loaded)
    known = [mm for mm in scan.spacing_mm if mm]
    voxel_ml = math.prod(known) / 1000 if len(known) == 3 and min(scan.shape) > 1 else None
    volumes_ml = {name: voxel_ml and voxel_ml * int(mask.sum()) for name, mask in masks.items()}
    fit = fit_of(loaded)

    faults = [("note", note, "See that this is what you meant") for note in scan.notes]
    faults += (("scan", concern, "Export it again, whole") for concern in scan.concerns)
    if scan.data.min() == scan.data.max():
        faults.append(("empty", "the image is blank", "Export it again"))
    if case.labelled and not masks:
        faults.append(("empty", "the mask is empty", "Draw it, or export it again"))
    for fault in _spacing_faults(scan.spacing_mm, scan.shape):
        faults.append(("spacing", fault, "Export it again with the scanner's spacing, in mm"))
    for name, ml in volumes_ml.items():
        low, high = VOLUMES_ML.get(name, (0, math.inf))
        if ml and not low <= ml <= high:
            problem = f"its {name} is {ml:.3g} ml, outside {low} to {high} ml"
            faults.append(("volume", problem, "Unless it is an infant's, check mask and spacing"))
    x_mm, y_mm = (
        mm or 1 for axis, mm in enumerate(scan.spacing_mm) if axis != slice_axis(scan.spacing_mm)
    )
    if why := swapped(masks, (x_mm, y_mm)):
        faults.append(("swapped", f"its {why}", "Correct the label values"))
    if change := fit and fit.far_better():
        faults.append(("misplaced", f"its mask fits the image far better when {change}", MISPLACED))
    return Examined(
        case=case,
        shape=scan.shape,
        spacing_mm=scan.spacing_mm,
        volumes_ml=volumes_ml,
        annotated=frozenset(map(identity, loaded.annotated)),
        digest=pixel_digest(scan),
        sketch=sketch_of(scan),
        fit=fit,
        findings=tuple(Finding(case.name, *fault) for fault in faults),
    )


def _spacing_faults(spacing_mm: Spacing, shape: tuple[int, int, int]) -> Iterator[str]:
    stated = " × ".join(f"{mm:.3g}" for mm in spacing_mm if mm)
    low, high = SPACING_MM
    if any(mm and not low <= mm <= high for mm in spacing_mm):
        yield f"the spacing is {stated} mm, outside {low} to {high} mm"
    elif spacing_mm == (1, 1, 1) and 1 < min(shape) < max(shape) / 8:
        yield f"a spacing of {stated} mm over {min(shape)} slices looks like a default"
    elif min(shape) > 1 and not all(spacing_mm):
        yield "the spacing is unknown, so there will be no volumes or distances"
