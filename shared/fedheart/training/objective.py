"""What one kind of stage gives the training loop."""

from typing import Protocol

from torch import Tensor

from fedheart.core.metric_sums import Rows
from fedheart.models.model import Model
from fedheart.recipe import StagePlan
from fedheart.training.cohort import Cohort
from fedheart.training.examples import Examples


class Objective(Protocol):
    """Built when its stage starts, so the frozen networks already hold their final weights."""

    patients: int
    """How many training patients it learns from. With none, the site sits the stage out."""
    capturable: bool
    """Whether `loss` never moves values to or from the device, and so can be a CUDA graph."""

    def __init__(self, model: Model, stage: StagePlan, cohort: Cohort) -> None: ...

    def begin_round(self) -> bool:
        """Make the round's examples ready, and say whether they are in new tensors."""

    def loss(self, progress: Tensor, count: int) -> Tensor:
        """The mean loss on `count` random examples: a batch, or a part of one."""

    def validate(self) -> Rows:
        """Each validation patient's figures, with `figures.SCORE` among them."""


class PatientObjective(Objective, Protocol):
    """One on patches, which differential privacy can cover and several devices can share."""

    examples: Examples

    def focus(self, patient: str) -> None:
        """Make `loss` depend on this training patient's data, and on no other's."""
