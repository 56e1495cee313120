"""A site's model and data: what trains one round of any stage of any task, and scores it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name
from typing import TypeVar

import numpy as np
import torch

from fedheart.core.metric_sums import Rows
from fedheart.core.weights import Weights
from fedheart.models.evaluation import Evaluation, evaluate
from fedheart.models.hardware import memory_bytes
from fedheart.models.model import Model
from fedheart.models.networks import build_networks, load_weights, weights_of
from fedheart.study.federation_settings import FederationSettings
from fedheart.study.plan import Plan
from fedheart.training.cohort import Cohort
from fedheart.training.ddp import DdpGroup, SharedStage
from fedheart.training.memory_estimate import patches_that_fit
from fedheart.training.stage import PrivateStage, Stage

T = TypeVar("T")


@dataclass(frozen=True)
class RoundResult:
    loss: float
    """The mean over the round's steps."""
    steps: int
    patients: int


class Learner:
    """Kept on its device for one run.

    Stages and rounds are counted from 0. Load the model's weights before a stage's first call.
    """

    def __init__(
        self,
        plan: Plan,
        cohort: Cohort,
        device: torch.device,
        *,
        federation: FederationSettings | None = None,
        memory_gb: float = math.inf,
        ddp: DdpGroup | None = None,
    ) -> None:
        """The `federation`'s rule may add to the loss. `ddp` shares each batch among devices."""
        self.plan, self.cohort, self.federation, self.ddp = plan, cohort, federation, ddp
        self.memory_gb = min(memory_gb, memory_bytes(device) / 1e9)
        self.model = Model(plan, build_networks(plan, device), template=cohort.template)
        self._current: Stage | None = None

    def load(self, weights: Weights) -> None:
        """Set all of the weights, or only those named."""
        load_weights(self.model.networks, weights)

    def weights(self) -> Weights:
        return weights_of(self.model.networks)

    def patients(self, stage: int) -> int:
        """How many patients a model update in this stage comes from. With none, do not train."""
        return self.stage(stage).objective.patients

    def train(self, stage: int, round_index: int, seed: int) -> RoundResult:
        """Train one round. On a CPU, the same state and seed give the same weights.

        Under differential privacy the seed is not used: all that is random is secret.
        """
        loss = self.stage(stage).train(round_index, seed)
        return RoundResult(loss, self.plan.stages[stage].steps_per_round, self.patients(stage))

    def optimiser_state(self, stage: int) -> Weights:
        state = self.stage(stage).optimisers.state()
        return {name: np.array(t.cpu().numpy(), order="C") for name, t in state.items()}

    def restore_optimiser(self, stage: int, state: Weights) -> None:
        """Put back what `optimiser_state` gave. An empty state is that of a new optimiser."""
        for name, tensor in self.stage(stage).optimisers.state().items():
            tensor.copy_(torch.tensor(state[name] if state else 0))

    def validate(self, stage: int) -> Rows:
        return self._with_room(self.stage(stage).objective.validate)

    def evaluate(self, split: str, calibration: Mapping[str, float]) -> Evaluation:
        """The full evaluation, on the `validation` or the `test` patients."""
        model = replace(self.model, calibration=calibration)
        cases = self.cohort.split(split)
        evaluation = self._with_room(lambda: evaluate(model, cases, pooled=calibration))
        if split == "test" and model.task.site_results:
            resolve_name(model.task.site_results)(model, self.cohort, evaluation)
        return evaluation

    def stage(self, index: int) -> Stage:
        """One is held at a time."""
        plan = self.plan.stages[index]
        if self._current is None or self._current.plan is not plan:
            self._current = None  # Free its examples before the next stage loads its own.
            fitting = patches_that_fit(self.plan, self.memory_gb)
            kind: Callable[..., Stage] = Stage
            if self.plan.privacy:
                kind = PrivateStage
            elif self.ddp:
                kind = partial(SharedStage, self.ddp)
            self._current = kind(
                self.model, plan, self.cohort, federation=self.federation, fitting=fitting
            )
        return self._current

    def _with_room(self, predict: Callable[[], T]) -> T:
        """Between rounds a step keeps its memory, which on a small GPU may be all there is."""
        try:
            return predict()
        except torch.OutOfMemoryError:
            if self._current is None:
                raise
        self._current.release()
        return predict()
