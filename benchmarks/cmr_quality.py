"""How many CMR exams pass quality control: whole ones, spoilt ones, and another hospital's.

python -m benchmarks.cmr_quality MODEL DATA

MODEL is trained on ACDC, and DATA holds acdc/, chla/ and sunnybrook/. Each spoilt exam is
segmented anew. The limits of the checks were set without the test patients, who are counted apart.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fedheart import load_model, read_scan
from fedheart.data.cases import index_cases, load_case
from fedheart.data.scans import Scan
from fedheart.models.inference import Prediction
from fedheart.models.model import Model
from fedheart.models.quality_control import judge
from fedheart.study.quality import Level

PHASES = ("ed", "es")
POOR_DICE = 0.7

Row = tuple[str, str, Level]
"""The input, the patients' split, and the verdict."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    model, counts = load_model(options.model), defaultdict[tuple[str, str], Counter[str]](Counter)
    for source in (acdc, chla, sunnybrook):
        for name, split, qc in source(model, options.data / source.__name__):
            counts[name, "test" if split == "test" else "other"][qc] += 1
    print("| Input | Patients | Exams | pass | check | fail |\n|" + " --- |" * 6)
    for (name, split), found in sorted(counts.items()):
        cells = name, split, found.total(), found["pass"], found["check"], found["fail"]
        print("|", " | ".join(map(str, cells)), "|")


def verdict(model: Model, predictions: Sequence[Prediction]) -> Level:
    exam = list(map(model.segmentation, predictions, PHASES))
    return judge(model, predictions, exam, {}).quality.qc


def pairs(model: Model, folder: Path) -> Iterator[tuple[str, list[Scan], list[np.ndarray]]]:
    """Each patient's split, ED and ES scans, and expert's labels."""
    patients = defaultdict(list)
    for case in sorted(index_cases(folder).cases, key=lambda case: case.phase or ""):
        patients[case.patient].append(case)
    for cases in patients.values():
        loaded = [load_case(case, model.structures) for case in cases]
        yield cases[0].split, [each.scan for each in loaded], [each.labels for each in loaded]


def acdc(model: Model, folder: Path) -> Iterator[Row]:
    for split, scans, labels in pairs(model, folder):
        z, heart = list(range(scans[0].shape[2])), np.flatnonzero(labels[0].any(axis=(0, 1)))
        kept = {
            "whole": z,
            "without the first two slices": z[2:],
            "without two basal slices of heart": z[heart[0] + 2 :],
            "without the last two slices": z[:-2],
            "without two apical slices of heart": z[: heart[-1] - 1],
            "with a slice repeated": sorted([*z, 3]),
        }
        known: dict[tuple[int, ...], Level] = {}
        for name, slices in kept.items():
            if (key := tuple(slices)) not in known:
                cut = [replace(scan, data=scan.data[:, :, slices]) for scan in scans]
                known[key] = verdict(model, list(map(model.predict, cut)))
            yield f"ACDC, {name}", split, known[key]
        reset = [replace(s, spacing_mm=(1, 1, s.spacing_mm[2]), affine=None) for s in scans]
        yield "ACDC, with pixels of 1 mm", split, verdict(model, list(map(model.predict, reset)))


def chla(model: Model, folder: Path) -> Iterator[Row]:
    for ventricle in ("lv", "rv"):
        value = model.structures.index(ventricle) + 1
        for split, scans, labels in pairs(model, folder / ventricle):
            predictions, dice = list(map(model.predict, scans)), []
            for prediction, drawn in zip(predictions, labels, strict=True):
                ours, theirs = prediction.labels.squeeze() == value, drawn.squeeze() == value
                dice.append(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
            side = "under" if np.mean(dice) < POOR_DICE else "over"
            yield f"CHLA, Dice {side} {POOR_DICE}", split, verdict(model, predictions)


def sunnybrook(model: Model, folder: Path) -> Iterator[Row]:
    """With no header's timing, as NIfTI has none."""
    for path in sorted(folder.glob("*_4d.nii.gz")):
        cine = read_scan(path)
        yield "Sunnybrook, whole cine", "", verdict(model, [model.predict(cine)])
        for frames in (6, 10, 14):
            for first in range(0, cine.frames - frames + 1, 2):
                part = replace(cine, data=cine.data[..., first : first + frames])
                name = f"Sunnybrook, {frames} frames of {cine.frames}"
                yield name, "", verdict(model, [model.predict(part)])


if __name__ == "__main__":
    main()
