"""The scores of each structure in one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedheart.metrics.surface import distances_mm, surface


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
) -> dict[str, Score]:
    """Score two (x, y, z) arrays, in which each of `structures` has the given value.

    A single slice is scored in its plane. Without the spacing there are no distances.
    """
    if predicted.shape != reference.shape:
        raise ValueError(f"Shapes differ: {predicted.shape} and {reference.shape}")
    axes = [axis for axis, size in enumerate(reference.shape) if size > 1]
    spacing = [mm for axis in axes if spacing_mm is not None and (mm := spacing_mm[axis])]
    predicted, reference = _cropped(predicted.squeeze(), reference.squeeze())
    return {
        name: _score(predicted == value, reference == value, spacing)
        for name, value in structures.items()
    }


def score_cine(
    predicted: np.ndarray, reference: np.ndarray, spacing_mm: Sequence[float | None]
) -> Score:
    """Score two (x, y, z, t) masks as a whole. Distances are measured within each frame."""
    frames = [
        score_labels(predicted[..., t], reference[..., t], {"": True}, spacing_mm)[""]
        for t in range(reference.shape[3])
    ]
    measured = [frame for frame in frames if frame.dice is not None]
    whole = _score(predicted, reference, [])
    if not measured or any(frame.hd_mm is None for frame in measured):
        return whole
    distances = np.array([(frame.hd_mm, frame.hd95_mm, frame.asd_mm) for frame in measured])
    hd95_mm, asd_mm = distances[:, 1:].mean(axis=0).tolist()
    return replace(whole, hd_mm=float(distances[:, 0].max()), hd95_mm=hd95_mm, asd_mm=asd_mm)


def _cropped(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both arrays inside the box that holds all that is not zero in either."""
    either = np.logical_or(first, second)
    box = [slice(0, 0)] * either.ndim
    # The slowest axis first: it is the cheapest to scan, and leaves less for the others.
    for axis in np.argsort(either.strides)[::-1].tolist():
        used = np.flatnonzero(either.any(axis=tuple(a for a in range(either.ndim) if a != axis)))
        if len(used):
            box[axis] = slice(used[0], used[-1] + 1)
            either = either[(slice(None),) * axis + (box[axis],)]
    return np.ascontiguousarray(first[tuple(box)]), np.ascontiguousarray(second[tuple(box)])


def _score(predicted: np.ndarray, reference: np.ndarray, spacing_mm: list[float]) -> Score:
    found, wanted = int(np.count_nonzero(predicted)), int(np.count_nonzero(reference))
    if not found:
        return Score(dice=0.0, recall=0.0, missed=True) if wanted else Score()
    if not wanted:
        return Score(dice=0.0, precision=0.0, false=True)
    shared = int(np.count_nonzero(predicted & reference))
    dice, precision, recall = 2 * shared / (found + wanted), shared / found, shared / wanted
    if len(spacing_mm) < reference.ndim:
        return Score(dice, precision, recall)
    ours, theirs = map(surface, _cropped(predicted, reference))
    both_ways = distances_mm(ours, theirs, spacing_mm), distances_mm(theirs, ours, spacing_mm)
    return Score(
        dice,
        precision,
        recall,
        hd_mm=float(max(way.max() for way in both_ways)),
        hd95_mm=float(max(np.percentile(way, 95) for way in both_ways)),
        asd_mm=float(np.concatenate(both_ways).mean()),
    )
