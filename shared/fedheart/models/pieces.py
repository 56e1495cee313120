"""Erasing stray pieces of a label map."""

import numpy as np
from scipy import ndimage


def erase_small_pieces(labels: np.ndarray, share: float) -> None:
    """Erase, in place, each connected piece under `share` of its label's largest."""
    for value, box in enumerate(ndimage.find_objects(labels) if share else (), start=1):
        if box is not None:
            pieces, _ = ndimage.label(labels[box] == value, np.ones((3,) * labels.ndim))
            sizes = np.bincount(pieces.ravel())
            small = sizes < share * sizes[1:].max()
            small[0] = False
            labels[box][small[pieces]] = 0
