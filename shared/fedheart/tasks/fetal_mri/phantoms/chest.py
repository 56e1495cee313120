"""The tissues around the vessels, in T2-weighted contrast. They are the same in any diagnosis."""

import numpy as np

from fedheart.tasks.fetal_mri.phantoms.grid import SPACING_MM, Grid
from fedheart.tasks.fetal_mri.phantoms.vessels import Tree

BLOOD = 0.1


def paint(image: np.ndarray, outside_mm: np.ndarray, grey: float) -> None:
    """Fill a shape, given as the distance outside its surface, with partial volume at its edge."""
    image += np.clip(0.5 - outside_mm / SPACING_MM, 0, 1) * (grey - image)


def chest(grid: Grid, rng: np.random.Generator | None) -> np.ndarray:
    """Grey values from 0 to 1. With no `rng`, those of the average subject."""
    x, y, z = grid.anatomy_mm()
    tree = Tree(rng)
    vary = tree.between

    def ellipsoid(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        parts = (
            np.square((axis - (mm + vary(-1, 1))) / (radius * vary(0.93, 1.07)))
            for axis, mm, radius in zip((x, y, z), centre, radii, strict=True)
        )
        return (np.sqrt(sum(parts)) - 1) * min(radii)

    image = np.full(grid.shape, vary(0.3, 0.4), np.float32)
    lungs = np.minimum(
        ellipsoid((17, -3, -16), (19, 24, 33)), ellipsoid((-18, -5, -16), (17, 22, 32))
    )
    # The mediastinum is narrow by the spine and widens towards the sternum.
    half_width = np.clip(10.5 + 0.3 * y, 7.5, 15) + vary(-0.7, 0.7)
    paint(image, np.maximum(lungs, half_width - np.abs(x - 0.5)), vary(0.75, 0.9))
    paint(image, ellipsoid((0, 21, 6), (13, 8, 12)), vary(0.42, 0.54))  # Thymus.

    heart = ellipsoid((-4, 18, -22), (19, 16, 13))
    paint(image, heart, vary(0.2, 0.26))
    septum = 1.2 - np.abs(x + 0.7 * y - 7) / 1.2
    paint(image, np.maximum(heart + 2.5, septum), BLOOD)
    paint(image, ellipsoid((0, 2, -16), (8, 5, 6)), BLOOD + 0.03)  # Left atrium.
    paint(image, ellipsoid((11, 12, -19), (7, 8, 9)), BLOOD + 0.03)  # Right atrium.

    behind = y - 0.004 * np.square(z + 10)
    column = np.sqrt(np.square(x) + np.square(behind + 17.5)) - 4.2
    paint(image, column, 0.22)
    discs = np.abs((z + vary(-2.5, 2.5)) % 5 - 2.5) - 0.5
    paint(image, np.maximum(column + 1, discs), 0.3 if rng is None else 0.55)
    canal = np.sqrt(np.square(x) + np.square(behind + 25.5))
    paint(image, canal - 3.5, 1.0)
    paint(image, canal - 1.7, 0.5)

    trachea = tree.tube((0, 2, 45, 1.5), (0, 0, 10, 1.4), (0.3, -0.5, 0, 1.4))
    bronchi = [
        tree.tube((6 * side, -1.5, -5.5, 1.1), (15 * side, -3, -10, 0.8), start=trachea[-1])
        for side in (-1, 1)
    ]
    paint(image, grid.wall_mm(trachea, *bronchi), vary(0.75, 0.95))
    oesophagus = tree.tube((-1, -2.5, 45, 0.8), (0, -4, 5, 0.8), (1, -5.5, -45, 0.9))
    paint(image, grid.wall_mm(oesophagus), vary(0.35, 0.7))
    return image
