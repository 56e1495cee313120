"""What rounding the changes saves in bytes on real ACDC, and what it costs in Dice."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from statistics import fmean
from typing import NamedTuple

from benchmarks.side_by_side import Bench, Row
from benchmarks.simulation import CLEAR, simulate

ROUNDS = 30


class Outcome(NamedTuple):
    sent_mb: float
    float32_mb: float
    dice: float


def run(bench: Bench, seeds: Iterator[int], **federation: float) -> Outcome:
    study = {"task": "cmr", "recipe": "quick", "rounds": ROUNDS, "seed": next(seeds)}
    study |= {"diagnoses": [], "federation": federation, **CLEAR}
    summary = simulate(study, bench.real("cmr/acdc"), "--sites", 3, "--device", bench.device)
    traffic = summary.traffic
    return Outcome(traffic.bytes / 1e6, traffic.float32_bytes / 1e6, summary.test.mean_dice)


def compare(bench: Bench) -> Iterator[Row]:
    rounded, exact = bench.alternate(
        {
            "rounded": partial(run, bench, count()),
            "float32": partial(run, bench, count(), quantisation_step=0),
        }
    ).values()
    dice, exact_dice = (fmean(outcome.dice for outcome in runs) for runs in (rounded, exact))
    yield Row(
        f"Bytes of a run on ACDC, at Dice {dice:.3f}",
        "MB",
        f"Float32 weights, at Dice {exact_dice:.3f}",
        [outcome.sent_mb for outcome in rounded],
        [outcome.float32_mb for outcome in exact],
        16,
    )
