"""Reading label files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fedheart.errors import FedheartError
from fedheart.scans.formats import format_of, read_file
from fedheart.scans.grid import onto_grid
from fedheart.scans.scan import Scan, reading

MAX_LABEL_VALUE = 65535
INTEGER_TOLERANCE = 0.1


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

    def values(self) -> list[int]:
        """The values in use, without the background."""
        return sorted({int(v) for layer in self.layers for v in np.unique(_foreground(layer))})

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
        segments = []
        for layer in self.layers:
            sizes = np.bincount(_foreground(layer))
            segments += [(sizes[v], v, layer) for v in np.flatnonzero(sizes).tolist()]
        for _, value, layer in sorted(segments, key=lambda segment: (-segment[0], segment[1])):
            if value in new_values:
                np.copyto(painted, dtype.type(new_values[value]), where=layer == value)
        return painted


def _foreground(layer: np.ndarray) -> np.ndarray:
    flat = layer.ravel(order="K")
    return flat[flat != 0]


def read_labels(path: Path | str, onto: Scan | None = None) -> LabelMap:
    """Read a label file, on its own grid or on the axes of the scan that it belongs to."""
    path = Path(path)
    with reading(path):
        if not path.exists():
            raise FedheartError(f"{path} does not exist.")
        # SEG
        labels = _read(path)
        return labels if onto is None else labels.onto(onto)


def _read(path: Path) -> LabelMap:
    if format_of(path) == "picture":
        from fedheart.scans.picture import read_picture_labels

        grid = read_picture_labels(path)
    else:
        grid = read_file(path)
    grid = replace(grid, data=_integers(grid.data), name=path.name)
    if grid.format == "nrrd":
        from fedheart.scans.nrrd import segments_of

        if segments := segments_of(grid.header):
            return _from_slicer(grid, segments)
    return LabelMap(grid, (grid.data,))


def _from_slicer(grid: Scan, segments: list[tuple[str, int, int]]) -> LabelMap:
    layers = [grid.data[..., [index]] for index in range(grid.frames)]
    if len(layers) == 1:
        names = {value: name for name, _, value in segments}
    else:  # Each layer counts from 1, so segments take their place in the list instead.
        names = {number: name for number, (name, _, _) in enumerate(segments, 1)}
        tables = np.zeros((len(layers), MAX_LABEL_VALUE + 1), np.min_scalar_type(len(segments)))
        for number, (_, layer, value) in enumerate(segments, 1):
            tables[layer, value] = number
        layers = [table[layer] for table, layer in zip(tables, layers, strict=True)]
    return LabelMap(replace(grid, data=layers[0]), tuple(layers), names, cropped=True)


def _integers(data: np.ndarray) -> np.ndarray:
    if data.dtype == np.uint8:
        return data
    if data.dtype.kind == "f":
        whole = np.rint(data)
        if not (near := np.abs(data - whole) <= INTEGER_TOLERANCE).all():
            raise FedheartError(
                f"it holds {data[~near][0]:.3g}, which is not a label value. Export the labels "
                "as whole numbers, resampled by nearest neighbour if at all."
            )
        data = whole
    low, high = data.min(), data.max()
    if low < 0 or high > MAX_LABEL_VALUE:
        raise FedheartError(
            f"its values run from {low:g} to {high:g}, and labels from 0 to {MAX_LABEL_VALUE}. "
            "Check that it is a label file."
        )
    return data.astype(np.min_scalar_type(int(high)))
