"""What the protections cost on ACDC, dealt to three sites: Dice, time and bytes.

python -m benchmarks.privacy ACDC_FOLDER plain secure 1 8 50 --at-once 3

A run is `plain`, `secure`, or a value of epsilon, in the clear. Up and Down are shares of float32.
Times compare only between runs that had the machine in the same way.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import fmean, median

from benchmarks.simulation import simulate


def study_of(run: str, recipe: str, seed: int) -> dict:
    privacy: dict[str, object] = {"secure_aggregation": run == "secure"}
    if run not in ("plain", "secure"):
        privacy["epsilon"] = float(run)
    return {"task": "cmr", "recipe": recipe, "seed": seed, "diagnoses": [], "privacy": privacy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="*", default=["plain", "secure", "1", "8", "50", "1000"])
    parser.add_argument("--recipe", default="quick")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--at-once", type=int, default=1, help="Runs side by side.")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_intermixed_args()
    options = ["--sites", 3, "--device", arguments.device]
    options += ["--rounds", arguments.rounds] if arguments.rounds else []

    print("| Run | Seed | Dice rv / myo / lv | Mean | ε spent | Seconds | A round | Up | Down |")
    print("| --- " * 9 + "|", flush=True)
    with ThreadPoolExecutor(arguments.at_once) as pool:
        runs = {
            pool.submit(
                simulate, study_of(run, arguments.recipe, seed), arguments.data, *options
            ): run
            for seed in arguments.seeds
            for run in arguments.runs
        }
        for done in as_completed(runs):
            summary = done.result()
            dice = [figures["dice"] for figures in summary.test.structures.values()]
            history = summary.history
            # As shares of float32, of which the summary counts both ways and the final model.
            one_way = summary.traffic.float32_bytes * len(history) / (2 * len(history) + 1)
            cells = [
                runs[done],
                summary.study.seed,
                " / ".join(f"{value:.3f}" for value in dice),
                f"{fmean(dice):.3f}",
                f"{max(summary.epsilon_spent.values()):.2f}" if summary.epsilon_spent else "",
                f"{summary.seconds:.0f}",
                f"{median(entry.seconds for entry in history):.2f} s",
                f"{sum(entry.bytes_up for entry in history) / one_way:.1%}",
                f"{sum(entry.bytes_down for entry in history) / one_way:.1%}",
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
