"""Phantom short-axis cines. They test the software, and say nothing of accuracy on patients.

A phantom is a chest with lungs, liver and aorta around a heart whose size, wall and contraction
follow its diagnosis. Lengths are in millimetres; z runs from the base to the apex.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

RV, MYO, LV = 1, 2, 3
FIELD_OF_VIEW_MM = 230
RV_WALL_MM = 3
RV_DESCENT = 0.09
"""How far the tricuspid valve moves towards the apex in systole, as a share of the length."""


@dataclass(frozen=True)
class Scanner:
    spacing_mm: tuple[float, float, float]
    blood: float
    muscle: float
    fat: float
    noise: float


@dataclass(frozen=True)
class Heart:
    """At end-diastole. Each squeeze is the factor on a radius at end-systole."""

    lv_radius: float = 25
    wall: float = 8
    lv_squeeze: float = 0.65
    rv_radius: float = 30
    rv_squeeze: float = 0.78
    infarct: float = 0
    """How much of its thickness and motion one side of the wall has lost."""


HEARTS = {
    "NOR": Heart(),
    "DCM": Heart(lv_radius=35, wall=7.5, lv_squeeze=0.92, rv_squeeze=0.88),
    "HCM": Heart(lv_radius=23, wall=15, lv_squeeze=0.55),
    "MINF": Heart(lv_radius=29, lv_squeeze=0.7, infarct=0.8),
    "RV": Heart(lv_radius=23, rv_radius=40, rv_squeeze=0.92),
}


def phantom_cine(
    diagnosis: str, scanner: Scanner, contractions: list[float], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One patient's image and labels (x, y, z, t). A contraction is 0 at ED and 1 at ES."""
    typical = vars(HEARTS[diagnosis])
    heart = Heart(**{key: value * rng.uniform(0.95, 1.05) for key, value in typical.items()})
    dx, dy, dz = scanner.spacing_mm
    length = rng.uniform(68, 82)
    x, y, z = np.meshgrid(
        np.arange(-FIELD_OF_VIEW_MM / 2, FIELD_OF_VIEW_MM / 2, dx, dtype=np.float32),
        np.arange(-FIELD_OF_VIEW_MM / 2, FIELD_OF_VIEW_MM / 2, dy, dtype=np.float32),
        np.arange(0, length + 1.5 * dz, dz, dtype=np.float32),
        indexing="ij",
    )
    # In the heart's own frame: any way round, off centre, and not quite regular.
    plane = (x + 1j * y - complex(*rng.uniform(-15, 15, 2))) * np.exp(2j * np.pi * rng.random())
    plane = plane + 1.5 * (_smooth(x.shape, 6, rng) + 1j * _smooth(x.shape, 6, rng))
    plane = plane.conj() if rng.random() < 0.5 else plane
    chest = _chest(plane, z, scanner, rng)
    bias = np.exp(0.12 * _smooth(x.shape, 3, rng))
    images, labels = [], []
    for contraction in contractions:
        frame, muscle = _heart(plane, z / length, heart, contraction)
        tissue = np.choose(frame, [chest, 0.92 * scanner.blood, scanner.muscle, scanner.blood])
        tissue[muscle] = scanner.muscle
        signal = ndimage.gaussian_filter(tissue * bias, (0.7, 0.7, 0))
        noise = rng.normal(0, scanner.noise, (2, *x.shape))
        images.append(np.hypot(signal + noise[0], noise[1]) * 400)
        labels.append(frame)
    return np.stack(images, -1).astype(np.int16), np.stack(labels, -1)


def _heart(
    plane: np.ndarray, depth: np.ndarray, heart: Heart, contraction: float
) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and the muscle that is not `MYO`: the papillary muscles and the RV's wall."""

    def taper(end: float) -> np.ndarray:
        return np.sqrt(np.clip(1 - (depth / end) ** 3, 0, None))

    scar = heart.infarct * np.clip(np.cos(np.angle(plane) - 1), 0, None)
    cavity = heart.lv_radius * (1 - contraction * (1 - heart.lv_squeeze) * (1 - scar))
    muscle_area = (heart.lv_radius + heart.wall * (1 - scar / 2)) ** 2 - heart.lv_radius**2
    outside = np.sqrt(cavity**2 + muscle_area) * taper(1.08)
    cavity = cavity * taper(0.98)
    rv_size = heart.rv_radius * (1 - contraction * (1 - heart.rv_squeeze)) * taper(0.9)
    rv_size = rv_size * np.clip(1 + (depth - RV_DESCENT * contraction) / (RV_DESCENT / 2), 0, 1)
    from_rv = plane + 0.8 * outside
    labels = np.zeros(plane.shape, np.uint8)
    beyond_rv = np.hypot(from_rv.real, from_rv.imag / 1.25) - rv_size
    labels[beyond_rv < 0] = RV
    labels[abs(plane) < outside] = MYO
    labels[abs(plane) < cavity] = LV
    nearest = np.minimum(*(abs(plane - 0.65 * cavity * np.exp(turn)) for turn in (0.9j, -0.9j)))
    papillary = (nearest < 3.5) & (labels == LV) & (abs(depth - 0.5) < 0.25)
    return labels, papillary | ((beyond_rv < RV_WALL_MM) & (rv_size > 0) & (labels == 0))


def _chest(
    plane: np.ndarray, z: np.ndarray, scanner: Scanner, rng: np.random.Generator
) -> np.ndarray:
    def ellipse(centre: complex, across: float, along: float) -> np.ndarray:
        return np.hypot((plane - centre).real / across, (plane - centre).imag / along) < 1

    chest = np.where(ellipse(0, 125, 105), scanner.fat, 0)
    chest[ellipse(0, 115, 95)] = 1.2 * scanner.muscle
    chest[ellipse(60 - 15j, 42, 62) | ellipse(-75 - 35j, 25, 35)] = 0.04
    chest[ellipse(-20 + 80j, 70, 35) & (z > rng.uniform(0, 25))] = 1.5 * scanner.muscle
    chest[ellipse(-10, 58, 48)] = 0.6 * scanner.fat
    chest[ellipse(rng.uniform(10, 40) - 65j, 11, 11)] = scanner.blood
    return chest * np.exp(0.15 * _smooth(plane.shape, 20, rng, knots_in_z=plane.shape[2]))


def _smooth(
    shape: tuple[int, ...], knots: int, rng: np.random.Generator, knots_in_z: int = 3
) -> np.ndarray:
    coarse = rng.normal(size=(knots, knots, knots_in_z)).astype(np.float32)
    return ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)
