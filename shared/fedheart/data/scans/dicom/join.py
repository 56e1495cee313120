"""Joining to a stack the slices that were acquired with another matrix or field of view."""

import math
from collections import defaultdict
from dataclasses import replace

import numpy as np

from fedheart.data.scans.dicom.group import (
    Group,
    grouped,
    is_second_stack,
    normal_of,
    same_technique,
    series_order,
)
from fedheart.data.scans.dicom.plane import SAME_PLACE_MM
from fedheart.data.scans.dicom.resample import centre_mm, on_grid_of

SAME_PLANE_DEGREES = 1
"""This moves the edge of a heart by about a millimetre."""
OFF_GRID_STEPS = 0.1
MAX_STEP_MM = 20
NEARLY_PARALLEL_DEGREES, NEARBY_STEPS = 10, 2.5
"""Within these, a cine that cannot join a stack may still be its end."""


def join_other_grids(groups: list[Group]) -> list[Group]:
    """The same images, with each stack's added and repeated slices on its grid."""
    joined = []
    studies = defaultdict[tuple[str, ...], list[Group]](list)
    for group in groups:
        if group.depths_mm and not group.technique:
            studies[group.series.study].append(group)
        else:
            joined.append(group)
    for parts in studies.values():
        parts.sort(key=lambda group: (-len(group.depths_mm), series_order(group.series)))
        while parts:
            stack = parts.pop(0)
            while found := next(((p, s) for p in parts if (s := _with(stack, p))), None):
                parts.remove(found[0])
                stack = found[1]
            left = (_left_out(part) for part in parts if _may_be_its_end(stack, part))
            joined.append(replace(stack, concerns=tuple(left)))
    return joined


def _within(degrees: float, stack: Group, part: Group) -> bool:
    return abs(normal_of(stack.series) @ normal_of(part.series)) >= math.cos(math.radians(degrees))


def _depths_mm(stack: Group, part: Group) -> np.ndarray:
    """Of the slices of `part`, along the normal of `stack`."""
    return np.array([centre_mm(planes[0]) for planes in part.slices]) @ normal_of(stack.series)


def _with(stack: Group, part: Group) -> Group | None:
    """The stack with `part` in it, if that repeats slices, fills a gap or adds to an end."""
    ours, theirs = stack.series, part.series
    if (ours.image_type, ours.contrast) != (theirs.image_type, theirs.contrast):
        return None
    if not same_technique(stack, part):
        return None
    cines = stack.is_cine and part.is_cine
    # Stills of two series are two scans, such as end-diastole and end-systole.
    if not (cines or ours.uid == theirs.uid) or not _within(SAME_PLANE_DEGREES, stack, part):
        return None
    known, depths = np.array(stack.depths_mm), _depths_mm(stack, part)
    step = MAX_STEP_MM
    if len(known) > 1:
        step = np.diff(known).min()
        nearest = known[np.abs(np.subtract.outer(depths, known)).argmin(axis=1)]
        steps = (depths - nearest) / step
        if np.abs(steps - np.rint(steps)).max() > OFF_GRID_STEPS:
            return None
        depths = nearest + np.rint(steps) * step
    apart = np.abs(np.subtract.outer(depths, known)).min(axis=1)
    repeats = (apart <= SAME_PLACE_MM).any()
    if apart.min() > step + SAME_PLACE_MM or is_second_stack(apart):
        return None
    if repeats and (not cines or (ours.uid == theirs.uid and ours.echo != theirs.echo)):
        return None

    reference, normal = stack.planes[0], normal_of(ours)
    corners = reference.position_mm + np.outer(depths - normal @ reference.position_mm, normal)
    added = [
        on_grid_of(plane, reference, corner)
        for planes, corner in zip(part.slices, corners, strict=True)
        for plane in planes
    ]
    return grouped(stack.planes + added)


def _may_be_its_end(stack: Group, part: Group) -> bool:
    if len(stack.depths_mm) < 2 or not (stack.is_cine and part.is_cine):
        return False
    if not _within(NEARLY_PARALLEL_DEGREES, stack, part):
        return False
    depths, step = _depths_mm(stack, part), np.diff(stack.depths_mm).min()
    beyond = np.maximum(stack.depths_mm[0] - depths, depths - stack.depths_mm[-1]) / step
    outside = beyond[beyond > 0.5]
    return 2 * len(outside) >= len(depths) and outside.min() <= NEARBY_STEPS


def _left_out(part: Group) -> str:
    return (
        f"Series {part.series.number} lies just beyond an end of the stack and is left out, as its "
        "sequence, tilt or spacing differs. The stack may be incomplete."
    )
