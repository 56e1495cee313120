"""The sizes of the structures in one frame, and their ratios."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fedheart.scans.anatomy import identity
from fedheart.tasks.clinic import Segmentation

RATIOS = {
    "rv_to_lv_width": ("RV to LV width", "rv", "lv", "width"),
    "rv_to_lv_area": ("RV to LV area", "rv", "lv", "area"),
    "ra_to_la_area": ("RA to LA area", "ra", "la", "area"),
    "pa_to_aorta_width": ("Pulmonary artery to aorta width", "pulmonary_artery", "aorta", "width"),
    "cardiothoracic_area": ("Cardiothoracic area", "heart", "thorax", "area"),
    "cardiothoracic_circumference": ("Cardiothoracic circumference", "heart", "thorax", "girth"),
    "cardiothoracic_diameter": ("Cardiothoracic diameter", "heart", "thorax", "width"),
}
"""For each: its title, the two structures, and which of their sizes."""

_DIRECTIONS = np.array([f(np.radians(np.arange(180))) for f in (np.cos, np.sin)])


@dataclass(frozen=True)
class Shape:
    """In millimetres if the scan is calibrated, and otherwise in pixels."""

    area: float
    length: float
    """The longest chord."""
    width: float
    """The diameter of the largest circle that fits inside, which suits a curved vessel too."""
    girth: float
    """The circumference of the ellipse with the same second moments."""


def pixel_mm(scan: Segmentation) -> tuple[float, float] | None:
    x_mm, y_mm, *_ = scan.spacing_mm
    return (x_mm, y_mm) if x_mm and y_mm else None


def shapes_of(scan: Segmentation, frame: int) -> dict[str, Shape]:
    """Those of the structures that the frame shows. Heart and thorax include what they enclose."""
    labels = scan.labels[:, :, 0, frame]
    boxes = ndimage.find_objects(labels, len(scan.structures))
    values = {identity(name): value for value, name in enumerate(scan.structures, start=1)}
    shapes = {}
    for value, (name, box) in enumerate(zip(scan.structures, boxes, strict=True), start=1):
        if box is None:
            continue
        if identity(name) in ("heart", "thorax"):
            mask = ndimage.binary_fill_holes(np.isin(labels, [value, values.get("heart", value)]))
            mask = mask[ndimage.find_objects(mask.view(np.uint8))[0]]
        else:
            mask = labels[box] == value
        shapes[name] = _shape(mask, pixel_mm(scan) or (1, 1))
    return shapes


def ratios_of(shapes: Mapping[str, Shape]) -> dict[str, float]:
    known = {identity(name): shape for name, shape in shapes.items()}
    return {
        key: getattr(known[identity(above)], size) / getattr(known[identity(below)], size)
        for key, (_, above, below, size) in RATIOS.items()
        if identity(above) in known and identity(below) in known
    }


def _shape(mask: np.ndarray, pixel: tuple[float, float]) -> Shape:
    points = np.argwhere(mask) * pixel
    width = 2 * float(ndimage.distance_transform_edt(np.pad(mask, 1), pixel).max())
    # The longest chord ends on the first or last pixel of some line.
    last = np.flatnonzero(np.diff(points[:, 0], append=np.inf))
    ends = points[np.concatenate([last, (last + 1) % len(points)])]
    chord = float(np.ptp(ends @ _DIRECTIONS, axis=0).max())
    moments = np.cov(points.T, bias=True) + np.diag(np.square(pixel) / 12)
    a, b = 2 * np.sqrt(np.linalg.eigvalsh(moments))
    girth = math.pi * (3 * (a + b) - math.sqrt((3 * a + b) * (a + 3 * b)))  # Ramanujan's formula.
    return Shape(len(points) * math.prod(pixel), max(chord, width), width, float(girth))
