"""Which view a scan shows, and in which of its frames to measure it."""

from dataclasses import dataclass

import numpy as np

from fedheart.tasks.clinic import Segmentation
from fedheart.tasks.fetal_echo.anatomy import IN_BOTH_VIEWS, among, views_of

MEASURED, DIASTOLE = "measured", "diastole"


@dataclass(frozen=True)
class Reading:
    view: str | None
    """None where neither the user nor the labels say."""
    expected: tuple[str, ...]
    """The model's structures that a normal heart shows in this view."""
    key_frames: dict[str, int]


def read(scan: Segmentation, view: str | None = None) -> Reading:
    """Propose the key frames, and the view unless it is given."""
    names = [name for name in scan.structures if name not in scan.unlearnt]
    bins, frames = len(scan.structures) + 1, np.moveaxis(scan.labels, 3, 0)
    counts = np.array([np.bincount(frame.ravel("K"), minlength=bins) for frame in frames])
    pixels = dict(zip(scan.structures, counts.T[1:], strict=True))
    views = views_of(scan.structures)
    shares = {v: np.mean([pixels[name] > 0 for name in own]) for v, own in views.items()}
    if view is None and any(shares.values()):
        view = max(shares, key=shares.__getitem__)
    elsewhere = {name for v, own in views.items() if v != view for name in own}
    expected = tuple(name for name in names if name not in elsewhere)
    return Reading(view, expected, _key_frames({name: pixels[name] for name in expected}))


def _key_frames(pixels: dict[str, np.ndarray]) -> dict[str, int]:
    """Systole, as in the paper, among the frames that show the view best.

    The ventricles are then smallest and the arteries widest. A structure that is found in only a
    few frames is more likely a mistake than a sign of a good frame, so it has no say.
    """
    inner = {n: p for n, p in pixels.items() if not among([IN_BOTH_VIEWS, "thorax"], [n])} or pixels
    if not inner:
        return {MEASURED: 0}
    seen = np.array(list(inner.values())) > 0
    steady = 2 * seen.sum(1) >= seen.any(0).sum()
    shown = seen[steady].sum(0) if steady.any() else seen.sum(0)
    best = np.flatnonzero(shown == shown.max())
    ventricles = np.sum([inner[name][best] for name in among(("lv", "rv"), inner)], axis=0)
    if np.ptp(ventricles):
        return {MEASURED: int(best[ventricles.argmin()]), DIASTOLE: int(best[ventricles.argmax()])}
    return {MEASURED: int(best[np.sum(list(inner.values()), axis=0)[best].argmax()])}
