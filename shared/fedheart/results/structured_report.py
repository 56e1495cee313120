"""The measures as a DICOM structured report (TID 1500), which a PACS files with the study."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from highdicom import sr
from pydicom import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from fedheart import __version__
from fedheart.data.scans import Scan
from fedheart.data.scans.dicom.header import leniently
from fedheart.data.scans.dicom.sources import first_header, patient_and_study
from fedheart.reports.record import Result
from fedheart.reports.wording import QUALITY
from fedheart.study.clinic import PRIVATE_SCHEME, Clinic, Code, Concept
from fedheart.study.findings import Measure, Verdict

SERIES_NUMBER = 2000
DEVICE_UID = generate_uid(entropy_srcs=["fedheart"])
UCUM = {"": "1", "°": "deg", "px": "{pixels}", "px²": "{pixels}"}
COMMENT = sr.CodedConcept("121106", "DCM", "Comment")
DEVICE = sr.CodedConcept("121007", "DCM", "Device")
LIMITS = (
    sr.CodedConcept("lower_90", PRIVATE_SCHEME, "Lower limit of the 90% interval"),
    sr.CodedConcept("upper_90", PRIVATE_SCHEME, "Upper limit of the 90% interval"),
)


def write_structured_report(path: Path, result: Result, scans: Sequence[Scan]) -> None:
    """It is never marked as verified: fedheart does not know who its reader is."""
    by_site: dict[Code | None, list[sr.Measurement]] = defaultdict(list)
    for measure in result.findings.measures:
        if measure.value is not None:
            concept = _concept(measure, result.clinic)
            by_site[concept.site].append(_measurement(measure, concept))
    groups = [
        _group(site[2], finding_sites=[sr.FindingSite(sr.CodedConcept(*site))], measurements=items)
        for site, items in by_site.items()
        if site
    ]
    verdicts = result.findings.verdicts
    groups.append(
        _group(
            "Assessment",
            measurements=by_site[None],
            qualitative_evaluations=[*map(_evaluation, verdicts), *_quality(result)],
        )
    )
    state = "Accepted in review." if result.accepted else "Automatic, not reviewed."
    findings = result.findings
    for text in (
        f"{state} Research software, not a medical device.",
        QUALITY[result.qc],
        *result.qc_reasons,
        *findings.cautions,
        *findings.methods,
        *(verdict.reason for verdict in verdicts),
        *findings.flags,
    ):
        groups[-1][0].ContentSequence.append(sr.TextContentItem(COMMENT, text, "CONTAINS"))
    device = sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name="fedheart")
    doubt = " (QC: check)" if result.qc == "check" else ""
    with leniently():
        copied = patient_and_study(first_header(scans[0]))
        images = [image for scan in scans for image in _evidence(scan, copied)]
        # highdicom looks up the first image's class, and knows no retired or private one.
        sop_class, images[0].SOPClassUID = images[0].SOPClassUID, SecondaryCaptureImageStorage
        report = sr.ComprehensiveSR(
            evidence=images,
            content=sr.MeasurementReport(
                sr.ObservationContext(observer_device_context=sr.ObserverContext(DEVICE, device)),
                procedure_reported=sr.CodedConcept(*result.clinic.procedure),
                imaging_measurements=groups,
            )[0],
            series_instance_uid=generate_uid(None),
            series_number=SERIES_NUMBER,
            sop_instance_uid=generate_uid(None),
            instance_number=1,
            manufacturer="fedheart",
            software_versions=__version__,
            is_complete=True,
            series_description=f"fedheart measures{doubt}, for research only",
        )
        series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
        series.ReferencedSOPSequence[0].ReferencedSOPClassUID = sop_class
        for keyword, text in copied.items():
            setattr(report, keyword, text)
        report.SpecificCharacterSet = "ISO_IR 192"
        report.save_as(path, enforce_file_format=True)


def _evidence(scan: Scan, copied: Mapping[str, str]) -> list[Dataset]:
    """References alone: highdicom would refuse the blanked dates and names of real exports."""
    assert scan.sources is not None
    images: list[Dataset] = []
    for uid, plane in {plane.sop_uid: plane for plane in scan.sources.flat}.items():
        image = Dataset()
        for keyword in () if images else copied:
            setattr(image, keyword, None)
        image.StudyInstanceUID, image.SeriesInstanceUID = (
            copied["StudyInstanceUID"],
            plane.series.uid,
        )
        image.SOPClassUID, image.SOPInstanceUID = plane.series.sop_class_uid, uid
        images.append(image)
    return images


def _concept(measure: Measure, clinic: Clinic) -> Concept:
    name = (measure.key, PRIVATE_SCHEME, f"{measure.group} {measure.name}".strip()[:64])
    return clinic.concepts.get(measure.key, Concept(name, None))


def _unit(unit: str) -> sr.CodedConcept:
    ucum = UCUM.get(unit, unit.replace("²", "2"))
    return sr.CodedConcept(ucum, "UCUM", ucum if unit else "no units")


def _private(value: str, meaning: str) -> sr.CodedConcept:
    return sr.CodedConcept(value, PRIVATE_SCHEME, meaning[:64])


def _group(name: str, **content: list) -> sr.MeasurementsAndQualitativeEvaluations:
    tracking = sr.TrackingIdentifier(generate_uid(None), name)
    return sr.MeasurementsAndQualitativeEvaluations(tracking, **content)  # type: ignore[arg-type]


def _measurement(measure: Measure, concept: Concept) -> sr.Measurement:
    assert measure.value is not None
    unit = _unit(measure.unit)
    item = sr.Measurement(sr.CodedConcept(*concept.name), round(measure.value, 2), unit)
    if measure.interval:
        item[0].ContentSequence = [
            sr.NumContentItem(name, round(limit, 2), unit, relationship_type="HAS PROPERTIES")
            for name, limit in zip(LIMITS, measure.interval, strict=True)
        ]
    return item


def _evaluation(verdict: Verdict) -> sr.QualitativeEvaluation:
    value = _private(f"{verdict.key}_{verdict.value}", verdict.value)
    return sr.QualitativeEvaluation(_private(verdict.key, verdict.name), value)


def _quality(result: Result) -> list[sr.QualitativeEvaluation]:
    if result.qc is None:
        return []
    return [_evaluation(Verdict(key="qc", name="Quality control", value=result.qc, reason=""))]
