"""Whether labels have the shapes that their names promise."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from fedheart.data.axes import slice_axis
from fedheart.data.cases import LoadedCase
from fedheart.data.scans.anatomy import identity

WALLS = {"lv": "myo"}
"""Cavities, each with the wall that rings it on a slice."""
ROUNDER = {"lv": "rv"}
"""Structures, each with one that is less round on a slice. It serves where no wall is drawn."""
ROUNDNESS_MARGIN = 0.05

_IN_PLANE = ndimage.generate_binary_structure(2, 1)[..., None]


def masks_of(loaded: LoadedCase) -> dict[str, np.ndarray]:
    """The structures that are drawn, cropped together, with slices along the last axis."""
    if loaded.labels is None or not loaded.labels.any():
        return {}
    labels = loaded.labels[ndimage.find_objects((loaded.labels > 0).view(np.uint8))[0]]
    labels = np.moveaxis(labels, slice_axis(loaded.scan.spacing_mm), 2)
    masks = {identity(name): labels == value for value, name in enumerate(loaded.structures, 1)}
    return {name: mask for name, mask in masks.items() if mask.any()}


def surely_swapped(loaded: LoadedCase) -> str | None:
    """The sign that is sure enough to keep a case out of a run: a ventricle's wall misplaced."""
    judged = {*WALLS, *WALLS.values(), *ROUNDER.values()}
    if not set(WALLS.values()) & set(map(identity, loaded.structures)):
        return None
    return _misplaced_wall({n: mask for n, mask in masks_of(loaded).items() if n in judged})


def swapped(masks: Mapping[str, np.ndarray], pixel_mm: tuple[float, float]) -> str | None:
    """Why two of these masks look swapped, on any sign; or `None`."""
    if any(wall in masks and _rings(masks[wall], masks.get(c)) for c, wall in WALLS.items()):
        return None
    if why := _misplaced_wall(masks):
        return why
    for round_one, other in ROUNDER.items():
        # In a single long-axis view, neither ventricle is round.
        if round_one in masks and other in masks and masks[other].shape[2] > 1:
            ours, theirs = (_roundness(masks[name], pixel_mm) for name in (round_one, other))
            if theirs > ours + ROUNDNESS_MARGIN:
                return f"{round_one} and {other} look swapped: {other} is the rounder"
    return None


def _misplaced_wall(masks: Mapping[str, np.ndarray]) -> str | None:
    for cavity, wall in WALLS.items():
        if wall not in masks or _rings(masks[wall], masks.get(cavity)):
            continue
        if cavity in masks and _rings(masks[cavity], masks[wall]):
            return f"{cavity} and {wall} look swapped: {cavity} rings {wall}"
        for other, mask in masks.items():
            if other != wall and _rings(masks[wall], mask):
                return f"{cavity} and {other} look swapped: {wall} rings {other}, not {cavity}"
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
