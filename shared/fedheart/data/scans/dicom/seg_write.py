"""Labels as DICOM SEG: one series, with one file for each frame, since viewers read SEG as 3D.

highdicom's writer refuses what real exports hold (blanked dates, missing attributes, a stack
spread over series, one phase of a multi-frame cine), so the dataset is built here.
"""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.tag import Tag
from pydicom.uid import ExplicitVRLittleEndian, SegmentationStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from fedheart import __version__
from fedheart.data.scans.anatomy import anatomy_of
from fedheart.data.scans.dicom.header import leniently
from fedheart.data.scans.dicom.plane import Plane
from fedheart.data.scans.dicom.seg_mark import store_mark
from fedheart.data.scans.dicom.sources import first_header, patient_and_study
from fedheart.data.scans.mark import LabelMark, written_for
from fedheart.data.scans.scan import Scan

# CIELab as DICOM scales it: blue, green, red, yellow, purple and orange.
_COLOURS = (
    (38700, 32400, 20800), (46600, 20500, 40600), (35400, 48300, 41900),
    (56400, 31900, 51900), (35400, 44400, 22400), (46600, 40100, 49600),
)  # fmt: skip


def write_seg(
    paths: Sequence[Path],
    scan: Scan,
    labels: np.ndarray,
    structures: Sequence[str],
    mark: LabelMark | None,
) -> None:
    """Write frame t of `labels` to `paths[t]`."""
    with leniently():
        series = _series(scan, structures, mark)
        for t, path in enumerate(paths):
            instance = _instance(series, scan.frame(t), labels[..., t], t)
            if mark:
                store_mark(instance, written_for(mark, structures, labels[..., t, None], t))
            instance.save_as(path, enforce_file_format=True)


def _item(**values: Any) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item


def _code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [_item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _decimals(values: Sequence[float]) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]


def _description(mark: LabelMark | None) -> str:
    """What a viewer lists the series as, in 64 characters at most."""
    if mark is None:
        return "fedheart labels, for research only"
    if mark.accepted:
        return "fedheart labels, accepted, for research only"
    warning = "" if mark.qc == "pass" else f"QC {mark.qc.upper()}: "
    return f"{warning}fedheart labels, unreviewed, for research only"


def _segment(number: int, name: str, automatic: bool) -> Dataset:
    anatomy = anatomy_of(name)
    kind = (anatomy.snomed, "SCT", anatomy.meaning) if anatomy else ("85756007", "SCT", "Tissue")
    return _item(
        SegmentNumber=number,
        SegmentLabel=name[:64],
        SegmentAlgorithmType="AUTOMATIC" if automatic else "SEMIAUTOMATIC",
        SegmentAlgorithmName="fedheart",
        SegmentedPropertyCategoryCodeSequence=_code("123037004", "SCT", "Anatomical Structure"),
        SegmentedPropertyTypeCodeSequence=_code(*kind),
        RecommendedDisplayCIELabValue=list(_COLOURS[(number - 1) % len(_COLOURS)]),
    )


