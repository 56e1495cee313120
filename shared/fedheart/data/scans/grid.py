"""Comparing grids, and moving voxels between two descriptions of the same grid."""

import itertools
from collections.abc import Sequence

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.data.scans.scan import Scan, Spacing, check_size

SPACING_TOLERANCE = 1e-3
"""Relative. Headers store spacing as float32, or as text of a few digits."""
POSITION_TOLERANCE_VOXELS = 0.1
SHEAR_TOLERANCE = 1e-3
"""The cosine between two axes that rounding explains."""
MAX_SHEAR = 0.02
"""The cosine between two axes, about 1 degree off a right angle, that moves lengths by 1%."""
THICK_SLICE_RATIO = 1.5

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def spacing_of(affine: np.ndarray, axes: int = 3) -> Spacing:
    """The voxel's size along an affine's first `axes` columns.

    Under shear, the step between slices is taken along their normal, and that between rows at
    right angles to them, so that the three sizes multiply to the voxel's volume.
    """
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise FedheartError("its voxel axes do not span a volume. Export it again.")
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    if shear_of(affine):
        order = _slices_last(sizes, axes)
        sizes[order] = np.abs(np.linalg.qr(affine[:3, order]).R.diagonal())
    x, y, z = sizes.tolist()
    return x, y, z if axes > 2 else None


def shear_of(affine: np.ndarray, axes: Sequence[int] = (0, 1, 2)) -> float:
    """The greatest cosine between two of these axes: 0 if they are at right angles."""
    directions = affine[:3, axes] / np.linalg.norm(affine[:3, axes], axis=0)
    cosine = float(np.abs(np.triu(directions.T @ directions, 1)).max())
    return cosine if cosine > SHEAR_TOLERANCE else 0.0


def shear_concerns(affine: np.ndarray | None, spacing_mm: Spacing) -> tuple[str, ...]:
    """Thick slices that are merely offset are measured one by one. Other shear distorts shapes."""
    if affine is None:
        return ()
    sizes = np.array([mm or 0 for mm in spacing_mm])
    order = _slices_last(sizes, 3 if sizes.all() else 2)
    by_slice = not sizes.all() or sizes[order[2]] > THICK_SLICE_RATIO * sizes[order[:2]].max()
    if shear_of(affine, order[:2] if by_slice else order) <= MAX_SHEAR:
        return ()
    return (
        "The voxel axes are not at right angles (a sheared affine), so shapes and lengths are "
        "distorted. Export the scan again, or resample it to a rectangular grid.",
    )


def _slices_last(sizes: np.ndarray, axes: int) -> list[int]:
    """The three axes, ending on the one that is much coarser than both others, or else on z."""
    thick = axes > 2 and sizes.max() > THICK_SLICE_RATIO * np.median(sizes)
    last = int(sizes.argmax()) if thick else 2
    return [*(axis for axis in range(3) if axis != last), last]


def affine_from(steps: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The affine with the rows of `steps` as its axes. A plane gets a unit normal."""
    affine = np.eye(4)
    affine[: steps.shape[1], : len(steps)] = steps.T
    affine[: len(origin), 3] = origin
    if len(steps) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return affine


def describe(scan: Scan) -> str:
    """A grid in words, for messages."""
    text = f"{' × '.join(map(str, scan.shape))} voxels"
    if known := [f"{mm:.5g}" for mm in scan.spacing_mm if mm is not None]:
        text += f" of {' × '.join(known)} mm"
    if scan.affine is not None:
        text += f", affine {(scan.affine[:3].round(3) + 0.0).tolist()}"
    return text


def onto_grid(mask: Scan, image: Scan, *, cropped: bool = False) -> np.ndarray:
    """The voxels of `mask` on the axes of `image`. Nothing is ever resampled.

    Axes may be stored in another order or direction. A `cropped` mask may cover a part of the
    image only.
    """
    if mask.affine is None or image.affine is None:
        pairs = zip(mask.spacing_mm, image.spacing_mm, strict=True)
        same = all(abs(a - b) <= SPACING_TOLERANCE * b for a, b in pairs if a and b)
        if same and mask.shape == image.shape:
            return mask.data
    elif placed := locate(mask.data, mask.affine, image):
        data, box = placed
        if data.shape[:3] == image.shape:
            return data
        if cropped:
            whole = np.zeros((*image.shape, mask.frames), data.dtype, order="F")
            whole[box] = data
            return whole
    raise other_grid(mask, image)


def other_grid(mask: Scan, image: Scan) -> FedheartError:
    return FedheartError(
        f"the labels lie on another grid: {describe(mask)}, against {describe(image)}. "
        "Export the labels on the image's grid."
    )


def covering(first: Scan, second: Scan) -> Scan:
    """The grid of `first`, grown until it holds `second` too."""
    if first.affine is None or second.affine is None:
        return first
    reached = np.rint(np.linalg.solve(first.affine, second.affine) @ _corners(second.shape))[:3]
    low = np.minimum(reached.min(axis=1), 0)
    shape = (np.maximum(reached.max(axis=1) + 1, first.shape) - low).astype(int).tolist()
    check_size(shape)
    affine = first.affine.copy()
    affine[:, 3] = first.affine @ [*low, 1]
    return Scan(np.broadcast_to(np.uint8(0), (*shape, 1)), affine, first.spacing_mm)


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(list(itertools.product(*((0, size - 1) for size in shape[:3]), [1]))).T


def locate(
    data: np.ndarray, affine: np.ndarray, image: Scan
) -> tuple[np.ndarray, tuple[slice, ...]] | None:
    """Turn `data` to the axes of `image`, and give the box that it fills there, if it fits."""
    assert image.affine is not None
    to_image = np.linalg.solve(image.affine, affine)
    # The step along an axis of length one means nothing, so such axes take what is left.
    long_axes = [axis for axis in range(3) if data.shape[axis] > 1]
    targets = {int(np.abs(to_image[:3, axis]).argmax()): axis for axis in long_axes}
    if len(targets) < len(long_axes):
        return None
    spare = (axis for axis in range(3) if axis not in long_axes)
    order = [targets[target] if target in targets else next(spare) for target in range(3)]

    exact = np.zeros((3, 4))
    exact[:, 3] = np.rint(to_image[:3, 3])
    for target, axis in targets.items():
        exact[target, axis] = np.sign(to_image[target, axis])
    corners = _corners(data.shape)
    reached = exact @ corners
    low, high = reached.min(axis=1).astype(int), reached.max(axis=1).astype(int) + 1
    on_voxels = np.abs(to_image[:3] @ corners - reached).max() <= POSITION_TOLERANCE_VOXELS
    if not on_voxels or (low < 0).any() or (high > image.shape).any():
        return None
    flipped = tuple(target for target, axis in targets.items() if exact[target, axis] < 0)
    return np.flip(data.transpose(*order, *range(3, data.ndim)), flipped), tuple(
        map(slice, low, high)
    )
