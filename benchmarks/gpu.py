"""All that there is to measure and to check on a GPU, as one table.

    python -m benchmarks.gpu --data DATA
    python -m benchmarks.gpu --device cpu --tiny   # Only shows that the command works.

A check that fails does not stop the others. The exit status says whether all met their targets.
"""

import argparse
import gc
import os
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import cast

import numpy as np
import torch

from benchmarks.gpu_steps import Finding, Steps
from benchmarks.learners import TASKS, Site, open_site, seconds
from benchmarks.side_by_side import Bench
from benchmarks.simulation import CLEAR, simulate
from fedheart.core.errors import FedheartError
from fedheart.metrics.names import MEAN_DICE
from fedheart.models.hardware import mixed_precision, pick_device
from fedheart.recipe import SEGMENTER
from fedheart.study.plan import Plan
from fedheart.training.learner import Learner
from fedheart.training.local import train_locally
from fedheart.training.objective import PatientObjective

CPU = torch.device("cpu")
NNUNET_DICE = 0.915
MAX_DICE_GAP = 0.01
"""Between runs on two devices, whose random draws differ as those of two seeds do."""
MIN_SAME_LABELS = 0.98
MIN_GRADIENT_COSINE = 0.98
PHANTOMS = 36
TINY_PHANTOMS = 6
TINY = {"patch": 32, "channels": [8, 16], "samples": 1}
TINY_STAGE = {"steps_per_round": 1, "batch_size": 2}


def plan_of(site: Site, recipe: str, options: argparse.Namespace) -> Plan:
    if options.tiny:
        return site.plan(recipe, TINY_STAGE, rounds=1, training=TINY)
    return site.plan(recipe, rounds=options.paper_rounds if recipe == "paper" else None)


def training(site: Site, plan: Plan, device: torch.device) -> Iterator[Finding]:
    """Every stage, at one site that holds all the data."""
    learner = Learner(plan, site.cohort, device)
    start = learner.weights()
    taken_s = seconds(lambda: train_locally(learner, start))
    rows = learner.evaluate("test", {}).rows.values()
    dice = fmean(row[MEAN_DICE] for row in rows if MEAN_DICE in row)
    found = f"Mean Dice {dice:.3f} on {len(rows)} test patients, after {taken_s:.0f} s"
    yield f"`{plan.recipe}`, {plan.main_stage.rounds} rounds", found, None

    on_cpu = Learner(plan, site.cohort, CPU)
    on_cpu.load(learner.weights())
    scan = learner.model.task.load(site.cohort.split("test")[0], plan.structures).scan
    ours, theirs = (each.model.predict(scan, samples=1).labels for each in (learner, on_cpu))
    either = (ours > 0) | (theirs > 0)
    same = float(np.mean(ours[either] == theirs[either])) if either.any() else None
    found = "Neither labels a voxel" if same is None else f"{same:.2%} of those that either labels"
    yield "Voxels labelled as on a CPU", found, None if same is None else same >= MIN_SAME_LABELS

    stage = learner.stage(plan.stages.index(plan.main_stage))
    stage.objective.begin_round()
    images = cast(PatientObjective, stage.objective).examples.draw(1).images
    cosine = torch.cosine_similarity(_gradient(learner, images), _gradient(on_cpu, images), 0)
    yield "A gradient's cosine with a CPU's", f"{cosine:.4f}", bool(cosine >= MIN_GRADIENT_COSINE)


def _gradient(learner: Learner, images: torch.Tensor) -> torch.Tensor:
    """Of the mean squared logit, since that of a trained model's loss is mostly rounding."""
    network, device = learner.model.networks[SEGMENTER].eval(), learner.model.device
    with mixed_precision(device):
        logits = network.requires_grad_()(images.to(device))
    parts = torch.autograd.grad(logits.float().square().mean(), list(network.parameters()))
    return torch.cat([part.flatten().cpu() for part in parts])


def federating(site: Site, options: argparse.Namespace) -> Iterator[Finding]:
    """Three sites and a server, as `fedheart simulate` runs them."""

    def mean_dice(recipe: str, device: str) -> float:
        study: dict[str, object] = {"task": "cmr", "recipe": recipe, **CLEAR}
        if options.tiny:
            study |= {"rounds": 1, "diagnoses": [], "training": TINY | TINY_STAGE}
        sites = 1 if options.tiny else 3
        return simulate(study, site.data, "--sites", sites, "--device", device).test.mean_dice or 0

    judged = site.source != "phantoms" and not options.tiny
    dice = mean_dice("standard", options.device)
    found = f"Mean Dice {dice:.3f}; nnU-Net's on ACDC is {NNUNET_DICE}"
    yield "`standard`, federated", found, dice >= NNUNET_DICE if judged else None
    dice, on_cpu = (mean_dice("quick", device) for device in (options.device, "cpu"))
    found = f"Mean Dice {dice:.3f}, and {on_cpu:.3f} on a CPU"
    yield "`quick`, federated", found, abs(dice - on_cpu) <= MAX_DICE_GAP


def checks(
    site: Site, options: argparse.Namespace, device: torch.device, scratch: Path
) -> Iterator[Callable[[], Iterator[Finding]]]:
    standard, paper = (plan_of(site, recipe, options) for recipe in ("standard", "paper"))
    yield from (partial(training, site, plan, device) for plan in (standard, paper))
    if standard.task == "cmr":
        yield partial(federating, site, options)
    steps = Steps(standard, site.cohort, device, scratch)
    yield from (steps.synchronising, steps.accumulating, steps.sharing)
    # To build kernels would take most of a tiny run's time.
    yield partial(steps.compiling, "eager" if options.tiny else "inductor")


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gpu",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("FEDHEART_TEST_DATA"))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--paper-rounds", type=int, default=4, help="of its main stage")
    parser.add_argument("--tiny", action="store_true", help="single steps of thin networks")
    options = parser.parse_args()
    try:
        device = pick_device(options.device)
    except FedheartError as error:
        parser.error(str(error))
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}\n")
    print("| Task | Check | Found | Target |\n| --- | --- | --- | --- |", flush=True)
    verdicts = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(None if options.tiny else options.data, Path(scratch))
        for task in options.tasks:
            site = open_site(bench, task, TINY_PHANTOMS if options.tiny else PHANTOMS)
            for check in checks(site, options, device, bench.scratch):
                for asked, found, met in _guarded(check):
                    verdicts.append({True: "met", False: "missed", None: ""}[met])
                    print(f"| {task}, {site.source} | {asked} | {found} | {verdicts[-1]} |")
                    sys.stdout.flush()
    sys.exit("missed" in verdicts)


def _guarded(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    gc.collect()  # The last check's models.
    try:
        yield from check()
    except Exception as error:
        traceback.print_exc()
        yield getattr(check, "func", check).__name__, f"Failed: {type(error).__name__}", False


if __name__ == "__main__":
    main()