def _series(scan: Scan, structures: Sequence[str], mark: LabelMark | None) -> Dataset:
    """All that the files of one scan have in common."""
    assert scan.sources is not None
    source, first, now = (
        first_header(scan),
        scan.sources[0, 0].series,
        datetime.now(),
    )
    automatic = mark is not None and not mark.accepted
    dataset = _item(
        **patient_and_study(source),
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=SegmentationStorage,
        Modality="SEG",
        SeriesInstanceUID=generate_uid(None),
        SeriesNumber=1000 + (int(first.number) % 1000 if first.number.isdecimal() else 0),
        SeriesDescription=_description(mark),
        ContentLabel="FEDHEART",
        ContentCreatorName="",
        ContentDate=f"{now:%Y%m%d}",
        ContentTime=f"{now:%H%M%S}",
        Manufacturer="fedheart",
        ManufacturerModelName="fedheart",
        DeviceSerialNumber="0",
        SoftwareVersions=__version__,
        ImageType=["DERIVED", "PRIMARY"],
        SegmentationType="BINARY",
        SegmentsOverlap="NO",
        SegmentSequence=[_segment(n, name, automatic) for n, name in enumerate(structures, 1)],
        Rows=scan.shape[1],
        Columns=scan.shape[0],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        PixelRepresentation=0,
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        LossyImageCompression=source.get("LossyImageCompression") or "00",
    )
    shared = Dataset()
    dimensions = [("ReferencedSegmentNumber", "SegmentIdentificationSequence")]
    x_mm, y_mm, z_mm = scan.spacing_mm
    if x_mm and y_mm:
        shared.PixelMeasuresSequence = [measures := _item(PixelSpacing=_decimals((y_mm, x_mm)))]
    if scan.affine is not None:
        dataset.FrameOfReferenceUID = source.get("FrameOfReferenceUID") or generate_uid(None)
        dataset.PositionReferenceIndicator = ""
        shared.PlaneOrientationSequence = [
            _item(ImageOrientationPatient=_decimals(first.orientation))
        ]
        measures.SliceThickness = _decimals([np.linalg.norm(scan.affine[:3, 2]).item()])[0]
        if z_mm:
            measures.SpacingBetweenSlices = measures.SliceThickness
        dimensions.append(("ImagePositionPatient", "PlanePositionSequence"))
    else:
        dataset.PatientOrientation = ""
    dataset.SharedFunctionalGroupsSequence = [shared]
    organization = {"DimensionOrganizationUID": generate_uid(None)}
    dataset.DimensionOrganizationSequence = [_item(**organization)]
    dataset.DimensionIndexSequence = [
        _item(DimensionIndexPointer=Tag(tag), FunctionalGroupPointer=Tag(group), **organization)
        for tag, group in dimensions
    ]
    return dataset


def _instance(series: Dataset, frame: Scan, labels: np.ndarray, t: int) -> Dataset:
    assert frame.sources is not None
    planes = frame.sources[:, 0]
    drawn = [
        (number, z)
        for number in range(1, len(series.SegmentSequence) + 1)
        for z in range(len(planes))
        # The first segment keeps its empty slices, so that the file spans the scan's whole grid.
        if number == 1 or (labels[:, :, z] == number).any()
    ]
    derivations = [_derivation(plane) for plane in planes]
    by_series: dict[str, dict[str, Dataset]] = {}
    for plane in planes:
        by_series.setdefault(plane.series.uid, {})[plane.sop_uid] = _reference(plane)

    dataset = Dataset()
    dataset.update(series)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPInstanceUID = generate_uid(None)
    dataset.InstanceNumber = t + 1
    dataset.ContentDescription = f"Frame {t + 1}"
    dataset.ReferencedSeriesSequence = [
        _item(SeriesInstanceUID=uid, ReferencedInstanceSequence=list(images.values()))
        for uid, images in by_series.items()
    ]
    dataset.NumberOfFrames = len(drawn)
    dataset.PerFrameFunctionalGroupsSequence = []
    for number, z in drawn:
        indices = [number, z + 1][: len(series.DimensionIndexSequence)]
        groups = _item(
            DerivationImageSequence=[derivations[z]],
            FrameContentSequence=[_item(DimensionIndexValues=indices, TemporalPositionIndex=t + 1)],
            SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=number)],
        )
        if frame.affine is not None:
            position = _decimals(planes[z].position_mm)
            groups.PlanePositionSequence = [_item(ImagePositionPatient=position)]
        dataset.PerFrameFunctionalGroupsSequence.append(groups)
    masks = np.stack([number == labels[:, :, z].T for number, z in drawn])
    packed = np.packbits(masks, bitorder="little").tobytes()
    dataset.add_new("PixelData", "OB", packed + b"\0" * (len(packed) % 2))
    return dataset


def _reference(plane: Plane) -> Dataset:
    return _item(
        ReferencedSOPClassUID=plane.series.sop_class_uid, ReferencedSOPInstanceUID=plane.sop_uid
    )


def _derivation(plane: Plane) -> Dataset:
    image = _reference(plane)
    if plane.frame_number:
        image.ReferencedFrameNumber = plane.frame_number
    image.SpatialLocationsPreserved = "NO" if plane.original else "YES"
    image.PurposeOfReferenceCodeSequence = _code(
        "121322", "DCM", "Source image for image processing operation"
    )
    return _item(
        SourceImageSequence=[image], DerivationCodeSequence=_code("113076", "DCM", "Segmentation")
    )
