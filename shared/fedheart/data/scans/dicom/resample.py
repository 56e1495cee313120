"""Putting an image on the grid of its stack, when it was acquired on another in the same plane."""

import numpy as np

from fedheart.data.scans.dicom.plane import Plane


def steps_mm(plane: Plane) -> np.ndarray:
    """From one row to the next, and from one column to the next, in LPS."""
    series = plane.series
    return np.reshape(series.orientation, (2, 3))[::-1] * np.array(series.pixel_spacing_mm)[:, None]


def centre_mm(plane: Plane) -> np.ndarray:
    middle = (np.array([plane.series.rows, plane.series.columns]) - 1) / 2
    return plane.position_mm + middle @ steps_mm(plane)


def on_grid_of(plane: Plane, reference: Plane, position_mm: np.ndarray) -> Plane:
    """`plane` as it is once resampled: like `reference`, with its first pixel at `position_mm`."""
    grid = reference.series
    series = plane.series._replace(
        rows=grid.rows,
        columns=grid.columns,
        orientation=grid.orientation,
        pixel_spacing_mm=grid.pixel_spacing_mm,
    )
    return plane._replace(
        series=series, position_mm=tuple(position_mm.tolist()), original=plane.original or plane
    )


def _in_original(plane: Plane, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where pixels, as (row, column), lie in the image as acquired, and whether they lie in it."""
    source = plane.original or plane
    offsets_mm = pixels @ steps_mm(plane) + np.subtract(plane.position_mm, source.position_mm)
    places = offsets_mm @ np.linalg.pinv(steps_mm(source))
    size = np.array([source.series.rows, source.series.columns])
    return places, ((places >= -0.5) & (places <= size - 0.5)).all(axis=-1)


def covers_middle(plane: Plane) -> bool:
    """Whether the image as acquired holds the middle of the grid, where the heart is."""
    corners = np.array([[1, 1], [1, 2], [2, 1], [2, 2]]) / 3
    return bool(_in_original(plane, corners * [plane.series.rows, plane.series.columns])[1].all())


def resampled(values: np.ndarray, plane: Plane) -> np.ndarray:
    """The `values` of `plane.original` on the grid of `plane`, and 0 beyond its field of view."""
    from scipy.ndimage import map_coordinates

    pixels = np.moveaxis(np.indices((plane.series.rows, plane.series.columns)), 0, -1)
    places, inside = _in_original(plane, pixels)
    return map_coordinates(values, np.moveaxis(places, -1, 0), order=1, mode="nearest") * inside
