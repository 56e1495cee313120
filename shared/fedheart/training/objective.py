"""What one kind of stage gives the training loop."""

from pkgutil import resolve_name
from typing import Protocol, runtime_checkable

from torch import Tensor

from fedheart.core.metric_sums import Rows
from fedheart.models.model import Model
from fedheart.recipe import StagePlan
from fedheart.study.plan import Plan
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
        """Each validation patient's metrics, with `metrics.names.SCORE` among them."""


@runtime_checkable
class OnPatches(Protocol):
    """An objective whose batches can be split into passes, and shared among several devices."""

    examples: Examples


@runtime_checkable
class NamesPatients(Protocol):
    """An objective that some training patients give no example."""

    trained_on: set[str]


@runtime_checkable
class TakesOnePatient(Protocol):
    def focus(self, patient: str) -> None:
        """Make `loss` depend on this training patient's data, and on no other's."""


class PatientObjective(Objective, OnPatches, TakesOnePatient, Protocol):
    """One that differential privacy can cover."""


def objective_of(plan: Plan, stage: StagePlan) -> type[Objective]:
    return resolve_name(plan.task_record.objectives[stage.objective])


def takes_one_patient(plan: Plan, stage: StagePlan) -> bool:
    return issubclass(objective_of(plan, stage), TakesOnePatient)
