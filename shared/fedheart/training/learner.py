"""The training loop: one round of any stage of any task."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import cast

import numpy as np
import torch
from torch import Tensor

from fedheart.evaluation import Evaluation, evaluate
from fedheart.model import Model
from fedheart.networks import build_networks, load_weights, weights_of
from fedheart.plan import Plan
from fedheart.recipe import StagePlan
from fedheart.tally import Rows
from fedheart.training.cohort import Cohort
from fedheart.training.graphs import captured
from fedheart.training.objective import Objective, PatientObjective
from fedheart.training.optimisers import Optimisers, learning_rate
from fedheart.weights import Weights


@dataclass(frozen=True)
class Trained:
    loss: float
    """The mean over the round's steps."""
    steps: int
    patients: int


class Learner:
    """A site's model and data, kept on its device for one run.

    Stages and rounds are counted from 0. Load the model's weights before a stage's first call.
    """

    def __init__(
        self, plan: Plan, cohort: Cohort, device: torch.device, proximal_mu: float = 0
    ) -> None:
        self.plan, self.cohort, self.proximal_mu = plan, cohort, proximal_mu
        self.model = Model(plan, build_networks(plan, device), template=cohort.template)
        self._current: _Stage | None = None

    def load(self, weights: Weights) -> None:
        """Set all of the weights, or only those named."""
        load_weights(self.model.networks, weights)

    def weights(self) -> Weights:
        return weights_of(self.model.networks)

    def patients(self, stage: int) -> int:
        """How many patients a change in this stage comes from. With none, do not train."""
        return self._stage(stage).objective.patients

    def train(self, stage: int, round_index: int, seed: int) -> Trained:
        """Train one round. On a CPU, the same state and seed give the same weights.

        Under differential privacy the seed is not used: all that is random is secret.
        """
        return self._stage(stage).train(round_index, seed)

    def optimiser_state(self, stage: int) -> Weights:
        state = self._stage(stage).optimisers.state()
        return {name: np.array(t.cpu().numpy(), order="C") for name, t in state.items()}

    def restore_optimiser(self, stage: int, state: Weights) -> None:
        """Put back what `optimiser_state` gave. An empty state is that of a new optimiser."""
        for name, tensor in self._stage(stage).optimisers.state().items():
            tensor.copy_(torch.tensor(state[name] if state else 0))

    def validate(self, stage: int) -> Rows:
        return self._stage(stage).objective.validate()

    def evaluate(self, split: str, calibration: Mapping[str, float]) -> Evaluation:
        """The full evaluation, on the `validation` or the `test` patients."""
        model = replace(self.model, calibration=calibration)
        evaluation = evaluate(model, self.cohort.split(split))
        if split == "test" and model.task.site_results:
            resolve_name(model.task.site_results)(model, self.cohort, evaluation)
        return evaluation

    def _stage(self, index: int) -> "_Stage":
        plan = self.plan.stages[index]
        if self._current is None or self._current.plan is not plan:
            self._current = None  # Free its examples before the next stage loads its own.
            kind = _PrivateStage if self.plan.privacy else _Stage
            self._current = kind(self.model, plan, self.cohort, self.proximal_mu)
        return self._current


class _Stage:
    def __init__(self, model: Model, plan: StagePlan, cohort: Cohort, proximal_mu: float) -> None:
        self.model, self.plan, self.proximal_mu = model, plan, proximal_mu
        build = resolve_name(model.task.objectives[plan.objective])
        self.objective: Objective = build(model, plan, cohort)
        for name, network in model.networks.items():
            network.requires_grad_(name in plan.trains)
        self.parameters = [p for p in model.networks.parameters() if p.requires_grad]
        self.optimisers = Optimisers(self.parameters, plan.optimiser)
        self.anchors = [p.detach().clone() for p in self.parameters] if proximal_mu else []
        self.progress, self.total_loss = (torch.zeros((), device=model.device) for _ in range(2))
        self.step: Callable[[], None] | None = None

    def train(self, round_index: int, seed: int) -> Trained:
        networks, steps = self.model.networks, self.plan.steps_per_round
        torch.manual_seed(seed)
        for name, network in networks.items():
            network.train(name in self.plan.trains)
        take_step = self._begin_round()
        for anchor, parameter in zip(self.anchors, self.parameters, strict=False):
            anchor.copy_(parameter.detach())
        self.total_loss.zero_()
        for step in range(steps):
            progress = (round_index + (step + 0.5) / steps) / self.plan.rounds
            self.progress.fill_(progress)
            self.optimisers.rate.fill_(learning_rate(self.plan.optimiser, progress))
            take_step()
        networks.eval()
        return Trained(self.total_loss.item() / steps, steps, self.objective.patients)

    def _begin_round(self) -> Callable[[], None]:
        if self.objective.begin_round():
            self.step = None
        if self.step is None:
            state = [*self.model.networks.state_dict().values(), *self.optimisers.state().values()]
            as_graph = self.progress.is_cuda and self.objective.capturable
            self.step = captured(self._step, state) if as_graph else self._step
        return self.step

    def _step(self) -> None:
        loss = self.objective.loss(self.progress)
        self.total_loss += loss.detach()
        (loss + self._proximal_term()).backward()
        self.optimisers.step()

    def _proximal_term(self) -> Tensor | float:
        """FedProx (Li et al., 2020): a pull towards the weights that the round began with."""
        pairs = zip(self.parameters, self.anchors, strict=False)
        return self.proximal_mu / 2 * sum((now - anchor).square().sum() for now, anchor in pairs)


class _PrivateStage(_Stage):
    """The optimiser sees noisy gradients alone, so its state needs no protection of its own."""

    def _begin_round(self) -> Callable[[], None]:
        from fedheart.privacy.gradients import PrivateGradient  # Opacus is slow to import.

        objective = cast(PatientObjective, self.objective)
        self.gradient = PrivateGradient(self.model.plan, objective, self.parameters)
        for module in self.model.networks.modules():
            if list(module.buffers(recurse=False)):
                module.eval()  # Running statistics would take in the scans without noise.
        return self._step

    def _step(self) -> None:
        self.total_loss += self.gradient.compute(self.progress)
        if isinstance(pull := self._proximal_term(), Tensor):
            pull.backward()
        self.optimisers.step()
