"""The stage that trains a segmenter on label maps."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from fedheart.cases import Case, load_case
from fedheart.evaluation import by_patient, case_scores, patient_scores
from fedheart.figures import PATIENTS, SCORE
from fedheart.hardware import memory_for_data, mixed_precision
from fedheart.model import Model
from fedheart.recipe import SEGMENTER, StagePlan
from fedheart.tally import Rows
from fedheart.training.cohort import Cohort, Prepared
from fedheart.training.losses import LOSSES
from fedheart.training.patches import BYTES_PER_PIXEL, PatchBank


class Segmentation:
    def __init__(self, model: Model, stage: StagePlan, cohort: Cohort) -> None:
        self.model, self.stage, self.cohort = model, stage, cohort
        self.patients = len(cohort.patients("train"))
        self.cases = cohort.split("train")
        self.bank: PatchBank | None = None
        self.shapes = np.array([self._prepared(case).image.shape for case in self.cases])

    def begin_round(self) -> bool:
        """Hold all cases on the device; where they do not fit, a random share for each round."""
        order = torch.randperm(len(self.cases)).numpy()
        plane_bytes = math.prod(self.shapes.max(0)[1:]) * BYTES_PER_PIXEL
        fits = self.shapes[order, 0].cumsum() * plane_bytes <= memory_for_data(self.model.device)
        if fits.all() and self.bank is not None:
            return False
        self.bank = None
        chosen = [self._prepared(self.cases[n]) for n in sorted(order[: max(1, fits.sum())])]
        self.bank = PatchBank(chosen, self.model.plan, self.model.device)
        return True

    def loss(self, progress: Tensor) -> Tensor:
        assert self.bank is not None
        batch = self.bank.draw(self.stage.batch_size)
        with mixed_precision(self.model.device):
            logits = self.model.networks[SEGMENTER](batch.images)
        return LOSSES[self.stage.loss](logits, batch.labels, batch.annotated)

    def validate(self) -> Rows:
        rows = {}
        for patient, cases in by_patient(self.cohort.split("validation")).items():
            scores = patient_scores(list(self._scores(cases)))
            if dice := {name: v for name, v in scores.items() if name.startswith("dice/")}:
                rows[patient] = {PATIENTS: 1.0, SCORE: fmean(dice.values()), **dice}
        return rows

    def _scores(self, cases: Sequence[Case]) -> Iterator[dict[str, float]]:
        for case in cases:
            loaded = load_case(case, self.model.structures)
            labels = self.model.predict(loaded.scan, samples=1).labels[..., 0]
            yield case_scores(self.model.plan, labels, loaded, distances=False)

    def _prepared(self, case: Case) -> Prepared:
        return self.cohort.prepared(case, self.model.plan)
