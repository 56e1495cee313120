"""How often a hospital's own 90% intervals hold its experts' measures.

    python -m benchmarks.cmr_calibration MODEL DATA...

Each patient is tested on the calibration that `fedheart calibrate` makes from all the others.
"""

import sys
from collections.abc import Iterator, Sequence

from fedheart import load_model
from fedheart.data.cases import index_cases
from fedheart.models.calibration import Reference, calibrate_locally, for_exam
from fedheart.models.evaluation import evaluate
from fedheart.tasks.cmr.clinic import CLINIC
from fedheart.tasks.cmr.clinic.intervals import beliefs_of

KEYS = [f"{v}_{measure}" for v in ("lv", "rv") for measure in ("edv_ml", "esv_ml", "ef_pct")]


def intervals(patients: Sequence[Reference], key: str) -> Iterator[tuple[bool, float]]:
    """Whether each interval holds the expert's value, and its width."""
    for patient in patients:
        row = patient.metrics
        if not (value := row.get(f"cmr/{key}/auto/value")):
            continue
        others = calibrate_locally(CLINIC, (each for each in patients if each is not patient))
        own = for_exam(others, patient.qc, patient.protocol)
        if belief := beliefs_of({key: value}, {key: row[f"cmr/{key}/spread"]}, own).get(key):
            low, high = belief.interval()
            yield low <= row[f"cmr/{key}/reference"] <= high, high - low


def main(model_path: str, *folders: str) -> None:
    model = load_model(model_path)
    print("| Data | Patients | Measure | Intervals | Hold | Mean width |\n" + "| --- " * 6 + "|")
    for folder in folders:
        patients = evaluate(model, index_cases(folder).cases).references
        for key in KEYS:
            if found := list(intervals(patients, key)):
                held, width = (sum(column) / len(found) for column in zip(*found, strict=True))
                cells = folder, len(patients), key, len(found), f"{held:.0%}", f"{width:.0f}"
                print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
