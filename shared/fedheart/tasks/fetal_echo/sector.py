"""Finding the imaging region in an ultrasound picture, so that the text around it can be blanked.

PNG and JPEG do not say where the region is, and DICOM gives a box whose corners hold text too.
Tissue differs from the rest in two ways: speckle is never flat, and it comes in large pieces.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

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


def imaging_region(picture: np.ndarray) -> np.ndarray:
    """Where a 2D picture, with black at 0 and white at 1, shows tissue. It may be nowhere."""
    size = [max(1, round(side * WORKING_SIDE / max(picture.shape))) for side in picture.shape]
    small = _resized(picture, size)
    flat = ndimage.morphological_gradient(small, 3) < FLAT
    lit = small > small.min() + BLACK
    tissue = ndimage.grey_opening(lit & ~ndimage.maximum_filter(flat, 3), STROKE_PX)
    if not tissue.any():  # A drawing has no speckle.
        tissue = ndimage.grey_opening(lit, STROKE_PX)
    if not tissue.any():
        return np.zeros(picture.shape, bool)
    pieces, _ = ndimage.label(tissue)
    depth = ndimage.distance_transform_cdt(np.pad(tissue, 1))[1:-1, 1:-1]
    bulk = np.bincount(pieces.ravel(), depth.ravel())
    region = _closed((bulk >= MIN_BULK * bulk.max())[pieces])
    return _resized(region, picture.shape) > 0.5


def _closed(tissue: np.ndarray) -> np.ndarray:
    """With its bays and holes filled: the dark chambers, and the thin valves within them."""
    near = ndimage.distance_transform_edt(~np.pad(tissue, GAP_PX + 1)) <= GAP_PX
    closed = ndimage.distance_transform_edt(ndimage.binary_fill_holes(near)) > GAP_PX
    return closed[GAP_PX + 1 : -GAP_PX - 1, GAP_PX + 1 : -GAP_PX - 1]


def _resized(values: np.ndarray, shape: list[int] | tuple[int, ...]) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))
