"""Finding the imaging region in an ultrasound picture, so that the text around it can be blanked.

PNG and JPEG do not say where the region is, and DICOM gives a box whose corners hold text too.
Tissue differs from the rest in two ways: speckle is never flat, and it comes in large pieces.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from fedheart.data.scans.scan import Scan

WORKING_SIDE = 320
"""The longer side at which the search runs, so that the lengths below follow the picture."""
BLACK = 2.5 / 255
FLAT = 0.25 / 255
STROKE_PX = 7
"""Letters, rulers and what joins them to the tissue are thinner than this."""
MIN_BULK = 0.05
"""Area times thickness, of the largest piece's. Blocks of text and menu bars have less."""
GAP_PX = 32
"""The radius of the largest bay of fluid or shadow that still belongs to the region."""
MIN_PART = 0.15
"""Of all tissue, on each side of a gutter."""
MAX_GUTTER = 0.03
"""Of the broadest line on either side. Two fans may touch at their corners."""


def brightest_picture(scan: Scan) -> np.ndarray:
    """Each pixel's brightest value in any frame, within any stated box, with white at 1."""
    frames = scan.data[:, :, 0][scan.region or ()]
    brightest = frames.max(axis=2).astype(np.float32)
    return brightest / (255 if frames.dtype == np.uint8 else float(np.ptp(brightest)) or 1)


def imaging_region(picture: np.ndarray) -> np.ndarray:
    """Where a 2D picture, with black at 0 and white at 1, shows tissue. It may be nowhere."""
    tissue = _tissue(picture)
    return _resized(_closed(tissue) if tissue.any() else tissue, picture.shape) > 0.5


def is_divided(picture: np.ndarray) -> bool:
    """Whether a straight, empty gutter parts the tissue, as it does the panels of a screen."""
    tissue = _tissue(picture)
    for lines in (tissue.sum(axis=0), tissue.sum(axis=1)):
        before = lines.cumsum() / max(lines.sum(), 1)
        broadest = np.minimum(
            np.maximum.accumulate(lines), np.maximum.accumulate(lines[::-1])[::-1]
        )
        if ((lines <= MAX_GUTTER * broadest) & (before > MIN_PART) & (before < 1 - MIN_PART)).any():
            return True
    return False


def _tissue(picture: np.ndarray) -> np.ndarray:
    """The large pieces of speckle, at the working size."""
    size = [max(1, round(side * WORKING_SIDE / max(picture.shape))) for side in picture.shape]
    small = _resized(picture, size)
    flat = ndimage.morphological_gradient(small, 3) < FLAT
    lit = small > small.min() + BLACK
    tissue = ndimage.grey_opening(lit & ~ndimage.maximum_filter(flat, 3), STROKE_PX)
    if not tissue.any():  # A drawing has no speckle.
        tissue = ndimage.grey_opening(lit, STROKE_PX)
    if not tissue.any():
        return tissue
    pieces, _ = ndimage.label(tissue)
    depth = ndimage.distance_transform_cdt(np.pad(tissue, 1))[1:-1, 1:-1]
    bulk = np.bincount(pieces.ravel(), depth.ravel())
    return (bulk >= MIN_BULK * bulk.max())[pieces]


def _closed(tissue: np.ndarray) -> np.ndarray:
    """With its bays and holes filled: the dark chambers, and the thin valves within them."""
    near = ndimage.distance_transform_edt(~np.pad(tissue, GAP_PX + 1)) <= GAP_PX
    closed = ndimage.distance_transform_edt(ndimage.binary_fill_holes(near)) > GAP_PX
    return closed[GAP_PX + 1 : -GAP_PX - 1, GAP_PX + 1 : -GAP_PX - 1]


def _resized(values: np.ndarray, shape: list[int] | tuple[int, ...]) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
