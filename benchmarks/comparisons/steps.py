"""Training steps beside a MONAI loop, with the same network, batch, patch and threads.

Each task's segmenter is trained under `quick` on a CPU, and under `standard` on a GPU. The last
peer has no random transforms at all, which no choice of MONAI's transforms could beat.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import cast

import torch
from monai.transforms import SpatialCrop

from benchmarks.learners import TASKS, Site, open_site, seconds
from benchmarks.peers.monai_loop import Example, MonaiLoop
from benchmarks.side_by_side import Bench, Row
from fedheart.models.hardware import pick_device
from fedheart.tasks.fetal_mri.subjects import IN_MASK
from fedheart.training.examples import Examples
from fedheart.training.learner import Learner
from fedheart.training.objective import PatientObjective
from fedheart.training.patches import anatomy_centre

STEPS = {"cmr": 50, "fetal-echo": 50, "fetal-mri": 15}
TARGET = 2
PEERS = {
    "MONAI loop, float32": ({"tuned": False}, TARGET),
    "MONAI loop, tuned": ({"tuned": True}, TARGET),
    "MONAI loop, tuned, with no augmentation": ({"tuned": True, "augmented": False}, None),
}


def compare(bench: Bench) -> Iterator[Row]:
    device = pick_device(bench.device)
    for task in TASKS:
        site, steps = open_site(bench, task), STEPS[task]
        loops = contenders(site, device, steps)
        for loop in loops.values():  # Libraries choose and build their kernels in the first steps.
            loop()
        times = bench.alternate({name: partial(seconds, loop) for name, loop in loops.items()})
        ms = {name: [1000 * each / steps for each in values] for name, values in times.items()}
        work = f"A training step of {task}, on {site.source}"
        for peer, (_, target) in PEERS.items():
            yield Row(work, "ms", peer, ms["fedheart"], ms[peer], target)


def contenders(site: Site, device: torch.device, steps: int) -> dict[str, Callable[[], object]]:
    plan = site.plan("standard" if device.type == "cuda" else "quick", {"steps_per_round": steps})
    learner, stage = Learner(plan, site.cohort, device), plan.stages.index(plan.main_stage)
    examples = _planes(cast(PatientObjective, learner.stage(stage).objective).examples)
    loops = {peer: MonaiLoop(plan, examples, device, **how) for peer, (how, _) in PEERS.items()}
    ours = partial(learner.train, stage, 0, seed=0)
    return {"fedheart": ours} | {peer: loop.train for peer, loop in loops.items()}


def _planes(examples: Examples) -> list[Example]:
    """The same slices or volumes, cut down to what a warped patch can reach."""
    plan, planes = examples.model.plan, []
    for prepared in map(examples.prepare, examples.cases):
        centre = anatomy_centre(prepared.labels, plan).round().int().tolist()
        crop = SpatialCrop(centre, [2 * side for side in plan.patch])
        images, labels = prepared.image[:, *crop.slices], prepared.labels[:, *crop.slices] % IN_MASK
        pairs = zip(images.split(1), labels.split(1), strict=True)
        planes += [{"image": image, "label": label} for image, label in pairs]
    return planes
