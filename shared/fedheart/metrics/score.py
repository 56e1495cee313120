"""The scores of each structure in one case."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedheart.data.scans.grid import shear_of
from fedheart.metrics.surface import Surfaces


@dataclass(frozen=True)
class Score:
    """What is undefined is `None`: all of it for a structure that neither array holds."""

    dice: float | None = None
    precision: float | None = None
    recall: float | None = None
    hd_mm: float | None = None
    hd95_mm: float | None = None
    asd_mm: float | None = None
    missed: bool = False
    """In the reference and not predicted. Dice is 0, and there is no distance."""
    false: bool = False
    """Predicted and not in the reference. Dice is 0, and there is no distance."""


def score_labels(
    predicted: np.ndarray,
    reference: np.ndarray,
    structures: Mapping[str, int],
    spacing_mm: Sequence[float | None] | None,
    *,
    affine: np.ndarray | None = None,
) -> dict[str, Score]:
    """Score two (x, y, z) arrays, in which each of `structures` has the given value.

    A single slice is scored in its plane. Without the spacing there are no distances. They
    follow `affine` where that is sheared.
    """
    if predicted.shape != reference.shape:
        raise ValueError(f"Shapes differ: {predicted.shape} and {reference.shape}")
    # In the order of memory, so that every pass runs along it.
    order = np.argsort(np.abs(reference.strides))[::-1].tolist()
    axes = [axis for axis in order if reference.shape[axis] > 1]
    spacing = [mm for axis in axes if spacing_mm is not None and (mm := spacing_mm[axis])]
    predicted, reference = _cropped(*(a.transpose(order).squeeze() for a in (predicted, reference)))
    scores = {n: _overlap(*_counts(predicted == v, reference == v)) for n, v in structures.items()}
    if not axes or len(spacing) < len(axes):
        return scores
    axes_mm = affine[:3, axes].T if affine is not None and shear_of(affine) else np.diag(spacing)
    ours, theirs = Surfaces(predicted, axes_mm), Surfaces(reference, axes_mm)
    for name, value in structures.items():
        if scores[name].precision is not None and scores[name].recall is not None:
            both_ways = ours.distances_mm(value, theirs), theirs.distances_mm(value, ours)
            scores[name] = replace(
                scores[name],
                hd_mm=float(max(way.max() for way in both_ways)),
                hd95_mm=float(max(np.percentile(way, 95) for way in both_ways)),
                asd_mm=float(np.concatenate(both_ways).mean()),
            )
    return scores


def score_cine(
    masks: Iterable[tuple[np.ndarray, np.ndarray]],
    spacing_mm: Sequence[float | None],
    affine: np.ndarray | None = None,
) -> Score:
    """Score the predicted and reference masks of all frames. Distances are within each frame."""
    frames, counts = [], np.zeros(3, int)
    for predicted, reference in masks:
        frames.append(score_labels(predicted, reference, {"": True}, spacing_mm, affine=affine)[""])
        counts += _counts(predicted, reference)
    measured = [frame for frame in frames if frame.dice is not None]
    whole = _overlap(*counts.tolist())
    if not measured or any(frame.hd_mm is None for frame in measured):
        return whole
    distances = np.array([(frame.hd_mm, frame.hd95_mm, frame.asd_mm) for frame in measured])
    hd95_mm, asd_mm = distances[:, 1:].mean(axis=0).tolist()
    return replace(whole, hd_mm=float(distances[:, 0].max()), hd95_mm=hd95_mm, asd_mm=asd_mm)


def _cropped(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both arrays inside the box that holds all that is not zero in either."""
    either = np.logical_or(first, second)
    box = [slice(0, 0)] * either.ndim
    for axis in range(either.ndim):  # Each axis that is folded away leaves less for the next.
        if not len(used := np.flatnonzero(either.any(axis=tuple(range(1, either.ndim))))):
            break
        box[axis] = slice(used[0], used[-1] + 1)
        either = either[box[axis]].any(axis=0)
    return first[tuple(box)].copy(), second[tuple(box)].copy()


def _counts(predicted: np.ndarray, reference: np.ndarray) -> list[int]:
    return [int(np.count_nonzero(mask)) for mask in (predicted, reference, predicted & reference)]


def _overlap(found: int, wanted: int, shared: int) -> Score:
    if not found:
        return Score(dice=0.0, recall=0.0, missed=True) if wanted else Score()
    if not wanted:
        return Score(dice=0.0, precision=0.0, false=True)
    return Score(2 * shared / (found + wanted), shared / found, shared / wanted)
