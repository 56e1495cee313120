"""The files that make a phantom hospital's images a data folder."""

import csv
import json
from collections.abc import Mapping, Sequence
from pathlib import Path


def describe(folder: Path, structures: Sequence[str], rows: Sequence[Mapping[str, object]]) -> None:
    """Write its case table, and that `structures[i]` has the label value i + 1."""
    values = {name: value for value, name in enumerate(structures, start=1)}
    (folder / "dataset.json").write_text(json.dumps({"labels": values}))
    with (folder / "cases.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
