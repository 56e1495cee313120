"""What federation gains on ACDC dealt out by diagnosis: alone, federated and pooled.

python -m benchmarks.federation_gain ACDC_FOLDER [--recipe standard] [--side-by-side]
"""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from benchmarks.simulation import CLEAR, simulate
from fedheart.core.config import read_toml
from fedheart.federation.summary import Summary

MOST_GAP = 0.01


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--study", type=Path, help="more settings, such as [federation]")
    parser.add_argument("--sites", type=int, help="by default, one for each diagnosis")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--side-by-side", action="store_true", help="run the seeds at once")
    parser.add_argument("--out", type=Path, help="keep the runs here; repeating resumes them")
    options = parser.parse_args()
    dealing = ["--split-by", "diagnosis", *(["--sites", options.sites] if options.sites else [])]
    at_once = len(options.seeds) if options.side_by_side else 1
    os.environ.setdefault("OMP_NUM_THREADS", str(max(len(os.sched_getaffinity(0)) // at_once, 1)))

    def run(seed: int) -> Summary:
        # With one diagnosis at a site, a classifier trained alone would mean nothing.
        study = {"task": "cmr", "recipe": options.recipe, "diagnoses": [], **CLEAR}
        study |= (read_toml(options.study) if options.study else {}) | {"seed": seed}
        study |= {"rounds": options.rounds} if options.rounds else {}
        out = options.out and options.out / f"seed-{seed}"
        return simulate(study, options.data, *dealing, "--baselines", out=out)

    with ThreadPoolExecutor(at_once) as pool:
        runs = list(pool.map(run, options.seeds))
    dice: dict[str, list[float]] = {}
    for summary in runs:
        for row in summary.baselines.matrix:
            name = f"alone at {row.trained_at}" if row.trained_at else row.model
            dice.setdefault(name, []).append(row.all_sites)
    print(f"Mean Dice on all {runs[0].test.patients} test patients, for seeds {options.seeds}")
    for name, values in dice.items():
        print(f"{name:20} {fmean(values):.4f}  ({', '.join(f'{v:.4f}' for v in values)})")
    means = {name: fmean(values) for name, values in dice.items()}
    federated, pooled = means.pop("federated"), means.pop("pooled")
    print(f"Federated less pooled: {federated - pooled:+.4f}. The target is over {-MOST_GAP}.")
    print(f"Federated less the best site alone: {federated - max(means.values()):+.4f}.")
    at_home = fmean(summary.baselines.all_sites["mean_dice"].gain for summary in runs)
    print(f"Federated less each site alone, on its own test patients: {at_home:+.4f}.")


if __name__ == "__main__":
    main()
