"""Images with no place in space: ultrasound stills and loops, above all."""

from dataclasses import replace

import numpy as np
from pydicom import Dataset

from fedheart.errors import FedheartError
from fedheart.scans.dicom.header import leniently
from fedheart.scans.dicom.pixels import decoded, read_dataset, to_values
from fedheart.scans.dicom.plane import Plane
from fedheart.scans.scan import Region, Scan

_TWO_DIMENSIONAL, _TISSUE, _CENTIMETRES = 1, 1, 3
_ULTRASOUND_VOLUME = "1.2.840.10008.5.1.4.1.1.6.2"


def loop_planes(plane: Plane, dataset: Dataset) -> np.ndarray:
    """The one slice of a loop, by frame."""
    planes = np.empty((1, frames := int(dataset.get("NumberOfFrames") or 1)), object)
    for t in range(frames):
        planes[0, t] = plane._replace(frame_number=t + 1 if "NumberOfFrames" in dataset else 0)
    return planes


def read_loop(plane: Plane) -> Scan:
    if plane.series.sop_class_uid == _ULTRASOUND_VOLUME:
        raise FedheartError("it is 3D ultrasound, which fedheart does not read. Export 2D views.")
    with leniently():
        dataset = read_dataset(plane.path)
        data = to_values(np.stack(decoded(dataset)), plane)[:, None].T
        sources = loop_planes(plane, dataset)
        scan = Scan(data, format="dicom", sources=sources, heart_period_ms=plane.period_ms)
        if scan.frames > 1:
            scan = replace(scan, frame_interval_ms=_interval_ms(dataset))
        if regions := dataset.get("SequenceOfUltrasoundRegions"):
            return _calibrated(scan, regions)
    y_mm, x_mm = plane.series.pixel_spacing_mm or (None, None)
    return replace(scan, spacing_mm=(x_mm, y_mm, None))


def _interval_ms(dataset: Dataset) -> float | None:
    times = np.ravel(dataset.get("FrameTime") or dataset.get("FrameTimeVector") or 0).astype(float)
    return float(np.median(times[times > 0])) if (times > 0).any() else None


def _calibrated(scan: Scan, regions: list[Dataset]) -> Scan:
    """Take the scale and the imaging region from 2D tissue, not from a Doppler or ECG strip."""
    flat = [region for region in regions if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL]
    tissue = [region for region in flat if region.get("RegionDataType") == _TISSUE] or flat
    if not tissue:
        return replace(scan, notes=("It has no 2D tissue region, so the scale is unknown.",))
    x0, y0 = (min(r.get(f"RegionLocationMin{axis}0") or 0 for r in tissue) for axis in "XY")
    x1, y1 = (max(r.get(f"RegionLocationMax{axis}1") or 0 for r in tissue) for axis in "XY")
    # The last pixel belongs to the region, though some scanners name the one after it.
    if not (x0 < x1 <= scan.shape[0] and y0 < y1 <= scan.shape[1]):
        note = (
            f"Its tissue region ({x0}, {y0}) to ({x1}, {y1}) does not fit the image, so the pixels "
            "were changed: the scale is unknown, and burned-in text cannot be blanked."
        )
        return replace(scan, notes=(note,))

    scan = replace(scan, region=Region(slice(x0, x1 + 1), slice(y0, y1 + 1)))
    steps_mm = np.array([[_step_mm(region, axis) for axis in "XY"] for region in tissue])
    if not (steps_mm > 0).all() or not np.allclose(steps_mm, steps_mm[0], rtol=1e-3, atol=0):
        return replace(scan, notes=("Its tissue regions have no one scale in centimetres.",))
    return replace(scan, spacing_mm=(float(steps_mm[0, 0]), float(steps_mm[0, 1]), None))


def _step_mm(region: Dataset, axis: str) -> float:
    in_cm = region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES
    step_mm = 10 * abs(region.get(f"PhysicalDelta{axis}") or 0)
    return step_mm if in_cm and np.isfinite(step_mm) else 0
