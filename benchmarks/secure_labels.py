"""What secure aggregation costs when sites label different structures.

python -m benchmarks.secure_labels ACDC_FOLDER --rounds 24 --seeds 0 1

One site labels all three structures, one lacks the RV, and one labels the LV alone. Both runs of a
seed draw the same patches. They are scored on all the labels of the test patients.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np

from benchmarks.simulation import simulate
from fedheart.core.metric_sums import sums_of
from fedheart.data.cases import index_cases
from fedheart.models.evaluation import evaluate
from fedheart.models.model import load_model

RV, MYO = 1, 2
LACKING = {"all": (), "no-rv": (RV,), "lv-only": (RV, MYO)}


def deal(acdc: Path, scratch: Path) -> list[Path]:
    """Each site gets every third training or validation patient, with its labels erased."""
    cases = [case for case in index_cases(acdc).cases if case.split != "test"]
    patients = sorted({(case.split, case.patient) for case in cases})
    for number, (site, lacking) in enumerate(LACKING.items()):
        for _, patient in patients[number :: len(LACKING)]:
            shutil.copytree(acdc / patient, scratch / site / patient, copy_function=shutil.copyfile)
            (scratch / site / patient).chmod(0o755)
        for path in (scratch / site).glob("*/*_gt.nii.gz"):
            image = nib.Nifti1Image.from_filename(path)
            labels = np.asarray(image.dataobj)
            labels[np.isin(labels, lacking)] = 0
            nib.Nifti1Image(labels, image.affine, image.header).to_filename(path)
    return [scratch / site for site in LACKING]


def dice(run: Path, acdc: Path, split: str) -> dict[str, float]:
    cases = [case for case in index_cases(acdc).cases if case.split == split]
    sums = sums_of(evaluate(load_model(run), cases).rows.values())
    return {name[5:]: round(m.mean, 4) for name, m in sums.items() if name.startswith("dice/")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acdc", type=Path)
    parser.add_argument("--rounds", type=int, default=24)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--only", choices=("clear", "secure"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sites = deal(arguments.acdc, Path(scratch))
        for seed in arguments.seeds:
            for kind in [arguments.only] if arguments.only else ["clear", "secure"]:
                study = {"task": "cmr", "recipe": "quick", "rounds": arguments.rounds, "seed": seed}
                study |= {"diagnoses": [], "privacy": {"secure_aggregation": kind == "secure"}}
                run = Path(scratch, f"{kind}-{seed}")
                simulate(study, *sites, "--device", "cpu", out=run)
                print(kind, seed, json.dumps(dice(run, arguments.acdc, "test")), flush=True)


if __name__ == "__main__":
    main()
