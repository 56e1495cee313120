"""Whether a mask's outlines follow the edges of its image, or would do so somewhere else.

Edges and outlines are squared complex gradients, which have a direction but no sense. So their
product does not depend on which side is the brighter, and one rule serves MRI and ultrasound.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from fedheart.data.axes import slice_axis
from fedheart.data.cases import LoadedCase

MASK_PX = 48
"""Images are shrunk until their mask is about this wide, which also averages out speckle."""
NEAR_PX = 2.5
"""On the shrunk image, a reader's outline lies this near to its edge."""
NO_FIT, LEAST_FIT = 0.1, 0.18
"""What chance gives at one place, and at the best of many."""
SURE_GAIN, LEAST_GAIN, SHARE = 0.15, 0.08, 0.7
"""Another place must gain the first, or the second if the mask has under this share of its fit."""


@dataclass(frozen=True)
class Fit:
    """Each is 1 if every outline runs along a strong edge, and about 0 at a random place."""

    own: float
    moved: dict[str, float]
    """By what was done to the mask, in words."""

    def better(self) -> list[str]:
        """The changes that fit better at all."""
        return [change for change, fit in self.moved.items() if fit > max(self.own, LEAST_FIT)]

    def far_better(self) -> str | None:
        if not (better := self.better()):
            return None
        best = max(better, key=self.moved.__getitem__)
        gain = self.moved[best] - self.own
        sure = gain > SURE_GAIN or (gain > LEAST_GAIN and self.own < SHARE * self.moved[best])
        return best if sure else None


def fit_of(loaded: LoadedCase) -> Fit | None:
    """Try the mask at every shift within its slices, and mirrored. None without a mask."""
    if loaded.labels is None or not loaded.labels.any():
        return None
    axis = slice_axis(loaded.scan.spacing_mm)
    image, labels = (np.moveaxis(a, axis, 0) for a in (loaded.scan.data[..., 0], loaded.labels))
    extent = np.ptp(np.argwhere(labels.any(axis=0)), axis=0) + 1
    if extent.min() < 2 * NEAR_PX:
        return None
    step = min(max(1, round(math.sqrt(extent.prod()) / MASK_PX)), extent.min())
    edges, outlines = _edges(_shrunk(image, step)), _outlines(labels, step)

    fits = fft.ifft2((fft.fft2(edges) * fft.fft2(outlines).conj()).sum(axis=0)).real
    x, y = (fft.fftfreq(side, 1 / side) for side in fits.shape)
    distance = np.hypot(x[:, None], y)
    own = float(fits[distance <= 1].max())
    # A small mask finds a better place somewhere. One that is truly far off lies on no edge.
    reach = np.inf if own < NO_FIT else extent.min() / step / 3
    fits = np.where((distance > NEAR_PX) & (distance < reach), fits, -1)
    best = fits.argmax()
    moved = {change: float(np.vdot(other, edges).real) for change, other in _mirrors(outlines)}
    # A mirrored mask may also be best reached by a shift, and the mirror is the likelier cause.
    if fits.flat[best] > max(moved.values()):
        moved[f"shifted by {distance.flat[best] * step:.0f} pixels"] = float(fits.flat[best])
    return Fit(own, moved)


def _mirrors(outlines: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "flipped left to right", outlines[:, ::-1].conj()
    yield "flipped top to bottom", outlines[:, :, ::-1].conj()
    yield "turned by 180°", outlines[:, ::-1, ::-1]
    if outlines.shape[1] == outlines.shape[2]:
        yield "transposed", -outlines.transpose(0, 2, 1).conj()
        yield "turned by 90° to the left", -np.rot90(outlines, -1, axes=(1, 2))
        yield "turned by 90° to the right", -np.rot90(outlines, 1, axes=(1, 2))
    if len(outlines) > 1:
        yield "flipped from first slice to last", outlines[::-1]
        blank = np.zeros_like(outlines[:1])
        yield "shifted to the slice before", np.concatenate([outlines[1:], blank])
        yield "shifted to the slice after", np.concatenate([blank, outlines[:-1]])


def _shrunk(planes: np.ndarray, step: int) -> np.ndarray:
    """Means of blocks, cut about the middle so that a mirror image stays one."""
    count, width, height = planes.shape
    x, y = width % step // 2, height % step // 2
    cut = planes[:, x : x + width // step * step, y : y + height // step * step]
    return cut.reshape(count, width // step, step, -1, step).mean(axis=(2, 4), dtype=np.float32)


def _gradient(planes: np.ndarray) -> np.ndarray:
    x, y = (ndimage.gaussian_filter(planes, 1, order, axes=(1, 2)) for order in ((1, 0), (0, 1)))
    return x + 1j * y


def _edges(image: np.ndarray) -> np.ndarray:
    gradient = _gradient(image)
    gradient /= np.abs(gradient).mean() or 1
    return gradient**2 / (np.abs(gradient) ** 2 + 1)


def _outlines(labels: np.ndarray, step: int) -> np.ndarray:
    """Of unit weight in all. Each structure is filtered only in the box around it."""
    outlines = np.zeros((len(labels), *(side // step for side in labels.shape[1:])), np.complex64)
    for value in np.flatnonzero(np.bincount(labels.ravel()))[1:]:
        mask = _shrunk(labels == value, step)
        for box in ndimage.find_objects((mask > 0).view(np.uint8)):
            wider = (box[0], *(slice(max(side.start - 5, 0), side.stop + 5) for side in box[1:]))
            outlines[wider] += _gradient(mask[wider]) ** 2
    return outlines / (np.abs(outlines).sum() or 1)
