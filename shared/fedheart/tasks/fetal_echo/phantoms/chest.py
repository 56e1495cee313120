"""A cut through a fetal chest, as a function of position.

Lengths are in radii of the chest, with x towards the fetus's left and y towards its front.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fedheart.tasks.fetal_echo.anatomy import FOUR_CHAMBER, STRUCTURES

BLOOD, MUSCLE, LUNG, WALL, VALVE, BONE = 0.07, 0.42, 0.55, 0.7, 0.85, 1.15
"""How strongly each echoes."""
RIB_ANGLES_DEG = (-140, -40, 5, 175)

DEFECTS = ("hypoplastic left heart", "tricuspid atresia", "septal defect", "common trunk")


@dataclass(frozen=True)
class Fetus:
    defect: str | None
    heart: float
    """Like the other sizes, a factor on the typical one."""
    axis_deg: float
    septum: float
    """How far it lies to the left of the middle of the heart."""
    pulmonary_artery: float
    aorta: float
    small_parts: float

    @classmethod
    def drawn(cls, defect: str | None, rng: np.random.Generator) -> Self:
        heart, artery, aorta, small = rng.uniform(0.9, 1.12, 4).tolist()
        fetus = cls(
            defect, heart, rng.uniform(30, 60), rng.uniform(-0.03, 0.03), artery, aorta, small
        )
        if defect == "hypoplastic left heart":
            return replace(fetus, septum=rng.uniform(0.13, 0.2), aorta=0.55 * aorta)
        if defect == "tricuspid atresia":
            return replace(fetus, septum=-rng.uniform(0.12, 0.18), pulmonary_artery=0.6 * artery)
        if defect == "common trunk":
            return replace(fetus, aorta=1.5 * aorta, axis_deg=fetus.axis_deg + 20)
        return fetus


class Cut:
    """The echo strength and the label at some points."""

    def __init__(
        self, fetus: Fetus, view: str, squeeze: float, x: np.ndarray, y: np.ndarray
    ) -> None:
        """`squeeze` runs from 0 at the end of diastole to 1 at the end of systole."""
        self.fetus, self.x, self.y = fetus, x, y
        self.echo = np.full(x.shape, BLOOD, np.float32)
        self.labels = np.zeros(x.shape, np.uint8)
        self.radius = np.hypot(x, y)
        self._chest()
        if view == FOUR_CHAMBER:
            self._chambers(squeeze)
        else:
            self._vessels(squeeze)

    def _paint(self, where: np.ndarray, echo: float, structure: str | None = None) -> None:
        self.echo[where] = echo
        self.labels[where] = STRUCTURES.index(structure) + 1 if structure else 0

    def _from(self, x: float, y: float, to: tuple[float, float] | None = None) -> np.ndarray:
        """The distance from a point, or from the line between it and another."""
        dx, dy = self.x - x, self.y - y
        if to is None:
            return np.hypot(dx, dy)
        run, rise = to[0] - x, to[1] - y
        along = ((dx * run + dy * rise) / (run**2 + rise**2)).clip(0, 1)
        return np.hypot(dx - along * run, dy - along * rise)

    def _chest(self) -> None:
        self._paint(self.radius < 1.1, WALL)
        self._paint(self.radius < 1.05, MUSCLE)
        self._paint(self.radius < 0.9, LUNG)
        angle_deg = np.degrees(np.arctan2(self.y, self.x))
        for rib in RIB_ANGLES_DEG:
            self._paint((abs(self.radius - 0.94) < 0.025) & (abs(angle_deg - rib) < 9), BONE)
        size = self.fetus.small_parts
        self._paint(self._from(0, -0.82) < 0.16 * size, MUSCLE / 2, "spine")
        for x, y in ((0, 0.08), (-0.085, -0.05), (0.085, -0.05)):  # The centres of ossification.
            self._paint(self._from(x * size, y * size - 0.82) < 0.065 * size, BONE, "spine")

    def _chambers(self, squeeze: float) -> None:
        fetus = self.fetus
        self._vessel(self._from(0.16, -0.57), 0.075 * fetus.small_parts, "descending_aorta")
        sin, cos = math.sin(math.radians(fetus.axis_deg)), math.cos(math.radians(fetus.axis_deg))
        x, y = (self.x - 0.08) / fetus.heart, (self.y - 0.16) / fetus.heart
        across, apical = x * cos - y * sin, x * sin + y * cos
        side = across - fetus.septum
        left = side > 0
        # The tricuspid valve sits nearer the apex, and both leaflets bow as they move.
        bow = 0.5 * (1 - 2 * squeeze) * (0.04 - (abs(side) - 0.2) ** 2)
        above = apical - (np.where(left, -0.1, -0.05) + 0.05 * squeeze + bow)
        taper = 1 - 0.3 * apical.clip(0)
        outline = np.hypot(across / (0.47 * taper), apical / 0.58)
        self._paint(outline < 1.04, WALL)
        self._paint(outline < 1, MUSCLE)
        atria = (outline < 0.88 + 0.04 * squeeze) & (above < 0)
        ventricles = (outline < 0.86 - 0.12 * squeeze) & (above >= 0)
        self._paint(atria & left, BLOOD, "la")
        self._paint(atria & ~left, BLOOD, "ra")
        self._paint(ventricles & left, BLOOD, "lv")
        self._paint(ventricles & ~left & (apical < 0.36), BLOOD, "rv")  # The moderator band.
        for name, own_side, absent_in in (
            ("mitral_valve", left, "hypoplastic left heart"),
            ("tricuspid_valve", ~left, "tricuspid atresia"),
        ):
            ring = own_side & (outline < 0.86)
            if fetus.defect == absent_in:
                self._paint(ring & (above > -0.03) & (above < 0.1), MUSCLE)
            else:
                self._paint(ring & (abs(above) < 0.032), VALVE, name)
        gap = {"septal defect": 0.13, "common trunk": 0.08}.get(fetus.defect or "", -0.032)
        septum = (abs(side) < 0.048 + 0.01 * squeeze) & (above > gap) & (outline < 0.86)
        self._paint(septum, 1.25 * MUSCLE, "interventricular_septum")
        if fetus.defect != "septal defect":
            septum = (abs(side) < 0.03) & (above <= -0.032) & atria
            self._paint(septum, WALL, "interatrial_septum")

    def _vessels(self, squeeze: float) -> None:
        fetus, pulse = self.fetus, 0.94 + 0.08 * squeeze
        lean = (fetus.axis_deg - 45) / 250
        self._paint(np.hypot(self.x / 0.45, (self.y - 0.58) / 0.25) < 1, MUSCLE)  # The thymus.
        self._vessel(self._from(-0.42, 0.1 + lean), 0.085 * fetus.small_parts, "svc")
        self._vessel(self._from(-0.25, -0.34), 0.065 * fetus.small_parts, "trachea", BONE)
        arch = self._from(lean - 0.14, 0.22, to=(0.06, -0.42))
        self._vessel(arch, 0.09 * fetus.aorta * pulse, "aorta")
        if fetus.defect != "common trunk":
            trunk = self._from(lean + 0.22, 0.38, to=(0.24, -0.44))
            self._vessel(trunk, 0.105 * fetus.pulmonary_artery * pulse, "pulmonary_artery")

    def _vessel(self, distance: np.ndarray, radius: float, name: str, wall: float = WALL) -> None:
        self._paint((distance < radius + 0.03) & (self.labels == 0), wall)
        self._paint(distance < radius, BLOOD, name)
