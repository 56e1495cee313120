"""Centre lines, and a vessel's diameter along them."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

STEP_MM = 0.75
MAX_SECTION_SAMPLES = 41
"""Across a cross-section."""


@dataclass(frozen=True)
class CentreLine:
    points_mm: np.ndarray
    """Evenly spaced, and short of both ends, where a cross-section means nothing."""
    diameters_mm: np.ndarray
    """Of the circle with the area of the cross-section at each point."""


def centre_line(
    mask: np.ndarray, spacing_mm: np.ndarray, ends: tuple[np.ndarray, np.ndarray] | None = None
) -> CentreLine:
    """The path farthest from the wall of a connected mask, from end to end.

    `ends` are a voxel's index and a mask of the voxels at which to stop. Without them, the path
    joins the two voxels that lie farthest apart along the vessel.
    """
    from skimage.graph import MCP_Geometric  # Its import would slow every command.

    (box,) = ndimage.find_objects(mask.view(np.uint8))
    corner = np.array([side.start for side in box]) - 1
    mask = np.pad(mask[box], 1)
    depth_mm = ndimage.distance_transform_edt(mask, sampling=spacing_mm)

    def search(costs: np.ndarray, start: np.ndarray) -> tuple[MCP_Geometric, np.ndarray]:
        paths = MCP_Geometric(np.where(mask, costs, -1), sampling=tuple(spacing_mm))
        return paths, paths.find_costs([tuple(start)])[0]

    def farthest(start: np.ndarray) -> np.ndarray:
        return np.argwhere(mask)[search(np.ones(mask.shape), start)[1][mask].argmax()]

    if ends is None:
        start = farthest(np.argwhere(mask)[depth_mm[mask].argmax()])
        stops = farthest(start)[None]
    else:
        start, stops = ends[0] - corner, np.argwhere(ends[1]) - corner
    paths, totals = search(1 / np.maximum(depth_mm, 1e-3) ** 3, start)
    path = np.array(paths.traceback(tuple(stops[totals[*stops.T].argmin()])))
    points = _evenly(path * spacing_mm)
    tangents = np.gradient(points, axis=0)
    # The path starts and stops at the wall, and takes about a radius to reach the middle.
    radius_mm = float(np.median(depth_mm[*path.T]))
    trim = min(round(1.5 * radius_mm / STEP_MM), (len(points) - 1) // 3)
    kept = slice(trim, len(points) - trim)
    reach_mm = 2 * float(depth_mm.max())
    areas = _sections_mm2(mask, spacing_mm, points[kept], tangents[kept], reach_mm)
    diameters = 2 * np.sqrt(ndimage.uniform_filter1d(areas, 3, mode="nearest").clip(0) / np.pi)
    return CentreLine(points[kept] + corner * spacing_mm, diameters)


def _evenly(path_mm: np.ndarray) -> np.ndarray:
    along = np.concatenate([[0], np.linalg.norm(np.diff(path_mm, axis=0), axis=1).cumsum()])
    at = np.linspace(0, along[-1], int(along[-1] / STEP_MM) + 2)
    points = np.column_stack([np.interp(at, along, axis) for axis in path_mm.T])
    return ndimage.gaussian_filter1d(points, 1.5, axis=0, mode="nearest")


def _sections_mm2(
    mask: np.ndarray, spacing_mm: np.ndarray, at: np.ndarray, tangents: np.ndarray, reach_mm: float
) -> np.ndarray:
    """The area across the vessel at each point, of the part that the point lies in."""
    _, _, bases = np.linalg.svd(tangents[:, None])  # Rows 1 and 2 lie across the tangent.
    half = min(int(reach_mm / (spacing_mm.min() / 2)) + 1, MAX_SECTION_SAMPLES // 2)
    offsets, step_mm = np.linspace(-reach_mm, reach_mm, 2 * half + 1, retstep=True)
    plane = np.stack(np.meshgrid(offsets, offsets), axis=-1)
    samples = at[:, None, None] + plane @ bases[:, None, 1:]
    filled = ndimage.map_coordinates(
        mask, np.moveaxis(samples / spacing_mm, -1, 0), np.float32, order=1
    )
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = True
    parts, _ = ndimage.label(filled > 0.02, in_plane)
    own = parts == parts[:, half, half, None, None]
    return (filled * own).sum(axis=(1, 2)) * step_mm**2
