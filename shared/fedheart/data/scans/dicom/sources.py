"""The DICOM images behind a scan, for results that must refer to them."""

from pydicom import Dataset
from pydicom.uid import generate_uid

from fedheart.data.scans.dicom.header import leniently
from fedheart.data.scans.dicom.pixels import read_dataset
from fedheart.data.scans.scan import Scan, reading

_OF_PATIENT_AND_STUDY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate",
    "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip


def patient_and_study(source: Dataset) -> dict[str, str]:
    """What a result copies from its source, by keyword. Results of one source share a study."""
    values = {keyword: str(source.get(keyword) or "") for keyword in _OF_PATIENT_AND_STUDY}
    # Before DICOM 3, dates and times were written with separators.
    for keyword, separator in (("PatientBirthDate", "."), ("StudyDate", "."), ("StudyTime", ":")):
        values[keyword] = values[keyword].replace(separator, "")
    study = values["StudyInstanceUID"] or generate_uid(
        entropy_srcs=[str(source.get("SOPInstanceUID"))]
    )
    return values | {"StudyInstanceUID": study}


def first_header(scan: Scan) -> Dataset:
    """Of the file that holds the scan's first slice and frame."""
    assert scan.sources is not None, "The scan is not from DICOM"
    with reading(scan.name), leniently():
        return read_dataset(scan.sources[0, 0].path, pixels=False)
