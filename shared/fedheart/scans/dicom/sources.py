"""The DICOM images behind a scan, for results that must refer to them."""

from pydicom import Dataset

from fedheart.scans.dicom.header import leniently
from fedheart.scans.dicom.pixels import read_dataset
from fedheart.scans.scan import Scan, reading


def source_datasets(scan: Scan, limit: int | None = None) -> list[Dataset]:
    """The header of each file that the scan was read from, by slice and then by frame."""
    assert scan.sources is not None, "The scan is not from DICOM"
    with reading(scan.name), leniently():
        paths = dict.fromkeys(plane.path for plane in scan.sources.flat)
        return [read_dataset(path, pixels=False) for path in list(paths)[:limit]]
