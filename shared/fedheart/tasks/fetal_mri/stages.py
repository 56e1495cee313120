"""The objectives of the stages: propagate, split, segment, classify, and train jointly."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional

from fedheart.core.metric_sums import Rows
from fedheart.data.cases import Case
from fedheart.metrics.names import PATIENTS, SCORE
from fedheart.models.evaluation import by_patient
from fedheart.models.hardware import mixed_precision
from fedheart.models.inference import class_logits
from fedheart.models.model import Model
from fedheart.models.networks import channels_last
from fedheart.recipe import SEGMENTER, StagePlan
from fedheart.tasks.fetal_mri.recipes import SPLITTER
from fedheart.tasks.fetal_mri.subjects import IN_MASK, Subjects
from fedheart.training.cohort import Cohort, Prepared
from fedheart.training.examples import Examples
from fedheart.training.losses import Overlap, dice_and_cross_entropy, loss_of
from fedheart.training.patches import PatchBatch

MASK_WEIGHT_STEP = 0.05


class _Stage:
    """Draws subjects so that each diagnosis comes equally often. Its score is minus a loss."""

    capturable = True

    def __init__(self, model: Model, stage: StagePlan, cohort: Cohort) -> None:
        self.model, self.stage, self.settings = model, stage, stage.settings
        self.subjects = Subjects(model, cohort, stage.settings.get("mask_share", 1))
        training, self.validation = (
            list(filter(self.usable, cohort.split(split))) for split in ("train", "validation")
        )
        self.trained_on = set(by_patient(training))
        self.patients = len(self.trained_on)
        cases = [*training, *self.validation]
        atlases = [self.subjects.atlas_of(case) for case in cases]
        counts = Counter(atlases[: len(training)])
        weights = [1 / counts[atlas] for atlas in atlases[: len(training)]]
        self.examples = Examples(model, training, self.prepare, weights)
        self.atlases = self._for_each_case(atlases)
        self.masked = self._for_each_case(list(map(self.subjects.has_mask, cases)))
        self.classes = self._for_each_case([self.class_of(case) or 0 for case in cases])

    def usable(self, case: Case) -> bool:
        return True

    def prepare(self, case: Case) -> Prepared:
        return self.subjects.plain(case)

    def batch_loss(self, batch: PatchBatch, progress: Tensor) -> Tensor:
        raise NotImplementedError

    def validation_loss(self, batch: PatchBatch) -> Tensor:
        return self.batch_loss(batch, torch.ones((), device=self.model.device))

    def class_of(self, case: Case) -> int | None:
        classes = self.model.plan.diagnoses
        name = self.model.task.diagnosis_of(case.columns, classes)
        return None if name is None else classes.index(name)

    def begin_round(self) -> bool:
        return self.examples.refresh()

    def focus(self, patient: str) -> None:
        self.examples.focus(patient)

    def loss(self, progress: Tensor, count: int) -> Tensor:
        return self.batch_loss(self.examples.draw(count), progress)

    @torch.no_grad()
    def validate(self) -> Rows:
        device, losses = self.model.device, {}
        annotated = torch.ones(1, len(self.model.structures), dtype=torch.bool, device=device)
        for index, case in enumerate(self.validation, start=len(self.examples.cases)):
            prepared = self.prepare(case)
            images = channels_last(prepared.image[None].to(device, torch.float32))
            labels = prepared.labels[None].to(device, torch.int64)
            batch = PatchBatch(images, labels, annotated, self._for_each_case([index]))
            losses[case.name] = self.validation_loss(batch).item()
        return {
            patient: {PATIENTS: 1.0, SCORE: -fmean(losses[case.name] for case in cases)}
            for patient, cases in by_patient(self.validation).items()
        }

    def logits(self, network: str, inputs: Tensor) -> Tensor:
        with mixed_precision(self.model.device):
            return self.model.networks[network](inputs).float()

    def _for_each_case(self, values: Sequence[int | None]) -> Tensor:
        return torch.tensor(values, device=self.model.device)


class Propagation(_Stage):
    capturable = False  # It has yet to be tried as a CUDA graph.

    def batch_loss(self, batch: PatchBatch, progress: Tensor) -> Tensor:
        propagator, atlases = self.subjects.propagator, self.atlases[batch.cases]
        return propagator.loss(
            atlases, batch.images, propagator.displacement(atlases, batch.images)
        )


class Splitting(_Stage):
    """Learns to tell the vessels apart from their joined shape alone."""

    def prepare(self, case: Case) -> Prepared:
        return self.subjects.with_propagated(case)

    def batch_loss(self, batch: PatchBatch, progress: Tensor) -> Tensor:
        logits = self.logits(SPLITTER, channels_last((batch.labels > 0).float()))
        return loss_of(self.stage.loss, Overlap(logits, batch.labels, batch.annotated))


class VesselSegmentation(_Stage):
    """Each vessel against its labels, and all joined against the mask where there is one."""

    def usable(self, case: Case) -> bool:
        return bool(self.settings["label_weight"]) or self.subjects.has_mask(case)

    def prepare(self, case: Case) -> Prepared:
        return self.subjects.with_targets(case)

    def batch_loss(self, batch: PatchBatch, progress: Tensor) -> Tensor:
        return self.segmentation_loss(batch, self.logits(SEGMENTER, batch.images), progress)

    def segmentation_loss(self, batch: PatchBatch, logits: Tensor, progress: Tensor) -> Tensor:
        first, last = self.settings["first_mask_weight"], self.settings["last_mask_weight"]
        steps = ((last - first) * progress / MASK_WEIGHT_STEP + 1e-3).floor()
        vessels = Overlap(logits, batch.labels & (IN_MASK - 1), batch.annotated)
        has_mask = self.masked[batch.cases][:, None]
        joined = Overlap(vessels.joined_logits(), (batch.labels >= IN_MASK).long(), has_mask)
        label_loss, mask_loss = loss_of(self.stage.loss, vessels), dice_and_cross_entropy(joined)
        mask_weight = first + MASK_WEIGHT_STEP * steps
        return self.settings["label_weight"] * label_loss + mask_weight * mask_loss


class ArchClassification(_Stage):
    def usable(self, case: Case) -> bool:
        return self.class_of(case) is not None

    def batch_loss(self, batch: PatchBatch, progress: Tensor) -> Tensor:
        sees_labels = "labels" in self.model.plan.classifier_sees
        logits = self.logits(SEGMENTER, batch.images) if sees_labels else batch.images
        return self.class_loss(batch, logits)

    def class_loss(self, batch: PatchBatch, logits: Tensor) -> Tensor:
        answers = class_logits(
            self.model.networks, self.model.plan, batch.images, logits.softmax(1)
        )
        return functional.cross_entropy(answers, self.classes[batch.cases])


class Joint(VesselSegmentation, ArchClassification):
    """One loss for both networks. The model is still chosen on its segmentation alone."""

    def usable(self, case: Case) -> bool:
        return VesselSegmentation.usable(self, case) and ArchClassification.usable(self, case)

    def batch_loss(self, batch: PatchBatch, progress: Tensor) -> Tensor:
        logits = self.logits(SEGMENTER, batch.images)
        class_loss = self.settings["class_weight"] * self.class_loss(batch, logits)
        return self.segmentation_loss(batch, logits, progress) + class_loss

    def validation_loss(self, batch: PatchBatch) -> Tensor:
        return VesselSegmentation.batch_loss(self, batch, torch.ones((), device=self.model.device))
