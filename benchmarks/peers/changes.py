"""Networks of a given size, and a change that real training makes to them."""

from pathlib import Path

import torch
from safetensors.torch import save_file

from fedheart.data.cases import index_cases
from fedheart.study.plan import make_plan
from fedheart.study.study import Study
from fedheart.training.cohort import Cohort
from fedheart.training.learner import Learner

TINY, LARGE = (4, 4), (32, 64, 128, 272, 576, 1024)
"""Channels of the U-Net: some 800 weights, and 25 million."""
STEPS, PATIENTS = 10, 4


def study_of(channels: tuple[int, ...], rounds: int = 100) -> Study:
    training = {"channels": channels, "patch": 192, "batch_size": 2, "steps_per_round": STEPS}
    return Study(task="cmr", recipe="quick", rounds=rounds, diagnoses=(), training=training)


def record_change(channels: tuple[int, ...], acdc: Path, scratch: Path) -> Path:
    """Train one round on real scans, and return the file that holds what changed."""
    path = scratch / f"change-{len(channels)}.safetensors"
    if not path.exists():
        study, device = study_of(channels), torch.device("cpu")
        cases = [case for case in index_cases(acdc).cases if case.split == "train"][: 2 * PATIENTS]
        cohort = Cohort(study, cases, [], scratch / "cases")
        learner = Learner(make_plan(study, [cohort.fingerprint(device)]), cohort, device)
        parameters = dict(learner.model.networks.named_parameters())
        before = {name: tensor.detach().clone() for name, tensor in parameters.items()}
        learner.train(0, 10, seed=0)
        save_file({n: (p.detach() - before[n]).contiguous() for n, p in parameters.items()}, path)
    return path
