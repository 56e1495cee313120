"""What rounding the changes saves in bytes, and what it costs in Dice.

python -m benchmarks.compression ACDC_FOLDER --rounds 40 --seeds 0 1 2
"""

import argparse
from pathlib import Path

from benchmarks.simulation import simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--steps", type=int, default=10, help="training steps in a round")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--quantisation", type=float, nargs="+", default=[0, 1.25])
    options = parser.parse_args()
    for seed in options.seeds:
        for step in options.quantisation:
            study = {
                "task": "cmr",
                "recipe": "quick",
                "rounds": options.rounds,
                "seed": seed,
                "diagnoses": [],
                "training": {"steps_per_round": options.steps},
                "federation": {"quantisation_step": step},
            }
            summary = simulate(study, options.data, "--sites", 3)
            saving = summary.traffic.float32_bytes / summary.traffic.bytes
            dice = ", ".join(f"{s} {m['dice']:.4f}" for s, m in summary.test.structures.items())
            print(f"seed {seed}, step {step}: {saving:.1f}x fewer bytes; Dice {dice}", flush=True)


if __name__ == "__main__":
    main()
