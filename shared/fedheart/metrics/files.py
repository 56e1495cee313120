"""Scoring two label files, whatever their formats."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import numpy as np

from fedheart.cases.label_values import names_in
from fedheart.errors import FedheartError
from fedheart.metrics.score import Score, score_cine
from fedheart.scans.anatomy import identity
from fedheart.scans.label_map import LabelMap
from fedheart.scans.labels import read_on_one_grid
from fedheart.scans.scan import reading

MAX_STRUCTURES = 255


def score_files(
    prediction: Path, reference: Path, label_values: Mapping[str, int]
) -> dict[str, Score]:
    """Score each structure of either file: by name where both have names, else by value."""
    maps = read_on_one_grid(prediction, reference)
    if maps[0].frames != maps[1].frames:
        raise FedheartError(
            f"{prediction} has {maps[0].frames} frames and {reference} has {maps[1].frames}. "
            "Give two files of the same frames."
        )
    names = []
    for path, labels in zip((prediction, reference), maps, strict=True):
        with reading(path):
            names.append(_names(labels, label_values, all(m.names for m in maps)))
    spelled = {identity(name): name for name in (*names[0].values(), *names[1].values())}
    if all(m.names for m in maps) and not {*map(identity, names[0].values())} & {
        *map(identity, names[1].values())
    }:
        raise FedheartError(
            f"The files name no structure alike: {', '.join(names[0].values())}, against "
            f"{', '.join(names[1].values())}. Rename the segments, or give --labels."
        )
    spelled |= {identity(name): name for name in label_values}
    if len(spelled) > MAX_STRUCTURES:
        raise FedheartError(f"The files hold over {MAX_STRUCTURES} values. Are both label files?")
    order = sorted(spelled, key=lambda key: int(key) if key.isdecimal() else 0)
    spacing_mm = [
        a or b for a, b in zip(maps[1].grid.spacing_mm, maps[0].grid.spacing_mm, strict=True)
    ]
    scores = {}
    for key in order:
        # Each structure is painted alone, so that overlapping segments keep all their voxels.
        predicted, wanted = (_masks(m, n, key) for m, n in zip(maps, names, strict=True))
        scores[spelled[key]] = score_cine(zip(predicted, wanted, strict=True), spacing_mm)
    return scores


def _names(labels: LabelMap, label_values: Mapping[str, int], both_named: bool) -> dict[int, str]:
    if label_values or both_named:
        return names_in(labels, label_values)
    return {value: str(value) for value in labels.values()}


def _masks(labels: LabelMap, names: Mapping[int, str], key: str) -> Iterator[np.ndarray]:
    """One structure, frame by frame."""
    values = [value for value, name in names.items() if identity(name) == key]
    for t in range(labels.frames):
        mask = np.zeros_like(labels.layers[0][..., t], bool)
        for value, layer in product(values, labels.layers):
            mask |= layer[..., t] == value
        yield mask
