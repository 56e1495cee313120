"""The course and calibre of each vessel, in RAS millimetres from the trachea just above its fork.

A tube is an array of rows (x, y, z, radius). Sizes are those of a fetus of about 31 weeks.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.interpolate import CubicSpline

from fedheart.tasks.fetal_mri.names import COA, DAA, RAA

Point = tuple[float, float, float, float]

STEP_MM = 0.5
COURSE_MM = 0.9
"""The most that a control point moves along each axis, independently of all others."""
CALIBRE = 0.18
"""The most that a whole vessel is wider or narrower. Each control point adds half as much."""


@dataclass
class Tree:
    """The tubes of one subject. With no `rng`, those of the average subject."""

    rng: np.random.Generator | None
    labelled: list[tuple[str, np.ndarray]] = field(default_factory=list)
    """Where two overlap, the earlier one keeps the voxel."""
    unlabelled: list[np.ndarray] = field(default_factory=list)
    """As dark as the others: veins, and vessels past the point where their labels end."""

    def between(self, low: float, high: float) -> float:
        return (low + high) / 2 if self.rng is None else self.rng.uniform(low, high)

    def tube(
        self, *points: Point, start: np.ndarray | None = None, end: np.ndarray | None = None
    ) -> np.ndarray:
        """A smooth tube near `points`, which may `start` and `end` at a row of another tube."""
        controls = np.array(points, float)
        if self.rng is not None:
            controls[:, :3] += self.rng.uniform(-COURSE_MM, COURSE_MM, (len(points), 3))
            along = self.rng.uniform(-CALIBRE, CALIBRE, len(points)) / 2
            controls[:, 3] *= 1 + self.between(-CALIBRE, CALIBRE) + along
        if start is not None:
            controls = np.vstack([[*start[:3], controls[0, 3] * 1.1], controls])
        if end is not None:
            controls = np.vstack([controls, [*end[:3], controls[-1, 3]]])
        steps = np.linalg.norm(np.diff(controls[:, :3], axis=0), axis=1)
        along = np.concatenate([[0], steps.cumsum()])
        spline = CubicSpline(along, controls, bc_type="natural")
        return spline(np.linspace(0, along[-1], int(along[-1] / STEP_MM) + 2))

    def vessel(
        self,
        name: str,
        *points: Point,
        start: np.ndarray | None = None,
        end: np.ndarray | None = None,
        beyond: tuple[Point, ...] = (),
    ) -> np.ndarray:
        """A labelled tube, with an unlabelled branch to each point `beyond` its end."""
        tube = self.tube(*points, start=start, end=end)
        self.labelled.append((name, tube))
        self.unlabelled += [self.tube(point, start=tube[-1]) for point in beyond]
        return tube

    def origin(self, arch: np.ndarray, y_mm: float) -> np.ndarray:
        """Where a branch leaves `arch`, which runs from front to back."""
        return arch[np.abs(arch[:, 1] - y_mm - self.between(-0.7, 0.7)).argmin()]


def grow(diagnosis: str, rng: np.random.Generator | None) -> Tree:
    tree = Tree(rng)
    top_x = tree.between(*{COA: (-6, -4), RAA: (-1, 3), DAA: (-4, 1)}[diagnosis])
    descending = tree.vessel(
        "dao",
        (top_x, -9.5, 0, 2.3),
        ((top_x - 4) / 2, -10, -11, 2.4),
        (-4, -10, -22, 2.3),
        beyond=((-3, -9, -48, 2.2),),
    )
    ascending = tree.vessel("ao", (1, 12, -12, 2.5), (3, 13, -5, 2.5), (3, 12.5, 1.5, 2.4))
    # A coarctation's narrowing is only suspected, so it ranges up to a normal calibre.
    calibres = {COA: (0.6, 1.0), RAA: (1.0, 1.15), DAA: (0.85, 1.1)}
    sides = {COA: [-1], RAA: [1], DAA: [1, -1]}[diagnosis]
    arches = {}
    for side in sides:
        minor = diagnosis == DAA and side < 0
        narrow = tree.between(0.5, 0.8) if minor else tree.between(*calibres[diagnosis])
        arches[side] = tree.vessel(
            "ao",
            (1.8 + 2.2 * side, 9, 6, 2.2 * narrow**0.5),
            (0.3 + 4.6 * side, 3.5, 8.3, 2.0 * narrow**0.8),
            (5.1 * side, -2, 8.2, 1.9 * narrow),
            (3 * side + 0.4 * top_x, -7, 5.3, 1.8 * narrow),
            start=ascending[-1],
            end=descending[0],
        )
    _pulmonary(tree, descending)
    _head_and_neck(tree, diagnosis, arches, descending[0])
    _veins(tree)
    return tree


def _pulmonary(tree: Tree, descending: np.ndarray) -> None:
    trunk = tree.vessel("mpa", (-4, 18.5, -10, 3.2), (-6.5, 14, -4, 3.2), (-7, 8.5, -1.5, 2.8))
    landing = descending[2]
    duct = (-9, 2.5, 1.3, 2.0), (-9, -3, 1.3, 1.9), (-6 + 0.35 * landing[0], -7.5, 0, 1.9)
    tree.vessel("ad", *duct, start=trunk[-1], end=landing)
    left = (-11, 5.5, -4.5, 1.55), (-16, 1, -6.5, 1.35)
    right = (-1, 5.5, -4.5, 1.65), (7, 3.5, -4.5, 1.55), (15.5, 2, -6, 1.4)
    for name, side, course in (("lpa", -1, left), ("rpa", 1, right)):
        lobes = (24 * side, 4, 3, 0.7), (23 * side, -8, -19, 0.9), (28 * side, 3, -11, 0.7)
        tree.vessel(name, *course, start=trunk[-3], beyond=lobes)


def _head_and_neck(
    tree: Tree, diagnosis: str, arches: dict[int, np.ndarray], junction: np.ndarray
) -> None:
    def carotid(name: str, side: int, start: np.ndarray) -> None:
        course = (0.4 * start[0] + 3 * side, 4.5, 13.5, 1.1), (6 * side, 4, 19.5, 0.9)
        tree.vessel(name, *course, start=start, beyond=((7 * side, 5, 42, 0.8),))

    def subclavian(name: str, side: int, start: np.ndarray, *root: Point) -> None:
        course = (7.5 * side, -2.5, 13.5, 1.1), (10.5 * side, -2, 16.5, 1), (15 * side, -1, 18, 0.8)
        tree.vessel(name, *root, *course, start=start, beyond=((32 * side, 0, 17, 0.7),))

    if diagnosis == COA:
        forks = (7, 5, 42, 0.8), (30, 0, 20, 0.7)
        course = (3.5, 7, 11, 1.5), (6, 4.5, 16, 1.35)
        tree.vessel("bca", *course, start=tree.origin(arches[-1], 9.5), beyond=forks)
    else:
        carotid("rcca", 1, tree.origin(arches[1], 4))
        subclavian("rsa", 1, tree.origin(arches[1], -2))
    if diagnosis == RAA:
        # The first branch crosses in front of the trachea, and the last one behind it, from
        # Kommerell's diverticulum.
        crossing = (-1, 7.5, 10, 1.15), (-4.5, 5, 14, 1.05), (-6, 4, 19.5, 0.9)
        start = tree.origin(arches[1], 9.5)
        tree.vessel("lcca", *crossing, start=start, beyond=((-7, 5, 42, 0.8),))
        subclavian("lsa", -1, junction, (-4.5, -8.5, 4, 1.6), (-6.5, -6, 9, 1.15))
    else:
        carotid("lcca", -1, tree.origin(arches[-1], 4))
        subclavian("lsa", -1, tree.origin(arches[-1], -2))


def _veins(tree: Tree) -> None:
    course = (11.5, 9.5, -11, 2.2), (11.5, 9.5, 0, 2.0), (11.5, 9, 11.5, 1.9)
    cava = tree.vessel("svc", *course, beyond=((13, 8, 42, 1.5),))
    innominate = (-13, 8, 42, 1.3), (-12, 9, 19, 1.4), (-3, 12.5, 15, 1.4), (5, 12.5, 13, 1.5)
    # The azygos vein arches forward on the right, much as a right aortic arch does.
    azygos = (4, -11, -45, 0.7), (5.5, -11, -8, 0.8), (9, -6, 1, 0.9), (11, 2, 2, 1)
    tree.unlabelled += [
        tree.tube(*innominate, end=cava[-2]),
        tree.tube(*azygos, end=cava[len(cava) // 2]),
    ]
    for side in (-1, 1):
        atrium = (4 * side, 1, -15, 1.4)
        tree.unlabelled += [
            tree.tube(atrium, (14 * side, 2, -12, 1.2), (25 * side, 6, -5, 0.7)),
            tree.tube(atrium, (13 * side, -3, -18, 1.2), (22 * side, -10, -25, 0.7)),
        ]
