"""Training at one site, with no federation: for fine-tuning, and for baselines."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Protocol, TypeVar

import numpy as np
from pydantic import ConfigDict, Field

from fedheart.core.errors import FedheartError
from fedheart.core.metric_sums import sums_of
from fedheart.core.store import Damaged, Stored, read_arrays, write_arrays
from fedheart.core.weights import Weights
from fedheart.metrics.names import SCORE
from fedheart.recipe import StagePlan
from fedheart.study.model_selection import Candidate, select
from fedheart.training.learner import Learner

T = TypeVar("T")


class Track(Protocol):
    """Wraps a piece of work, such as a stage's rounds, to show its progress under a title."""

    def __call__(self, items: Sequence[T], title: str, /) -> Iterable[T]: ...


def untracked(items: Sequence[T], title: str) -> Iterable[T]:
    return items


def train_locally(
    learner: Learner,
    weights: Weights,
    *,
    may_keep_start: bool = False,
    track: Track = untracked,
) -> dict[str, int]:
    """Train every stage from `weights`, and leave the chosen model in `learner`.

    Returns the kept round by stage. A stage that no patient can serve is skipped, and is absent.
    """
    local = LocalTraining(learner, weights, may_keep_start=may_keep_start)
    while stage := local.next_stage():
        for _ in track(range(stage.rounds), stage.name):
            local.train_round()
    return local.progress.chosen


class LocalProgress(Stored):
    model_config = ConfigDict(frozen=False)

    stage: int = 0
    round: int = 0
    best_score: float | None = None
    best_round: int = 0
    chosen: dict[str, int] = Field(default_factory=dict)


class LocalTraining:
    """The loop, a round at a time.

    Each stage keeps its last round that scores about the best on the validation patients, if it
    has any. With `may_keep_start`, the model that the stage began with competes too, as round 0.
    """

    def __init__(self, learner: Learner, weights: Weights, *, may_keep_start: bool = False) -> None:
        self.learner, self.stages, self.progress = learner, learner.plan.stages, LocalProgress()
        self._may_keep_start = may_keep_start
        self._best: Weights = {}
        learner.load(weights)

    @property
    def rounds_left(self) -> int:
        stages = self.stages[self.progress.stage :]
        return sum(stage.rounds for stage in stages) - self.progress.round

    def next_stage(self) -> StagePlan | None:
        """That of the next round, past any that no patient can serve. None at the end."""
        progress = self.progress
        while progress.stage < len(self.stages):
            if self.learner.patients(progress.stage):
                return self.stages[progress.stage]
            progress.stage += 1
        return None

    def train_round(self) -> None:
        learner, progress, index = self.learner, self.progress, self.progress.stage
        stage, done = self.stages[index], progress.round + 1
        if done == 1 and self._may_keep_start:
            self._select_model()
        seed = np.random.SeedSequence([learner.plan.seed, index, done]).generate_state(1).item()
        if not math.isfinite(learner.train(index, done - 1, seed).loss):
            raise FedheartError(f"The stage {stage.name} diverged. Lower its learning rate.")
        progress.round = done
        if stage.validates_after(done):
            self._select_model()
        if done == stage.rounds:
            learner.load(self._best)
            chosen = progress.chosen | {stage.name: progress.best_round}
            self.progress, self._best = LocalProgress(stage=index + 1, chosen=chosen), {}

    def save(self, path: Path) -> None:
        learner, progress = self.learner, self.progress
        optimiser = learner.optimiser_state(progress.stage) if progress.round else {}
        write_arrays(path, progress, now=learner.weights(), best=self._best, optimiser=optimiser)

    def resume(self, path: Path) -> None:
        """Go on from what `save` wrote, if it is there and whole."""
        with suppress(Damaged):
            self.progress, groups = read_arrays(LocalProgress, path)
            self.learner.load(groups["now"])
            self._best = groups.get("best", {})
            if self.progress.round:
                self.learner.restore_optimiser(self.progress.stage, groups["optimiser"])

    def _select_model(self) -> None:
        progress = self.progress
        scores = [row[SCORE] for row in self.learner.validate(progress.stage).values()]
        if not math.isfinite(sum(scores)):
            raise FedheartError(
                f"The stage {self.stages[progress.stage].name} diverged. Lower its learning rate."
            )
        best = _candidate(progress.best_round, progress.best_score)
        kept = select(best, _candidate(progress.round, fmean(scores) if scores else None))
        if kept is not best:
            progress.best_score = kept.scores[SCORE].mean if kept.scores else None
            progress.best_round, self._best = kept.round, self.learner.weights()


def _candidate(round_number: int, score: float | None) -> Candidate:
    """With the mean score in the place of a federation's scores by site."""
    return Candidate(round=round_number, scores=sums_of([] if score is None else [{SCORE: score}]))
