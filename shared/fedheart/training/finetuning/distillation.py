"""Keeping the structures that a site does not label."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor, nn

from fedheart.data.cases import Case
from fedheart.data.scans.scan import UNKNOWN_SPACING
from fedheart.metrics import score_labels
from fedheart.models.model import Model
from fedheart.models.views import labels_to_network, view_of
from fedheart.study.plan import Plan
from fedheart.training.cohort import Cohort, Prepared


class TaughtCohort(Cohort):
    """Its cases get the starting model's labels for each structure that they leave unlabelled.

    The loss would not punish such a structure, but nothing would hold it in place either.
    """

    teacher: Model

    def prepared(self, case: Case, plan: Plan) -> Prepared:
        def make() -> dict[str, Tensor]:
            scan = self.task.load(case, plan.structures).scan
            labels = self.teacher.predict(scan, samples=1).labels[..., 0]
            return {"labels": labels_to_network(view_of(scan, plan, self.template), labels)}

        own = super().prepared(case, plan)
        known = plan.known(own.annotated, own.labels.numpy())
        unknown = [plan.structures.index(name) + 1 for name in plan.learnt if name not in known]
        if not unknown or self.atlases:  # Atlases label every structure.
            return own
        taught = self.cached(case, "taught", make)["labels"]
        free = (own.labels == 0) & torch.isin(taught, torch.tensor(unknown))
        return Prepared(own.image, torch.where(free, taught, own.labels), plan.learnt)

    def shows_everything(self, plan: Plan) -> bool:
        """Whether the training cases rehearse every structure. One echo view does not."""
        if self.atlases:  # Each diagnosis has its own set of structures.
            return self.records(self.atlases.diagnoses)
        cases = self.split("train")
        values = {v for case in cases for v in self.prepared(case, plan).labels.unique().tolist()}
        return all(plan.structures.index(name) + 1 in values for name in plan.learnt)

    def records(self, diagnoses: Sequence[str]) -> bool:
        """Whether there is a training patient with each of `diagnoses`."""
        found = {self.task.diagnosis_of(case.columns, diagnoses) for case in self.split("train")}
        return found.issuperset(diagnoses)


def freeze_statistics(networks: nn.Module) -> None:
    """Make BatchNorm use, and keep, the statistics that it has, even while it trains."""

    def as_in_use(module: nn.Module, inputs: object) -> None:
        module.eval()

    for module in networks.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.register_forward_pre_hook(as_in_use)


def agreement(
    before: Model, after: Model, cases: Sequence[Case], structures: Sequence[str]
) -> dict[str, float | None]:
    """The mean Dice between the two models' labels; None where `before` never finds any."""
    dice: dict[str, list[float]] = {name: [] for name in structures}
    values = {name: before.structures.index(name) + 1 for name in structures}
    for case in cases if structures else ():
        scan = before.task.load(case, before.structures).scan
        old, new = (model.predict(scan, samples=1).labels[..., 0] for model in (before, after))
        found = {name: value for name, value in values.items() if np.any(old == value)}
        for name, score in score_labels(new, old, found, UNKNOWN_SPACING).items():
            dice[name].append(score.dice or 0)
    return {name: fmean(scores) if scores else None for name, scores in dice.items()}
