"""A curved probe's picture of a phantom: a fan with speckle, shadows and burned-in text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from fedheart.tasks.fetal_echo.phantoms.chest import BONE, LUNG, Cut, Fetus

BEAMS, DEPTHS = 192, 224
NEAR, FAR = 1.1, 2.1
"""The fan's radii, in heights of the picture."""


@dataclass(frozen=True)
class EchoScanner:
    size: tuple[int, int]
    half_angle_deg: float
    grain: float
    """The width of the speckle, in beams."""
    speckle: float
    gamma: float
    shadow: float
    """How fast bone weakens the beam."""


@dataclass(frozen=True)
class Lie:
    """How the chest lies in the picture: any way round, and seen from the head or the feet."""

    centre: np.ndarray
    matrix: np.ndarray
    waves: np.ndarray

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Lie":
        angle = rng.uniform(0, 2 * math.pi)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        radii = rng.uniform(0.37, 0.46) * rng.uniform(0.95, 1.05, 2) * (rng.choice([-1, 1]), 1)
        centre = rng.uniform(-0.06, 0.06, 2) + np.array([0, (NEAR + FAR) / 2])
        return cls(centre, turn / radii[:, None], rng.normal(0, 2, (2, 3)))

    def in_chest(self, points: np.ndarray) -> np.ndarray:
        """From (2, ...) in the picture to the chest's axes, with a smooth distortion."""
        x, y = np.tensordot(self.matrix, points - self.centre[:, None, None], 1)
        bends = [0.05 * np.sin(a * x + b * y + c) for a, b, c in self.waves]
        return np.array([x + bends[0], y + bends[1]], np.float32)


def phantom_loop(
    fetus: Fetus,
    view: str,
    scanner: EchoScanner,
    squeezes: Sequence[float],
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels and labels, both uint8 (x, y, frames), with a frame for each of `squeezes`."""
    lie, half = Lie.drawn(rng), math.radians(scanner.half_angle_deg)
    angles, radii = np.meshgrid(
        np.linspace(-half, half, BEAMS), np.linspace(NEAR, FAR, DEPTHS), indexing="ij"
    )
    along_beams = lie.in_chest(radii * np.array([np.sin(angles), np.cos(angles)]))
    width, height = scanner.size
    x, y = (np.indices(scanner.size) - np.array([width / 2, 0])[:, None, None]) / (0.94 * height)
    y += NEAR - 0.05
    beam = (np.arctan2(x, y) / half + 1) / 2 * (BEAMS - 1)
    depth = (np.hypot(x, y) - NEAR) / (FAR - NEAR) * (DEPTHS - 1)
    in_fan = (beam >= 0) & (beam <= BEAMS - 1) & (depth >= 0) & (depth <= DEPTHS - 1)
    mother = ndimage.zoom(rng.normal(size=(6, 7)), (BEAMS / 6, DEPTHS / 7))
    gain, text = rng.uniform(0.8, 1.15), _text(scanner.size, rng)
    pictures, labels = [], []
    for squeeze in squeezes:
        cut = Cut(fetus, view, squeeze, *along_beams)
        outside = (cut.radius > 1.1) & (mother + 4 * (cut.radius - 1.35) > 0)
        echo = np.where(outside, LUNG * (1 + 0.25 * mother), cut.echo)
        shown = (gain * _received(echo, cut.echo == np.float32(BONE), scanner, rng)).clip(
            0, 1
        ) ** scanner.gamma
        fan = 255 * ndimage.map_coordinates(shown, [beam, depth], order=1)
        pictures.append(np.where(in_fan, fan, text).astype(np.uint8))
        labels.append(Cut(fetus, view, squeeze, *lie.in_chest(np.array([x, y]))).labels * in_fan)
    return np.stack(pictures, -1), np.stack(labels, -1)


def _received(
    echo: np.ndarray, bone: np.ndarray, scanner: EchoScanner, rng: np.random.Generator
) -> np.ndarray:
    """By beam and depth: blurred, shadowed behind bone, and with Rayleigh speckle."""
    bone_passed = ndimage.gaussian_filter1d(bone.cumsum(1, np.float32), 1.5, axis=0)
    shadow = 0.25 + 0.75 * np.exp(-scanner.shadow * bone_passed)
    blur = (scanner.grain, 0.8)
    envelope = np.hypot(*ndimage.gaussian_filter(rng.normal(size=(2, *echo.shape)), (0, *blur)))
    speckle = (envelope / envelope.mean()) ** scanner.speckle
    return (ndimage.gaussian_filter(echo, blur) * shadow + 0.03) * speckle


def _text(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    picture = Image.new("L", size)
    draw = ImageDraw.Draw(picture)
    draw.text((3, 2), f"PHANTOM\n{rng.integers(10**5):05}", 255)
    draw.text((size[0] - 34, 2), f"Gn {rng.integers(10)}\n{rng.integers(30, 90)}Hz", 255)
    return np.asarray(picture).T
