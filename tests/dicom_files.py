"""Small DICOM exports with known geometry, built with pydicom alone."""

import copy
import random

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from scipy.spatial.transform import Rotation

OBLIQUE = Rotation.from_euler("xyz", [25, -40, 10], degrees=True).as_matrix()
ORIGIN = np.array([-30.0, 12.5, 80.0])
SPACING_MM = (1.25, 1.5, 10.0)


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def voxels(shape=(9, 7, 6, 5), seed=0):
    return np.random.default_rng(seed).integers(0, 4000, shape).astype(np.uint16)


def ras_affine(axes=OBLIQUE):
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes * SPACING_MM, ORIGIN
    return np.diag([-1, -1, 1, 1]) @ affine


def decimals(values):
    return [f"{value:.6f}" for value in values]


def image(rows, sop_class=uid.MRImageStorage, photometric="MONOCHROME2", **tags):
    dataset = item(
        SOPClassUID=sop_class,
        Modality="MR",
        PatientID="007",
        StudyInstanceUID="1.2.3",
        SeriesInstanceUID="1.2.3.5",
        SeriesNumber=5,
    )
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(rows, photometric, 8 * rows.itemsize)
    dataset.update(tags)
    return dataset


def cine(data, axes=OBLIQUE, **tags):
    """Classic files by (slice, frame): 8 mm slices every 10 mm, numbered backwards."""
    files = {}
    for z, t in np.ndindex(data.shape[2:]):
        geometry = {
            "FrameOfReferenceUID": "1.2.3.4",
            "ImageOrientationPatient": decimals(axes.T[:2].ravel()),
            "ImagePositionPatient": decimals(ORIGIN + axes[:, 2] * z * SPACING_MM[2]),
            "PixelSpacing": [SPACING_MM[1], SPACING_MM[0]],
            "SliceThickness": 8,
            "TriggerTime": t * (40 + z),
            "InstanceNumber": 1000 - len(files),
        }
        files[z, t] = image(np.ascontiguousarray(data[:, :, z, t].T), **geometry | tags)
    return files


def enhanced(data):
    """The same cine as one enhanced file, with its frames shuffled."""
    classic = list(cine(data).values())
    random.Random(0).shuffle(classic)
    dataset = image(np.stack([one.pixel_array for one in classic]), uid.EnhancedMRImageStorage)
    dataset.FrameOfReferenceUID = "1.2.3.4"
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[
                item(ImageOrientationPatient=classic[0].ImageOrientationPatient)
            ],
            PixelMeasuresSequence=[item(PixelSpacing=classic[0].PixelSpacing, SliceThickness=8)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)],
            CardiacSynchronizationSequence=[
                item(NominalCardiacTriggerDelayTime=float(one.TriggerTime))
            ],
        )
        for one in classic
    ]
    return dataset


def region(box, cm=0.03, spatial_format=1, units=3):
    x0, y0, x1, y1 = box
    return item(
        RegionSpatialFormat=spatial_format,
        RegionDataType=1 if spatial_format == 1 else 3,
        RegionLocationMinX0=x0,
        RegionLocationMinY0=y0,
        RegionLocationMaxX1=x1,
        RegionLocationMaxY1=y1,
        PhysicalUnitsXDirection=units,
        PhysicalUnitsYDirection=units,
        PhysicalDeltaX=cm,
        PhysicalDeltaY=2 * cm,
    )


def ultrasound(rows, photometric="MONOCHROME2", **tags):
    return image(rows, uid.UltrasoundMultiFrameImageStorage, photometric, Modality="US", **tags)


def again(dataset, **tags):
    """Another image like this one."""
    twin = copy.deepcopy(dataset)
    twin.update({"SOPInstanceUID": uid.generate_uid(), **tags})
    return twin


def export(datasets, folder):
    """Save files as an archive does: shuffled, nested, and with no suffix."""
    datasets = list(datasets.values() if isinstance(datasets, dict) else datasets)
    random.Random(1).shuffle(datasets)
    for number, dataset in enumerate(datasets):
        path = folder / f"D{number % 3}" / f"IM{number:05d}"
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
    return folder
