"""Where an ultrasound screen shows tissue, from its Sequence of Ultrasound Regions."""

from typing import NamedTuple

import numpy as np
from pydicom import Dataset

_TWO_DIMENSIONAL, _M_MODE, _SPECTRAL = 1, 2, 3
_UNSTATED, _TISSUE, _COLOUR_FLOW, _PULSED_DOPPLER, _CONTINUOUS_DOPPLER = 0, 1, 2, 3, 4
_CENTIMETRES, _SECONDS = 3, 4


class Box(NamedTuple):
    """Its first and last pixels."""

    x0: int
    y0: int
    x1: int
    y1: int

    def overlap(self, other: "Box") -> int:
        width = min(self.x1, other.x1) - max(self.x0, other.x0)
        height = min(self.y1, other.y1) - max(self.y0, other.y0)
        return max(width, 0) * max(height, 0)

    @property
    def area(self) -> int:
        return self.overlap(self)


class Pane(NamedTuple):
    """One 2D image on the screen."""

    box: Box
    spacing_mm: tuple[float, float] | None


def strips_of(dataset: Dataset) -> list[Box]:
    """Spectral Doppler and M-mode."""
    return [_box(region) for region in _regions(dataset) if _is_strip(region)]


def panes_of(dataset: Dataset) -> list[Pane]:
    """The 2D images in reading order. A colour box is a part of the image that it lies on."""
    flat = [
        region
        for region in _regions(dataset)
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and (region.get("RegionDataType") or _UNSTATED) in (_UNSTATED, _TISSUE, _COLOUR_FLOW)
        and not _is_strip(region)
    ]
    flat.sort(key=lambda region: (not _is_tissue(region), -_box(region).area))
    nested: dict[Box, list[Dataset]] = {}
    for region in flat:
        box = _box(region)
        host = next((b for b in nested if 2 * b.overlap(box) > min(b.area, box.area)), None)
        if host and _is_tissue(region):
            nested[host].append(region)
        elif not host and (_is_tissue(region) or all(2 * box.area > b.area for b in nested)):
            nested[box] = [region]
    strips = strips_of(dataset)
    panes = [Pane(_above(strips, box), _spacing_mm(regions)) for box, regions in nested.items()]
    return sorted(panes, key=lambda pane: (sum(b.y1 <= pane.box.y0 for b in nested), pane.box))


def all_fit(panes: list[Pane], dataset: Dataset) -> bool:
    # The last pixel belongs to the region, though some scanners name the one after it.
    return all(
        x0 < x1 <= dataset.Columns and y0 < y1 <= dataset.Rows for (x0, y0, x1, y1), _ in panes
    )


def _regions(dataset: Dataset) -> list[Dataset]:
    return dataset.get("SequenceOfUltrasoundRegions") or []


def _box(region: Dataset) -> Box:
    corners = ("MinX0", "MinY0", "MaxX1", "MaxY1")
    return Box(*(region.get(f"RegionLocation{corner}") or 0 for corner in corners))


def _is_tissue(region: Dataset) -> bool:
    return region.get("RegionDataType") == _TISSUE


def _is_strip(region: Dataset) -> bool:
    form = region.get("RegionSpatialFormat")
    return (
        form in (_M_MODE, _SPECTRAL)
        or region.get("RegionDataType") in (_PULSED_DOPPLER, _CONTINUOUS_DOPPLER)
        or (form == _TWO_DIMENSIONAL and region.get("PhysicalUnitsXDirection") == _SECONDS)
    )


def _above(strips: list[Box], box: Box) -> Box:
    """A tissue region may run on under the strip that is drawn over it."""
    tops = (strip.y0 - 1 for strip in strips if strip.overlap(box) and strip.y0 > box.y0 + 1)
    return box._replace(y1=min(tops, default=box.y1))


def _spacing_mm(regions: list[Dataset]) -> tuple[float, float] | None:
    steps_mm = np.array([[_step_mm(region, axis) for axis in "XY"] for region in regions])
    if not (steps_mm > 0).all() or not np.allclose(steps_mm, steps_mm[0], rtol=1e-3, atol=0):
        return None
    return float(steps_mm[0, 0]), float(steps_mm[0, 1])


def _step_mm(region: Dataset, axis: str) -> float:
    in_cm = region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES
    step_mm = 10 * abs(region.get(f"PhysicalDelta{axis}") or 0)
    return step_mm if in_cm and np.isfinite(step_mm) else 0
