"""The stage that trains a segmenter on label maps."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from torch import Tensor

from fedheart.core.metric_sums import Rows
from fedheart.data.cases import Case
from fedheart.metrics.names import PATIENTS, SCORE
from fedheart.models.evaluation import by_patient, case_scores, patient_scores
from fedheart.models.hardware import mixed_precision
from fedheart.models.model import Model
from fedheart.recipe import SEGMENTER, StagePlan
from fedheart.training.cohort import Cohort
from fedheart.training.examples import Examples
from fedheart.training.losses import Overlap, loss_of


class SegmentationObjective:
    capturable = True

    def __init__(self, model: Model, stage: StagePlan, cohort: Cohort) -> None:
        self.model, self.stage, self.cohort = model, stage, cohort
        self.patients = len(cohort.patients("train"))
        prepare = partial(cohort.prepared, plan=model.plan)
        self.examples = Examples(model, cohort.split("train"), prepare)

    def begin_round(self) -> bool:
        return self.examples.refresh()

    def focus(self, patient: str) -> None:
        self.examples.focus(patient)

    def loss(self, progress: Tensor, count: int) -> Tensor:
        batch = self.examples.draw(count)
        with mixed_precision(self.model.device):
            logits = self.model.networks[SEGMENTER](batch.images)
        return loss_of(self.stage.loss, Overlap(logits, batch.labels, batch.annotated))

    def validate(self) -> Rows:
        rows = {}
        for patient, cases in by_patient(self.cohort.split("validation")).items():
            scores = patient_scores(list(self._scores(cases)))
            if dice := {name: v for name, v in scores.items() if name.startswith("dice/")}:
                rows[patient] = {PATIENTS: 1.0, SCORE: fmean(dice.values()), **dice}
        return rows

    def _scores(self, cases: Sequence[Case]) -> Iterator[dict[str, float]]:
        for case in cases:
            loaded = self.model.task.load(case, self.model.structures)
            labels = self.model.predict(loaded.scan, samples=1).labels[..., 0]
            yield case_scores(self.model.plan, labels, loaded, distances=False)
