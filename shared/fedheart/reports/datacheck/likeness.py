"""Scans under different patients that look like one person's, though their pixels differ."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from fedheart.data.axes import slice_axis
from fedheart.data.cases import Case
from fedheart.data.scans import Scan

SKETCH_PX = 48
ALIKE, UNLIKE = 0.9, 0.6
"""The correlation of two sketches. Where most patients are not unlike, it says nothing."""
_FEWEST_OTHERS = 3


def sketch_of(scan: Scan) -> np.ndarray:
    """The fine detail of a small copy of the mean slice, as a unit vector."""
    plane = scan.data[..., 0].mean(axis=slice_axis(scan.spacing_mm), dtype=np.float32)
    small = np.asarray(Image.fromarray(plane).resize((SKETCH_PX,) * 2, Image.Resampling.BILINEAR))
    detail = (small - ndimage.gaussian_filter(small, 2)).ravel()
    return detail / (np.linalg.norm(detail) or 1)


def lookalikes(
    cases: Sequence[Case], sketches: Sequence[np.ndarray]
) -> Iterator[tuple[Case, Case]]:
    """Each validation or test case that is very like one in another split, and that one."""
    matrix = np.array(sketches)
    patients, splits = (np.array([getattr(c, key) for c in cases]) for key in ("patient", "split"))
    for case, sketch in zip(cases, sketches, strict=True):
        if case.split == "train" or (patients != case.patient).sum() < _FEWEST_OTHERS:
            continue
        likeness = matrix @ sketch
        best = int(np.where(splits != case.split, likeness, -1).argmax())
        stands_out = np.median(likeness[patients != case.patient]) < UNLIKE
        if splits[best] != case.split and likeness[best] > ALIKE and stands_out:
            yield case, cases[best]
