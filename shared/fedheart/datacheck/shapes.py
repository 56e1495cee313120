"""Whether labels have the shapes that their names promise."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

WALLS = {"lv": "myo"}
"""Cavities, each with the wall that rings it on a slice."""
ROUNDER = {"lv": "rv"}
"""Structures, each with one that is less round on a slice. It serves where no wall is drawn."""
ROUNDNESS_MARGIN = 0.05

_IN_PLANE = ndimage.generate_binary_structure(2, 1)[..., None]


def swapped(masks: Mapping[str, np.ndarray], pixel_mm: tuple[float, float]) -> str | None:
    """Why two of these masks, whose last axis counts slices, look swapped; or `None`."""
    for cavity, wall in WALLS.items():
        if wall not in masks:
            continue
        if _rings(masks[wall], masks.get(cavity)):
            return None
        if cavity in masks and _rings(masks[cavity], masks[wall]):
            return f"{cavity} and {wall} look swapped: {cavity} rings {wall}"
        for other, mask in masks.items():
            if other != wall and _rings(masks[wall], mask):
                return f"{cavity} and {other} look swapped: {wall} rings {other}, not {cavity}"
    for round_one, other in ROUNDER.items():
        # In a single long-axis view, neither ventricle is round.
        if round_one in masks and other in masks and masks[other].shape[2] > 1:
            ours, theirs = (_roundness(masks[name], pixel_mm) for name in (round_one, other))
            if theirs > ours + ROUNDNESS_MARGIN:
                return f"{round_one} and {other} look swapped: {other} is the rounder"
    return None


def _rings(outer: np.ndarray, inner: np.ndarray | None) -> bool:
    if inner is None:
        return False
    enclosed = ndimage.binary_fill_holes(outer, _IN_PLANE) & inner
    return bool(np.count_nonzero(enclosed) > np.count_nonzero(inner) / 2)


def _roundness(mask: np.ndarray, pixel_mm: tuple[float, float]) -> float:
    """1 for discs, and less for all else: area over spread, with slices weighted by area."""
    weights, values = [], []
    for plane in np.moveaxis(mask, 2, 0):
        if len(points := np.argwhere(plane) * pixel_mm):
            spread = points.var(axis=0).sum() + np.square(pixel_mm).sum() / 12
            weights.append(len(points))
            values.append(len(points) * np.prod(pixel_mm) / (2 * np.pi * spread))
    return float(np.average(values, weights=weights))
