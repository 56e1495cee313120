"""From DICOM files to scans."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fedheart.errors import FedheartError
from fedheart.scans.dicom.arrange import arrange
from fedheart.scans.dicom.group import Group, group_planes, reasons_to_pass_over, series_order
from fedheart.scans.dicom.plane import Contents, Series
from fedheart.scans.formats import stem_of
from fedheart.scans.scan import (
    HEIGHT_CM,
    WEIGHT_KG,
    Scan,
    ScanRef,
    SeriesFacts,
    Skipped,
    check_size,
    safe_name,
)


def find_dicom(files: Mapping[str, Contents]) -> tuple[list[ScanRef], list[Skipped]]:
    """The scans that these files make up, and what is passed over."""
    groups = group_planes(plane for contents in files.values() for plane in contents.planes)
    # The fullest stack of each study comes first.
    groups.sort(
        key=lambda g: (g.series.patient, g.series.study_uid, -len(g.planes), series_order(g.series))
    )
    scans, skipped = [], []
    for group, reason in zip(groups, reasons_to_pass_over(groups), strict=True):
        if reason:
            skipped.append(Skipped(f"{_name(group)} ({group.planes[0].path})", reason))
        else:
            scans.append(_ref(group))
    for path, contents in files.items():
        if contents.skipped:
            skipped.append(Skipped(path, contents.skipped))
        elif contents.fault:
            name = safe_name(stem_of(Path(path)))
            scans.append(ScanRef(name, (path,), partial(_fail, contents.fault)))
    return scans, skipped


def _fail(fault: str) -> Scan:
    raise FedheartError(fault)


def _name(group: Group) -> str:
    series, first = group.series, group.planes[0].path
    if all(plane.path == first for plane in group.planes):
        return safe_name(stem_of(Path(first)))
    return safe_name(f"{series.patient or Path(first).parent.name}_series{series.number}")


def _ref(group: Group) -> ScanRef:
    return ScanRef(
        name=_name(group),
        paths=tuple(sorted({plane.path for plane in group.planes})),
        reader=partial(_read, group),
        patient=group.series.patient or group.series.study_uid or None,
        columns=_columns(group.series),
        uids=tuple({p.series.uid for p in group.planes} | {p.sop_uid for p in group.planes}),
        sources=partial(_sources, group),
        series=_facts(group),
    )


def _facts(group: Group) -> SeriesFacts:
    members = {plane.series for plane in group.planes}
    first = min(members, key=series_order)
    return SeriesFacts(
        study_uid=first.study_uid or None,
        series_uid=min(series.uid for series in members) or None,
        study_date=first.study_date or None,
        accession=first.accession or None,
        number=int(first.number) if first.number.isdecimal() else None,
        description=first.description,
    )


def _columns(series: Series) -> dict[str, str]:
    """What the header says of the patient. Scanners fill unknown sizes with 0, or mix up units."""
    columns = {"sex": {"M": "male", "F": "female"}.get(series.sex, ""), "vendor": series.vendor}
    for column, text, scale, (low, high) in (
        ("height_cm", series.height_m, 100, HEIGHT_CM),
        ("weight_kg", series.weight_kg, 1, WEIGHT_KG),
    ):
        if text.replace(".", "", 1).isdecimal() and low <= float(text) * scale <= high:
            columns[column] = f"{float(text) * scale:g}"
    return {column: value for column, value in columns.items() if value}


def _read(group: Group) -> Scan:
    from fedheart.scans.dicom.loop import read_loop
    from fedheart.scans.dicom.pixels import read_planes

    if not group.depths_mm:
        return replace(read_loop(group.planes[0]), columns=_columns(group.series))
    stack = arrange(group)
    return Scan(
        read_planes(stack.planes),
        stack.affine,
        stack.spacing_mm,
        columns=_columns(group.series),
        format="dicom",
        frame_interval_ms=stack.frame_interval_ms,
        heart_period_ms=stack.heart_period_ms,
        frames_acquired=stack.frames_acquired,
        notes=stack.notes,
        sources=stack.planes,
    )


def _sources(group: Group) -> np.ndarray:
    if group.depths_mm:
        return arrange(group).planes
    from fedheart.scans.dicom.loop import loop_planes
    from fedheart.scans.dicom.pixels import read_dataset

    dataset = read_dataset(group.planes[0].path, pixels=False)
    check_size((dataset.Columns, dataset.Rows, int(dataset.get("NumberOfFrames") or 1)))
    return loop_planes(group.planes[0], dataset)
