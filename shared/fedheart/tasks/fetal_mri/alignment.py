"""Affine alignment of a scan to the atlases' space, which knows nothing of the diagnosis."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from fedheart.errors import FedheartError
from fedheart.scans import Scan

GOOD_FIT = 0.75
"""A correlation of detail that ends the search. Below it, all rotations are tried."""
MIN_FIT = 0.4
MIN_OVERLAP = 0.4
"""The share of the smaller of the two images that they must have in common."""
STRETCH_LIMITS = (0.6, 1.6)
MAX_FIELD_MM = 500
MAX_VOXEL_MM = 3
CELLS = 13
"""Across the template, at the coarsest level."""
CANDIDATES = 12
MIN_APART_DEGREES = 45
"""Between candidates, so that one wrong pose and its neighbours cannot take every place."""


@dataclass(frozen=True)
class _Volume:
    """An image smoothed onto cubic voxels along the RAS axes, so stored order plays no part."""

    grey: np.ndarray
    valid: np.ndarray
    origin_mm: np.ndarray
    step_mm: float

    def every(self, stride: int, blur: float = 0) -> "_Volume":
        grey = _smoothed(self.grey, self.valid, blur)[0] if blur else self.grey
        at = (slice(None, None, stride),) * 3
        return _Volume(grey[at], self.valid[at], self.origin_mm, self.step_mm * stride)

    def detail(self) -> "_Volume":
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


def mean_template(scans: Iterable[Scan]) -> Scan:
    """The mean of the atlases' images, from 0 to about 1, on the grid of the first."""
    first, *others = scans
    images = []
    for scan in (first, *others):
        grey = np.maximum(scan.data[..., 0], 0, dtype=np.float32)
        to_scan = np.linalg.solve(_affine(scan), _affine(first)).round(6)
        grey = ndimage.affine_transform(grey, to_scan, output_shape=first.shape, order=1)
        images.append(grey / np.percentile(grey[grey > 0], 99.5))
    mean = np.stack(images).mean(axis=0).astype(np.float32)
    return Scan(mean[..., None], first.affine, first.spacing_mm, "template")


def align(scan: Scan, template: Scan) -> np.ndarray:
    """The 4 × 4 matrix from the template's RAS millimetres to the scan's. It never mirrors."""
    size_mm = np.cbrt(np.linalg.det(_affine(template)) * np.count_nonzero(_valid(template)))
    step_mm = float(abs(size_mm)) / CELLS / 3
    fixed, moving = _volume(template, step_mm), _volume(scan, step_mm)
    coarse = fixed.every(3, blur=1.2), moving.every(1, blur=1.2)
    fine = fixed.detail().every(2), moving.detail()
    search = _Search(coarse[0], coarse[1].every(3))

    def fit(starts: Iterable[np.ndarray]) -> tuple[float, np.ndarray]:
        rough = [
            _refine(*coarse, start, sitk.Similarity3DTransform(), precision=30) for start in starts
        ]
        best = max(rough, key=lambda matrix: _quality(*fine, matrix))
        matrix = _refine(*fine, best, sitk.AffineTransform(3), precision=200)
        return _quality(*fine, matrix), matrix

    upright = search.best_shift(np.eye(3))[1]
    quality, matrix = fit([upright])
    if quality < GOOD_FIT:
        quality, matrix = fit([upright, *search.candidates()])
    if quality < MIN_FIT:
        raise FedheartError(
            f"{scan.name} does not fit the atlases in any pose (correlation {quality:.2f}, where "
            f"{MIN_FIT} is needed). Check that it is a 3D black-blood reconstruction of the "
            "fetal chest, and that its voxel size is right."
        )
    return matrix


def _affine(scan: Scan) -> np.ndarray:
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


def _valid(scan: Scan) -> np.ndarray:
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


def _volume(scan: Scan, step_mm: float) -> _Volume:
    affine, valid = _affine(scan), _valid(scan)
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
    return _Volume(grey, share > 0.6, origin_mm, step_mm)


def _needed(template: _Volume, scan: _Volume) -> float:
    """The share of the template that must lie in the scan."""
    return MIN_OVERLAP * float(np.clip(scan.volume_mm3 / template.volume_mm3, 0.25, 1))


def _rotations() -> Iterator[np.ndarray]:
    """480 rotations spread evenly: a spiral of directions, and 10 turns about each."""
    for number in range(48):
        tilt, azimuth = np.arccos(1 - (2 * number + 1) / 48), number * np.pi * (3 - np.sqrt(5))
        for turn in np.arange(10) * np.pi / 5:
            yield Rotation.from_euler("ZYZ", [azimuth, tilt, turn]).as_matrix()


