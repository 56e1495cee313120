"""What all phantom hospitals share: their patients, and the files that make a data folder."""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

SPLITS = ("train", "validation", "test", "train", "train")
"""Dealt in turn, so that even three patients fill every split."""


def admit(
    folder: Path, site: int, patients: int, seed: int, splits: Sequence[str] = SPLITS
) -> Iterator[tuple[str, str, np.random.Generator]]:
    """Make `images/` and `labels/`, and give each patient's name, split and random numbers."""
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for number in range(patients):
        rng = np.random.default_rng([seed, site, number])
        yield f"phantom-{site}-{number:03}", splits[number % len(splits)], rng


def describe(folder: Path, structures: Sequence[str], rows: Sequence[Mapping[str, object]]) -> None:
    """Write its case table, and that `structures[i]` has the label value i + 1."""
    values = {name: value for value, name in enumerate(structures, start=1)}
    (folder / "dataset.json").write_text(json.dumps({"labels": values}))
    with (folder / "cases.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
