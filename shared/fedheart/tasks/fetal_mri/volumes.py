"""A scan as alignment needs it: checked, and smoothed onto cubic voxels."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from fedheart.core.errors import FedheartError
from fedheart.data.scans.scan import Scan

MAX_FIELD_MM = 500
MAX_VOXEL_MM = 3
CELLS = 13
"""Across the template, at the coarsest level."""


@dataclass(frozen=True)
class Volume:
    """An image smoothed onto cubic voxels along the RAS axes, so stored order plays no part."""

    grey: np.ndarray
    valid: np.ndarray
    origin_mm: np.ndarray
    step_mm: float

    def every(self, stride: int, blur: float = 0) -> "Volume":
        grey = _smoothed(self.grey, self.valid, blur)[0] if blur else self.grey
        at = (slice(None, None, stride),) * 3
        return Volume(grey[at], self.valid[at], self.origin_mm, self.step_mm * stride)

    def detail(self) -> "Volume":
        """Without its broad shading, in which two bright lungs match in many a wrong pose."""
        grey = self.grey - _smoothed(self.grey, self.valid, 3)[0]
        # Near an edge the shading is judged from one side, which would pull the fit inward.
        return replace(self, grey=grey, valid=ndimage.binary_erosion(self.valid, iterations=2))

    @property
    def volume_mm3(self) -> float:
        return np.count_nonzero(self.valid) * self.step_mm**3

    def points_mm(self) -> np.ndarray:
        return np.argwhere(self.valid) * self.step_mm + self.origin_mm

    def sample(self, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        at = ((points_mm - self.origin_mm) / self.step_mm).T
        valid = ndimage.map_coordinates(self.valid, at, order=0)
        return ndimage.map_coordinates(self.grey, at, order=1, mode="nearest"), valid

    def itk(self, voxels: np.ndarray) -> sitk.Image:
        image = sitk.GetImageFromArray(voxels.T)
        image.SetOrigin(self.origin_mm.tolist())
        image.SetSpacing([self.step_mm] * 3)
        return image


def affine_of(scan: Scan) -> np.ndarray:
    if scan.affine is None or None in scan.spacing_mm:
        raise FedheartError(
            f"{scan.name} does not state its orientation and voxel size, so left and right are "
            "unknown. Export it as a 3D image with its geometry."
        )
    if scan.frames > 1:
        raise FedheartError(f"{scan.name} has {scan.frames} frames. Give one 3D reconstruction.")
    if (longest_mm := voxel_sizes(scan.affine).max()) > MAX_VOXEL_MM:
        raise FedheartError(
            f"{scan.name} has voxels {longest_mm:.3g} mm long, which cannot show fetal vessels. "
            f"Give a 3D reconstruction with voxels of {MAX_VOXEL_MM} mm at most."
        )
    return scan.affine


def valid_voxels(scan: Scan) -> np.ndarray:
    """Reconstructions are padded with 0 or -1, and the padding's edge is no anatomy."""
    data = scan.data[..., 0]
    if not np.isfinite(data).all():
        raise FedheartError(f"{scan.name} holds NaN or infinite values. Export it again.")
    valid = (data != 0) & (data > data.min())
    if not valid.any():
        raise FedheartError(f"{scan.name} is blank. Export it again.")
    return valid


def _smoothed(
    grey: np.ndarray, valid: np.ndarray, sigma: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The local mean of the valid voxels, and the share of voxels that are valid."""
    total, share = (
        ndimage.gaussian_filter(part, sigma, output=np.float32, truncate=3)
        for part in (grey * valid, valid)
    )
    return total / np.maximum(share, 1e-6), share


def volume_of(scan: Scan, step_mm: float) -> Volume:
    affine, valid = affine_of(scan), valid_voxels(scan)
    (box,) = ndimage.find_objects(valid.view(np.uint8))
    affine = affine @ from_matvec(np.eye(3), [side.start for side in box])
    grey, valid = scan.data[..., 0][box].astype(np.float32), valid[box]
    last = np.array(grey.shape) - 1
    extent_mm = np.abs(affine[:3, :3]) @ last
    if (last * voxel_sizes(affine)).max() > MAX_FIELD_MM:
        raise FedheartError(
            f"{scan.name} is over {MAX_FIELD_MM} mm across. Check its voxel size, or crop it to "
            "the fetal chest."
        )
    if (last * voxel_sizes(affine)).min() < CELLS * step_mm:
        raise FedheartError(
            f"{scan.name} covers less than {CELLS * step_mm:.0f} mm along one axis, too little "
            "to align. Check its voxel size, and give the whole reconstruction."
        )
    low, high = np.percentile(grey[valid], [0.5, 99.5])
    grey = (np.clip(grey, low, high) - low) / ((high - low) or 1)
    grey, share = _smoothed(grey, valid, 0.7 * step_mm / voxel_sizes(affine))
    shape = (extent_mm / step_mm + 1e-3).astype(int) + 1
    origin_mm = apply_affine(affine, last / 2) - (shape - 1) * step_mm / 2
    to_scan = np.linalg.solve(affine, from_matvec(np.eye(3) * step_mm, origin_mm))
    grey = ndimage.affine_transform(grey, to_scan, output_shape=shape, order=1, mode="nearest")
    share = ndimage.affine_transform(share, to_scan, output_shape=shape, order=1)
    return Volume(grey, share > 0.6, origin_mm, step_mm)
