"""The search for a scan's rough pose, over all rotations and shifts."""

from collections.abc import Iterator

import numpy as np
from nibabel.affines import from_matvec
from scipy import fft
from scipy.spatial.transform import Rotation

from fedheart.tasks.fetal_mri.volumes import Volume

MIN_OVERLAP = 0.4
"""The share of the smaller of the two images that they must have in common."""
CANDIDATES = 12
MIN_APART_DEGREES = 45
"""Between candidates, so that one wrong pose and its neighbours cannot take every place."""


def overlap_needed(template: Volume, scan: Volume) -> float:
    """The share of the template that must lie in the scan."""
    return MIN_OVERLAP * float(np.clip(scan.volume_mm3 / template.volume_mm3, 0.25, 1))


def _rotations() -> Iterator[np.ndarray]:
    """480 rotations spread evenly: a spiral of directions, and 10 turns about each."""
    for number in range(48):
        tilt, azimuth = np.arccos(1 - (2 * number + 1) / 48), number * np.pi * (3 - np.sqrt(5))
        for turn in np.arange(10) * np.pi / 5:
            yield Rotation.from_euler("ZYZ", [azimuth, tilt, turn]).as_matrix()


class Search:
    """Correlates a turned template with the scan at every shift at once, over valid voxels."""

    def __init__(self, template: Volume, scan: Volume) -> None:
        self.template, self.scan = template, scan
        points = template.points_mm()
        self.centre_mm, self.needed = (
            points.mean(axis=0),
            overlap_needed(template, scan) * len(points),
        )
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

    def candidates(self, *, mirrored: bool = False) -> list[np.ndarray]:
        """The best poses among all rotations, of the template or of its mirror image."""
        turns = (-turn if mirrored else turn for turn in _rotations())
        kept: list[np.ndarray] = []
        alike = 1 + 2 * np.cos(np.radians(MIN_APART_DEGREES))  # The trace of that rotation.
        for _, pose in sorted(map(self.best_shift, turns), key=lambda pair: -pair[0]):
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