class _Search:
    """Correlates a turned template with the scan at every shift at once, over valid voxels."""

    def __init__(self, template: _Volume, scan: _Volume) -> None:
        self.template, self.scan = template, scan
        points = template.points_mm()
        self.centre_mm, self.needed = points.mean(axis=0), _needed(template, scan) * len(points)
        reach = int(np.abs(points - self.centre_mm).max() / scan.step_mm) + 1
        self.side = (2 * reach + 1,) * 3
        self.offsets_mm = (np.indices(self.side).reshape(3, -1).T - reach) * scan.step_mm
        # Only shifts that keep the template's centre in the scan count, and those do not wrap.
        self.inside = tuple(slice(reach, reach + n) for n in scan.grey.shape)
        self.shape = [fft.next_fast_len(max(n, reach + 1) + reach, True) for n in scan.grey.shape]
        self.spectra = self._spectra(scan.grey, scan.valid)

    def _spectra(self, grey: np.ndarray, valid: np.ndarray) -> np.ndarray:
        powers = np.stack([valid, valid * grey, valid * grey**2], dtype=np.float32)
        return fft.rfftn(powers, self.shape, axes=(1, 2, 3))

    def candidates(self) -> list[np.ndarray]:
        """The best poses among all rotations."""
        kept: list[np.ndarray] = []
        alike = 1 + 2 * np.cos(np.radians(MIN_APART_DEGREES))  # The trace of that rotation.
        for _, pose in sorted(map(self.best_shift, _rotations()), key=lambda pair: -pair[0]):
            if all(np.sum(pose[:3, :3] * other[:3, :3]) < alike for other in kept):
                kept.append(pose)
        return kept[:CANDIDATES]

    def best_shift(self, rotation: np.ndarray) -> tuple[float, np.ndarray]:
        # Sampled back to front, which turns the convolution into a correlation.
        turned = self.template.sample(self.centre_mm - self.offsets_mm @ rotation)
        ours = self._spectra(*(part.reshape(self.side) for part in turned))
        products = ours[[0, 1, 2, 0, 0, 1]] * self.spectra[[0, 0, 0, 1, 2, 1]]
        n, a, aa, b, bb, ab = fft.irfftn(products, self.shape, axes=(1, 2, 3))[:, *self.inside]
        spread = np.maximum(n * aa - a * a, 0) * np.maximum(n * bb - b * b, 0)
        scores = (n * ab - a * b) / (np.sqrt(spread) + 1e-4 * n * n + 1)
        # A small overlap correlates well by chance.
        scores = np.where(n > self.needed, scores * np.abs(n / max(n.max(), 1)) ** 0.25, -1)
        at = np.array(np.unravel_index(scores.argmax(), scores.shape))
        target_mm = self.scan.origin_mm + at * self.scan.step_mm
        return float(scores.max()), from_matvec(rotation, target_mm - rotation @ self.centre_mm)


def _refine(
    fixed: _Volume,
    moving: _Volume,
    start: np.ndarray,
    transform: sitk.Similarity3DTransform | sitk.AffineTransform,
    precision: int,
) -> np.ndarray:
    """Descend from `start` until a step is under 1 / `precision` of a voxel."""
    transform.SetCenter(fixed.points_mm().mean(axis=0).tolist())
    method = sitk.ImageRegistrationMethod()
    # Only the change from `start` is optimised: ITK's rotation parameters fail near a half turn.
    method.SetMovingInitialTransform(
        sitk.AffineTransform(start[:3, :3].ravel().tolist(), start[:3, 3].tolist())
    )
    method.SetNumberOfWorkUnits(1)  # Threads would add up the metric in a varying order.
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(fixed.itk(fixed.valid.view(np.uint8)))
    method.SetMetricMovingMask(moving.itk(moving.valid.view(np.uint8)))
    method.MetricUseFixedImageGradientFilterOff()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=fixed.step_mm / 2,
        minStep=fixed.step_mm / precision,
        numberOfIterations=precision,
        relaxationFactor=0.7,
        gradientMagnitudeTolerance=1e-9,
    )
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(transform, inPlace=True)
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # A pose that leaves the scan just loses.
    method.Execute(fixed.itk(fixed.grey), moving.itk(moving.grey))
    linear = np.reshape(transform.GetMatrix(), (3, 3))
    return start @ from_matvec(linear, transform.TransformPoint((0, 0, 0)))


def _quality(fixed: _Volume, moving: _Volume, matrix: np.ndarray) -> float:
    """The correlation under `matrix`, or 0 if it mirrors, distorts or leaves the scan."""
    stretches = np.linalg.svd(matrix[:3, :3], compute_uv=False)
    grey, valid = moving.sample(apply_affine(matrix, fixed.points_mm()))
    plausible = STRETCH_LIMITS[0] < stretches.min() and stretches.max() < STRETCH_LIMITS[1]
    if not plausible or np.linalg.det(matrix) < 0 or valid.mean() < _needed(fixed, moving):
        return 0.0
    pair = fixed.grey[fixed.valid][valid], grey[valid]
    return float(np.corrcoef(*pair)[0, 1]) if np.ptp(pair[1]) else 0.0
