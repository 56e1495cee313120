"""The thickness of the LV wall."""

import numpy as np

from fedheart.study.clinic import Segmentation
from fedheart.tasks.cmr.clinic.anatomy import value_of

SECTORS = 12


def wall_thickness_mm(scan: Segmentation, frame: int) -> np.ndarray:
    """(slices, sectors), with NaN for a slice whose wall does not ring a cavity.

    Each sector's thickness follows from its areas of cavity and wall, as for a slice of an
    annulus. That is steadier than a ray, which crosses only a few pixels.
    """
    pixel_mm = np.array(scan.spacing_mm[:2], float)
    thickness = np.full((scan.labels.shape[2], SECTORS), np.nan)
    for z in range(len(thickness)):
        plane = scan.labels[:, :, z, frame]
        cavity, wall = (
            np.argwhere(plane == value_of(name, scan.structures)) * pixel_mm
            for name in ("lv", "myo")
        )
        if not len(cavity):
            continue
        inner, ring = (_sector_counts(points - cavity.mean(axis=0)) for points in (cavity, wall))
        if ring.all():
            radii = np.sqrt(np.array([inner, inner + ring]) * pixel_mm.prod() * SECTORS / np.pi)
            thickness[z] = radii[1] - radii[0]
    return thickness


def _sector_counts(offsets_mm: np.ndarray) -> np.ndarray:
    angles = np.arctan2(offsets_mm[:, 1], offsets_mm[:, 0])
    return np.histogram(angles, SECTORS, range=(-np.pi, np.pi))[0]
