"""Where things lie in a short-axis stack of labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedheart.data.axes import slice_axis
from fedheart.study.clinic import Segmentation

VENTRICLES = ("lv", "rv")
PHASES = ("ed", "es")
VENTRICLE_OF = {"lv": "lv", "myo": "lv", "rv": "rv"}


def value_of(structure: str, structures: Sequence[str]) -> int:
    return structures.index(structure) + 1


def upright(scan: Segmentation) -> Segmentation:
    """A view with the slices along z, as the rest of this package takes them."""
    spacing_mm = list(scan.spacing_mm)
    axis = slice_axis(spacing_mm)
    spacing_mm.append(spacing_mm.pop(axis))
    return replace(scan, labels=np.moveaxis(scan.labels, axis, 2), spacing_mm=spacing_mm)


def frames_of(exam: Sequence[Segmentation]) -> list[tuple[Segmentation, int]]:
    """Each frame of an exam, as its upright scan and its index there."""
    return [(scan, t) for scan in map(upright, exam) for t in range(scan.labels.shape[3])]


def slices_from_base(labels: np.ndarray, values: Sequence[int]) -> np.ndarray:
    """The indices of the slices that hold any of `values`, from the base to the apex.

    Stacks run either way, and many files have no real position. The heart tapers towards its
    apex, so the base is the end that is nearer to the centre of all that is labelled.
    """
    areas = np.count_nonzero(labels, axis=(0, 1))
    held = np.flatnonzero(np.isin(labels, values).any(axis=(0, 1)))
    if not held.size:
        return held
    heart = np.flatnonzero(areas)
    centre = np.average(heart, weights=areas[heart])
    return held if centre <= (heart[0] + heart[-1]) / 2 else held[::-1]


def with_reference_base(
    predicted: np.ndarray, reference: np.ndarray, structures: Sequence[str], known: Sequence[str]
) -> np.ndarray:
    """Simulate a reader who corrects one slice of each ventricle: the reference's most basal."""
    corrected = predicted.copy()
    for ventricle in VENTRICLES:
        values = [value_of(name, structures) for name in known if VENTRICLE_OF[name] == ventricle]
        for z in slices_from_base(reference, values)[:1]:
            plane, wanted = corrected[:, :, z], np.isin(reference[:, :, z], values)
            plane[np.isin(plane, values)] = 0
            plane[wanted] = reference[:, :, z][wanted]
    return corrected
