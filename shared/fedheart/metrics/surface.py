"""Distances between the surfaces of two masks."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree


def surface(mask: np.ndarray) -> np.ndarray:
    """The voxels of `mask` that share a face with the background or the array's edge."""
    padded = np.pad(mask, 1)
    inner = mask.copy()
    for axis in range(mask.ndim):
        for shifted in (slice(None, -2), slice(2, None)):
            inner &= padded[tuple(shifted if a == axis else slice(1, -1) for a in range(mask.ndim))]
    return mask ^ inner


def distances_mm(source: np.ndarray, target: np.ndarray, spacing_mm: Sequence[float]) -> np.ndarray:
    """From each voxel of the surface `source` to the nearest of the surface `target`."""
    # Shared voxels are at distance 0, and in a good prediction they are most of the surface.
    apart = _points_mm(source & ~target, spacing_mm)
    distances = np.zeros(np.count_nonzero(source))
    if len(apart):
        tree = KDTree(_points_mm(target, spacing_mm), 32, compact_nodes=False, balanced_tree=False)
        distances[: len(apart)] = tree.query(apart)[0]
    return distances


def _points_mm(mask: np.ndarray, spacing_mm: Sequence[float]) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(mask), mask.shape)) * spacing_mm
