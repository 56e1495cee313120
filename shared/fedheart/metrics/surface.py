"""Distances between the surfaces of labelled structures."""

from collections.abc import Sequence

import numpy as np


class Surfaces:
    """The labelled voxels that share a face with another value or the array's edge."""

    def __init__(self, labels: np.ndarray, spacing_mm: Sequence[float]) -> None:
        padded = np.zeros([side + 2 for side in labels.shape], labels.dtype)
        padded[(slice(1, -1),) * labels.ndim] = labels
        # Flattened, a step along any axis is one shift of the whole array.
        flat, edge = padded.ravel(), np.zeros(padded.size, bool)
        for step in (stride // padded.itemsize for stride in padded.strides):
            differs = flat[step:] != flat[:-step]
            edge[step:] |= differs
            edge[:-step] |= differs
        self._indices = np.flatnonzero(edge & (flat != 0))
        self._values = flat[self._indices]
        self._on_surface = flat * edge
        self._shape, self._spacing_mm = padded.shape, spacing_mm

    def distances_mm(self, value: int, target: "Surfaces") -> np.ndarray:
        """From each voxel of one structure's surface to the nearest of its surface in `target`."""
        from scipy.spatial import KDTree  # Its import is slow, and most commands never get here.

        own = self._indices[self._values == value]
        # Shared voxels are at distance 0, and in a good prediction they are most of the surface.
        apart = own[target._on_surface[own] != value]
        distances = np.zeros(len(own))
        if len(apart):
            points = self._points_mm(target._indices[target._values == value])
            tree = KDTree(points, 48, compact_nodes=False, balanced_tree=False)
            distances[: len(apart)] = tree.query(self._points_mm(apart))[0]
        return distances

    def _points_mm(self, indices: np.ndarray) -> np.ndarray:
        return np.column_stack(np.unravel_index(indices, self._shape)) * self._spacing_mm
