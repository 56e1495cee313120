"""A voxel grid laid over the anatomy, through a pose and a smooth warp."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SPACING_MM = 0.75
CENTRE_MM = np.array([0, 2, -3])
"""The point of the anatomy that a field of view is aimed at."""
FAR_MM = 2.0
"""Distances from a tube's wall are exact up to half of this."""


@dataclass(frozen=True)
class Waves:
    """A smooth random field of one or several components: a sum of plane waves."""

    frequencies: np.ndarray
    phases: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def draw(
        cls, rng: np.random.Generator, components: int, sd: float, wavelength_mm: float
    ) -> "Waves":
        count = 6
        directions = rng.normal(size=(3, count))
        lengths = np.linalg.norm(directions, axis=0) * rng.uniform(0.7, 1.4, count) * wavelength_mm
        amplitudes = rng.choice([-1, 1], (count, components)) * sd * np.sqrt(2 / count)
        parts = 2 * np.pi * directions / lengths, rng.uniform(0, 2 * np.pi, count), amplitudes
        return cls(*(part.astype(np.float32) for part in parts))

    def __call__(self, points_mm: np.ndarray) -> np.ndarray:
        return np.sin(points_mm @ self.frequencies + self.phases) @ self.amplitudes


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, int, int]
    pose: np.ndarray
    """From the anatomy's millimetres to the grid's, which count from its first voxel."""
    warp: Waves | None = None

    @cached_property
    def points_mm(self) -> np.ndarray:
        return np.indices(self.shape, np.float32).reshape(3, -1).T * np.float32(SPACING_MM)

    def anatomy_mm(self) -> np.ndarray:
        """Where each voxel lies in the anatomy: x, y and z, each in the grid's shape."""
        points = self.points_mm
        if self.warp:
            points = points + self.warp(points)
        back = np.linalg.inv(self.pose).astype(np.float32)
        return (back[:3, :3] @ points.T + back[:3, 3:]).reshape(3, *self.shape)

    def field(self, waves: Waves) -> np.ndarray:
        return waves(self.points_mm).reshape(self.shape)

    def wall_mm(self, *tubes: np.ndarray) -> np.ndarray:
        """Each voxel's distance from the nearest wall of `tubes`, negative inside."""
        distances = np.full(np.prod(self.shape), FAR_MM, np.float32)
        size = np.cbrt(np.linalg.det(self.pose))
        for tube in tubes:
            centres, radii = self._place(tube[:, :3]), (tube[:, 3] * size).astype(np.float32)
            reach = int(np.ceil((radii.max() + FAR_MM / 4) / SPACING_MM))
            near = np.rint(centres / SPACING_MM).astype(int)[..., None] + np.r_[-reach : reach + 1]
            near = near.clip(0, np.array(self.shape)[:, None] - 1)
            squares = np.square(near * SPACING_MM - centres[..., None]).astype(np.float32)
            lengths = np.sqrt(_outer_sum(squares)) - radii[:, None]
            strides = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])
            np.minimum.at(distances, _outer_sum(near * strides[:, None]).ravel(), lengths.ravel())
        return distances.reshape(self.shape)

    def _place(self, anatomy_mm: np.ndarray) -> np.ndarray:
        posed = points = anatomy_mm @ self.pose[:3, :3].T + self.pose[:3, 3]
        if self.warp:
            for _ in range(8):  # The warp runs from the grid to the anatomy; this inverts it.
                points = posed - self.warp(points)
        return points


def _outer_sum(rows: np.ndarray) -> np.ndarray:
    """From (n, 3, k), the k³ sums of one value from each of the three."""
    x, y, z = rows[:, 0, :, None, None], rows[:, 1, None, :, None], rows[:, 2, None, None, :]
    return (x + y + z).reshape(len(rows), -1)


def aimed(shape: tuple[int, int, int], linear: np.ndarray, miss_mm: np.ndarray) -> np.ndarray:
    """The pose that puts `CENTRE_MM` at `miss_mm` from the middle of a grid."""
    pose = np.eye(4)
    pose[:3, :3] = linear
    pose[:3, 3] = (np.array(shape) - 1) * SPACING_MM / 2 + miss_mm - linear @ CENTRE_MM
    return pose
