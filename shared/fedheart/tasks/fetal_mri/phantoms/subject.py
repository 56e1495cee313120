"""One phantom: its anatomy, and how a scanner and a reconstruction show it."""

from dataclasses import dataclass

import numpy as np
from nibabel import orientations
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fedheart.data.scans import Scan
from fedheart.tasks.fetal_mri.names import STRUCTURES
from fedheart.tasks.fetal_mri.phantoms.chest import BLOOD, chest, paint
from fedheart.tasks.fetal_mri.phantoms.grid import FAR_MM, SPACING_MM, Grid, Waves, aimed
from fedheart.tasks.fetal_mri.phantoms.vessels import Tree, grow

ATLAS_SHAPE = (64, 68, 76)
MAX_TILT_DEGREES = 15
"""About each axis."""
QUALITIES = {"high": 0.8, "medium": 1.0, "low": 1.3}
"""By how much each multiplies a scanner's blur and noise."""


@dataclass(frozen=True)
class FetalScanner:
    blur_mm: float
    noise: float
    """Its standard deviation, where fluid is 1."""
    bias: float
    """The standard deviation of the bias field's logarithm."""
    gamma: float
    brightest: int
    deformable: float
    """The share of scans reconstructed by DSVR. Rigid SVR leaves patches blurred by motion."""
    masked: bool
    """Whether all outside a region of interest is set to 0."""


@dataclass(frozen=True, eq=False)
class Phantom:
    scan: Scan
    labels: np.ndarray
    """uint8 (x, y, z), in which `STRUCTURES[i]` is i + 1."""
    mask: np.ndarray
    """All vessels as a person would outline them, with errors."""
    pose: np.ndarray
    """From the atlases' RAS millimetres to the scan's, apart from the warp."""
    columns: dict[str, str]


def atlas(diagnosis: str) -> Phantom:
    """The average subject, free of noise, on the grid that all three atlases share."""
    grid = Grid(ATLAS_SHAPE, aimed(ATLAS_SHAPE, np.eye(3), np.zeros(3)))
    image, labels, _ = _draw(grid, grow(diagnosis, None), None)
    data = np.rint(1000 * ndimage.gaussian_filter(image, 0.6 / SPACING_MM)).astype(np.int16)
    affine = np.linalg.inv(grid.pose) @ np.diag([*[SPACING_MM] * 3, 1])
    return Phantom(_scan(data, affine), labels, labels > 0, np.eye(4), {})


def subject(diagnosis: str, scanner: FetalScanner, rng: np.random.Generator) -> Phantom:
    """A new subject. The diagnosis changes its vessels and nothing else, not one random number."""
    vessels_rng, mask_rng, rng = rng.spawn(3)
    x, y, z = (rng.integers(0, 10, 3) + np.array([62, 66, 72])).tolist()
    tilt = Rotation.from_euler("xyz", rng.uniform(-1, 1, 3) * MAX_TILT_DEGREES, degrees=True)
    size = rng.uniform(0.92, 1.1) * rng.uniform(0.95, 1.05, 3)
    pose = aimed((x, y, z), tilt.as_matrix() * size, rng.uniform(-2.5, 2.5, 3))
    grid = Grid((x, y, z), pose, Waves.draw(rng, 3, sd=0.9, wavelength_mm=55))
    image, labels, walls = _draw(grid, grow(diagnosis, vessels_rng), rng)
    columns = {
        "quality": str(rng.choice(list(QUALITIES), p=[0.3, 0.5, 0.2])),
        "reconstruction": "DSVR" if rng.random() < scanner.deformable else "SVR",
    }
    data = _acquire(image, grid, scanner, columns, rng)
    mask = _outline(walls, grid, mask_rng)

    to_scanner = np.eye(4)
    to_scanner[:3, 3] = rng.uniform(-100, 100, 3)
    order = np.column_stack([rng.permutation(3), rng.choice([-1, 1], 3)])
    affine = to_scanner @ np.diag([*[SPACING_MM] * 3, 1])
    affine = affine @ orientations.inv_ornt_aff(order, grid.shape)
    data, labels, mask = (orientations.apply_orientation(a, order) for a in (data, labels, mask))
    return Phantom(_scan(data, affine), labels, mask, to_scanner @ pose, columns)


def _scan(data: np.ndarray, affine: np.ndarray) -> Scan:
    return Scan(data[..., None], affine, (SPACING_MM, SPACING_MM, SPACING_MM), "phantom")


def _draw(
    grid: Grid, tree: Tree, rng: np.random.Generator | None
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """A sharp image, its labels, and the distance from the wall of each labelled tube."""
    image, labels = chest(grid, rng), np.zeros(grid.shape, np.uint8)
    walls = [grid.wall_mm(tube) for _, tube in tree.labelled]
    for (name, _), wall in zip(tree.labelled[::-1], walls[::-1], strict=True):
        labels[wall < 0] = STRUCTURES.index(name) + 1
    blood = grid.wall_mm(*tree.unlabelled)
    for wall in walls:
        np.minimum(blood, wall, out=blood)
    paint(image, blood, BLOOD)
    return image, labels, walls


def _acquire(
    image: np.ndarray,
    grid: Grid,
    scanner: FetalScanner,
    columns: dict[str, str],
    rng: np.random.Generator,
) -> np.ndarray:
    worse = QUALITIES[columns["quality"]]
    image = image * (1 + grid.field(Waves.draw(rng, 1, sd=0.05, wavelength_mm=9)))
    blur = scanner.blur_mm * worse * rng.uniform(0.85, 1.15, 3) / SPACING_MM
    image = ndimage.gaussian_filter(image, blur, truncate=3)
    if columns["reconstruction"] == "SVR":
        moved = np.clip(grid.field(Waves.draw(rng, 1, sd=0.5, wavelength_mm=40)), 0, 0.8)
        image += moved * (ndimage.uniform_filter(image, 3) - image)
    bias = np.exp(grid.field(Waves.draw(rng, 1, sd=scanner.bias, wavelength_mm=130)))
    # Reconstruction interpolates, so neighbouring voxels share their noise.
    noise = ndimage.gaussian_filter(rng.standard_normal(grid.shape, np.float32), 0.6, truncate=2)
    image = np.abs(image**scanner.gamma * bias + noise * (scanner.noise * worse / noise.std()))
    if scanner.masked:
        x, y, z = np.ix_(*(np.linspace(-1, 1, n) ** 4 for n in grid.shape))
        image *= x + y + z < 1.1
    return np.rint(image * scanner.brightest * rng.uniform(0.7, 1.3)).astype(np.int16)


def _outline(walls: list[np.ndarray], grid: Grid, rng: np.random.Generator) -> np.ndarray:
    """A threshold corrected by hand: uneven, mostly generous, and apt to lose thin vessels."""
    margin = rng.uniform(-0.05, 0.25) + grid.field(Waves.draw(rng, 1, sd=0.2, wavelength_mm=11))
    faint = grid.field(Waves.draw(rng, 1, sd=1, wavelength_mm=25)) > 1
    nearest = np.full(grid.shape, FAR_MM, np.float32)
    for wall in walls:
        thin = wall.min() > -1.35
        if not (thin and rng.random() < 0.1):
            np.minimum(nearest, wall, out=nearest, where=~faint if thin else True)
    return nearest < margin
