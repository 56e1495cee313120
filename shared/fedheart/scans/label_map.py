"""Labels in memory."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from fedheart.scans.grid import onto_grid
from fedheart.scans.scan import Scan

MAX_LABEL_VALUE = 65535


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A label file. Segments that overlap lie in separate layers, under distinct values."""

    grid: Scan
    layers: tuple[np.ndarray, ...]
    """Unsigned integers on the axes x, y, z and time."""
    names: Mapping[int, str] = field(default_factory=dict)
    """What the file itself calls its values."""
    cropped: bool = False
    """Whether the format may store only the part of the grid that is labelled."""

    @property
    def frames(self) -> int:
        return self.layers[0].shape[3]

    def voxels(self) -> dict[int, int]:
        """How many voxels each value in use has, without the background."""
        counts = Counter[int]()
        for layer in self.layers:
            counts.update(_sizes(layer))
        return dict(sorted(counts.items()))

    def values(self) -> list[int]:
        return list(self.voxels())

    def labelled_frames(self) -> list[int]:
        used = np.any([layer.any(axis=(0, 1, 2)) for layer in self.layers], axis=0)
        return np.flatnonzero(used).tolist()

    def frame(self, t: int) -> "LabelMap":
        layers = tuple(layer[..., t, None] for layer in self.layers)
        return replace(self, grid=self.grid.frame(t), layers=layers)

    def onto(self, image: Scan) -> "LabelMap":
        """The same labels on the axes of `image`, whose grid they must share."""
        layers = tuple(
            onto_grid(replace(self.grid, data=layer), image, cropped=self.cropped)
            for layer in self.layers
        )
        return replace(self, grid=replace(image, data=layers[0], sources=None), layers=layers)

    def paint(self, new_values: Mapping[int, int]) -> np.ndarray:
        """One array with each value replaced, and values that are not listed set to 0.

        Where segments overlap, the smaller keeps the shared voxels: a cavity drawn inside a
        filled outer contour leaves the wall.
        """
        dtype = np.min_scalar_type(max(new_values.values(), default=0))
        painted = np.zeros_like(self.layers[0], dtype)
        sizes = self.voxels()
        for value in sorted(sizes.keys() & new_values, key=lambda value: (-sizes[value], value)):
            for layer in self.layers:
                np.copyto(painted, dtype.type(new_values[value]), where=layer == value)
        return painted


def _sizes(layer: np.ndarray) -> dict[int, int]:
    flat = layer.ravel(order="K")
    return {value: n for value, n in enumerate(np.bincount(flat[flat != 0]).tolist()) if n}
