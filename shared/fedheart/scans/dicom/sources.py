"""The DICOM images behind a scan, for results that must refer to them."""

from pydicom import Dataset
from pydicom.uid import generate_uid

from fedheart.scans.dicom.header import leniently
from fedheart.scans.dicom.pixels import read_dataset
from fedheart.scans.scan import Scan, reading

_OF_PATIENT_AND_STUDY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate",
    "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip


def patient_and_study(source: Dataset) -> dict[str, str]:
    """What a result copies from its source, by keyword. Results of one source share a study."""
    values = {keyword: str(source.get(keyword) or "") for keyword in _OF_PATIENT_AND_STUDY}
    study = values["StudyInstanceUID"] or generate_uid(
        entropy_srcs=[str(source.get("SOPInstanceUID"))]
    )
    return values | {"StudyInstanceUID": study}


def source_datasets(scan: Scan, limit: int | None = None) -> list[Dataset]:
    """The header of each file that the scan was read from, by slice and then by frame."""
    assert scan.sources is not None, "The scan is not from DICOM"
    with reading(scan.name), leniently():
        paths = dict.fromkeys(plane.path for plane in scan.sources.flat)
        return [read_dataset(path, pixels=False) for path in list(paths)[:limit]]
