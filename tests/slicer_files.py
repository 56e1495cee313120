"""Segmentations as 3D Slicer saves them."""

import nrrd
import numpy as np

from tests.scan_files import AFFINE


def slicer(path, layers, segments, affine=AFFINE):
    """`layers` lie along the first axis, and each segment is a name, a layer and a value."""
    header = {
        "space": "right-anterior-superior",
        "space directions": np.vstack([[np.nan] * 3, affine[:3, :3].T]),
        "space origin": affine[:3, 3],
        "kinds": ["list", "domain", "domain", "domain"],
    }
    for number, segment in enumerate(segments):
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=True):
            header[f"Segment{number}_{key}"] = value
    path.parent.mkdir(parents=True, exist_ok=True)
    nrrd.write(str(path), layers, header)
    return path
