"""Which images belong to one scan, and which scans of a study are its subject."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedheart.scans.dicom.plane import Plane, Series

SAME_PLACE_MM = 0.1
PARALLEL = 1e-3
"""The most by which the direction cosines of one stack differ."""
MIN_STACK_SLICES = 5
"""Fewer slices than this are a view, or a part of a stack."""
MIN_VOLUME_SLICES = 24

_SCOUT = re.compile(r"locali[sz]er|scout|survey", re.IGNORECASE)
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"


@dataclass
class Group:
    """Parallel images of one size and contrast, or one file without a place in space."""

    planes: list[Plane]
    depths_mm: list[float]
    """The distinct slice positions along the normal, rising."""

    @property
    def series(self) -> Series:
        return self.planes[0].series

    @property
    def is_cine(self) -> bool:
        times = {(plane.trigger_ms, plane.temporal_index) for plane in self.planes}
        return len(times) > 1 and len(self.planes) >= 1.5 * len(self.depths_mm) > 0


def normal_of(series: Series) -> np.ndarray:
    a, b, c, d, e, f = series.orientation
    normal = np.array([b * f - c * e, c * d - a * f, a * e - b * d])
    return normal / (np.linalg.norm(normal) or 1)


def _group(planes: list[Plane]) -> Group:
    positions = np.array(list({plane.position_mm for plane in planes}))
    depths = np.sort(positions @ normal_of(planes[0].series))
    return Group(planes, depths[np.diff(depths, prepend=-np.inf) > SAME_PLACE_MM].tolist())


def group_planes(planes: Iterable[Plane]) -> list[Group]:
    """Sort images into scans. File names and folders play no part."""
    by_series = defaultdict[Series, list[Plane]](list)
    seen = set()
    for plane in planes:
        # A copy of a file counts once. Some anonymisers give all images one UID.
        identity = (plane.series, plane.sop_uid if plane.position_mm else plane.path, *plane[3:10])
        if identity not in seen:
            seen.add(identity)
            by_series[plane.series].append(plane)

    images = Counter(plane.series.uid for members in by_series.values() for plane in members)
    groups: list[Group] = []
    alike = defaultdict[tuple[object, ...], list[tuple[Series, dict[str, list[Plane]]]]](list)
    for series, members in by_series.items():
        in_space = series.orientation and series.pixel_spacing_mm and series.modality != "US"
        placed = [plane for plane in members if in_space and plane.position_mm]
        if len(placed) < len(members):
            loose = {p.path: p for p in members if not (in_space and p.position_mm)}
            groups += (Group([plane], []) for plane in loose.values())
        if placed:
            family = _family(alike[_likeness(series)], series)
            # Others give each image its own series UID, and leave the series number.
            alone = images[series.uid] == 1 and series.number
            family.setdefault(alone or series.uid, []).extend(placed)
    for families in alike.values():
        for _, family in families:
            groups += _joined([_group(members) for members in family.values()])
    return groups


def _likeness(s: Series) -> tuple[object, ...]:
    # Not the frame of reference: some anonymisers give each image its own.
    return s.patient, s.study_uid, s.image_type, s.contrast, s.rows, s.columns


def _family(
    families: list[tuple[Series, dict[str, list[Plane]]]], series: Series
) -> dict[str, list[Plane]]:
    """The images, by series, that share the orientation and pixel size of `series`."""
    ours = series.orientation + series.pixel_spacing_mm
    for first, family in families:
        theirs = first.orientation + first.pixel_spacing_mm
        if all(abs(a - b) <= PARALLEL for a, b in zip(ours, theirs, strict=True)):
            return family
    families.append((series, {}))
    return families[-1][1]


def series_order(series: Series) -> tuple[int, str, str]:
    return len(series.number), series.number, series.uid


def _joined(parallel: list[Group]) -> list[Group]:
    """Join cine series that are parts of one stack: a slice, a breath-hold or a repeat each."""
    cines = sorted((g for g in parallel if g.is_cine), key=lambda g: series_order(g.series))
    stacks: list[Group] = []
    for cine in cines:
        for index in reversed(range(len(stacks))):
            if _continues(stacks[index], cine):
                stacks[index] = _group(stacks[index].planes + cine.planes)
                break
        else:
            stacks.append(cine)
    return [group for group in parallel if not group.is_cine] + stacks


def _continues(stack: Group, part: Group) -> bool:
    small, large = sorted((stack, part), key=lambda group: len(group.depths_mm))
    apart = np.abs(np.subtract.outer(small.depths_mm, large.depths_mm)).min(axis=1)
    if len(small.depths_mm) >= MIN_STACK_SLICES and (apart <= SAME_PLACE_MM).any():
        return False  # A second whole stack, such as one after contrast.
    if len(large.depths_mm) < MIN_STACK_SLICES or len({p.series.uid for p in large.planes}) > 1:
        return True
    steps = apart / np.diff(large.depths_mm).min()
    return bool(np.abs(steps - np.rint(steps)).max() < 0.05)


def reasons_to_pass_over(groups: list[Group]) -> list[str]:
    """For each group, why it is not a scan to work on, or an empty string."""
    most = defaultdict[tuple[str, str], int](int)
    cines = [group.is_cine for group in groups]
    for group, cine in zip(groups, cines, strict=True):
        study = group.series.patient, group.series.study_uid
        most[study] = max(most[study], len(group.depths_mm) if cine else 0)

    reasons = []
    for group, cine in zip(groups, cines, strict=True):
        series, slices = group.series, len(group.depths_mm)
        richest = most[series.patient, series.study_uid]
        if not cine and _SCOUT.search(f"{series.image_type} {series.description}"):
            reasons.append("a scout")
        elif (
            not slices
            and series.sop_class_uid.startswith(_SECONDARY_CAPTURE)
            and series.modality != "US"
        ):
            reasons.append("a screen capture")
        elif cine and slices < min(MIN_STACK_SLICES, richest):
            reasons.append("a cine view beside a stack of more slices")
        elif not cine and richest > 1 and slices < MIN_VOLUME_SLICES and series.modality != "US":
            reasons.append("still images beside a cine stack")
        else:
            reasons.append("")
    return reasons if not all(reasons) else [""] * len(groups)
