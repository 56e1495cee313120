"""Training at one site, with no federation: for fine-tuning, and for baselines."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from fedheart.errors import FedheartError
from fedheart.figures import SCORE
from fedheart.training.learner import Learner
from fedheart.weights import Weights

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps a piece of work, such as a stage's rounds, to show its progress under a title."""


def untracked(items: Sequence[Any], title: str) -> Iterable[Any]:
    return items


def train_alone(
    learner: Learner,
    weights: Weights,
    *,
    may_keep_start: bool = False,
    track: Track = untracked,
) -> dict[str, int]:
    """Train every stage from `weights`, and leave the chosen model in `learner`.

    Each stage keeps the round that scores best on the validation patients, or with none its
    last. With `may_keep_start`, the model that the stage began with competes too, as round 0.
    Returns the kept round by stage. A stage that no patient can serve is skipped, and is absent.
    """
    learner.load(weights)
    return {
        stage.name: _train_stage(learner, index, may_keep_start, track)
        for index, stage in enumerate(learner.plan.stages)
        if learner.patients(index)
    }


def _train_stage(learner: Learner, index: int, may_keep_start: bool, track: Track) -> int:
    stage = learner.plan.stages[index]
    best_score = _score(learner, index) if may_keep_start else -math.inf
    best_round, best_weights = 0, learner.weights()
    for done in track(range(1, stage.rounds + 1), stage.name):
        seed = np.random.SeedSequence([learner.plan.seed, index, done]).generate_state(1).item()
        if not math.isfinite(learner.train(index, done - 1, seed).loss):
            raise FedheartError(f"The stage {stage.name} diverged. Lower its learning rate.")
        if stage.validates_after(done) and (score := _score(learner, index)) >= best_score:
            best_score, best_round, best_weights = score, done, learner.weights()
    learner.load(best_weights)
    return best_round


def _score(learner: Learner, index: int) -> float:
    return fmean([row[SCORE] for row in learner.validate(index).values()] or [-math.inf])
