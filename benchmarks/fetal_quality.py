"""What quality control lets through, of scans that it should pass and of scans that it should not.

python -m benchmarks.fetal_quality MODEL [--data FOLDER]

MODEL is trained on FOCUS, or is that of `fedheart demo` for either fetal task.
"""

import argparse
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedheart import FedheartError, load_model, read_scan
from fedheart.data.cases import index_cases
from fedheart.data.scans import Scan
from fedheart.models.model import Model
from fedheart.models.quality_control import judge
from fedheart.tasks.fetal_echo.anatomy import OWN_STRUCTURES
from fedheart.tasks.fetal_echo.phantoms.chest import DEFECTS
from fedheart.tasks.fetal_mri.names import DIAGNOSES
from tests import arch_errors, fetal_echo

Trial = tuple[str, Scan, np.ndarray | None]
"""A row of the table, a scan, and its true labels where it has any."""

FIRST_SEED = 7000
"""No threshold was set on these phantoms."""


def other_planes(data: Path) -> Iterator[Trial]:
    for number, path in enumerate(sorted(data.glob("echo/other_planes/*.png"))):
        yield f"Other planes, {('tuned on', 'held out')[number % 2]}", read_scan(path), None


def focus(data: Path) -> Iterator[Trial]:
    folder = data / "echo/focus"
    for case in index_cases(folder, labels=False).cases:
        labels = read_scan(folder / "labels" / f"{case.name}.png").data
        yield f"FOCUS, {'test' if case.split == 'test' else 'tuned on'}", case.image.read(), labels
    for path in sorted(data.glob("echo/camus/images/*.png"))[5::12]:
        yield "CAMUS, adult", read_scan(path), None


def echo_phantoms() -> Iterator[Trial]:
    for number in range(64):
        defect = DEFECTS[number // 2 % len(DEFECTS)] if number % 2 else None
        for view in OWN_STRUCTURES:
            squeeze = 0.3 + 0.7 * (number % 5) / 4
            scan, truth = fetal_echo.phantom(view, defect, [squeeze], FIRST_SEED + number)
            yield f"Phantoms, {view}, {'defect' if defect else 'normal'}", scan, truth.labels


def mri(data: Path) -> Iterator[Trial]:
    for number in range(36):
        subject = arch_errors.phantom(DIAGNOSES[number // 3 % 3], FIRST_SEED + number)
        yield "Phantoms", subject.scan, subject.labels[..., None]
        if number % 2:
            mirror = np.diag(1 - 2 * np.eye(4)[number // 2 % 3])
            mirrored = replace(subject.scan, affine=mirror @ subject.scan.affine)
            yield "Phantoms, mirrored header", mirrored, None
    for name in ("heart", "thorax"):
        yield "Real templates", read_scan(data / f"fetal_mri/{name}-atlas.nii.gz"), None


def trials(model: Model, data: Path) -> Iterator[Trial]:
    if model.plan.task == "fetal-mri":
        yield from mri(data)
    else:
        yield from focus(data) if "thorax" in model.structures else echo_phantoms()
        yield from other_planes(data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    data = os.environ.get("FEDHEART_TEST_DATA")
    parser.add_argument("--data", type=Path, default=data, required=data is None)
    options = parser.parse_args()
    model = load_model(options.model)
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    dice = defaultdict(list)
    for row, scan, truth in trials(model, options.data):
        try:
            found = model.predict(scan)
        except FedheartError:
            counts[row]["fail"] += 1
            continue
        qc = judge(model, [found], [model.segmentation(found, None)], {}).quality.qc
        counts[row][qc] += 1
        if truth is not None:
            both = np.count_nonzero(truth[truth == found.labels])
            either = np.count_nonzero(truth) + np.count_nonzero(found.labels)
            dice[row, qc == "pass"].append(2 * both / either)
    print("| Scans | Pass | Check | Fail or refused | Dice of passes | Of the rest |")
    for row, count in sorted(counts.items()):
        cells = [str(count[qc]) for qc in ("pass", "check", "fail")]
        cells += [f"{np.mean(own):.2f}" if (own := dice[row, ok]) else "" for ok in (True, False)]
        print(f"| {row} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
