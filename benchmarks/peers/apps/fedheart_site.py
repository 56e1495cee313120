"""The `fedheart` command, with a recorded change in place of training and validation."""

import work

from fedheart.cli.main import main
from fedheart.training.learner import Learner, RoundResult


def train(learner: Learner, stage: int, round_index: int, seed: int) -> RoundResult:
    if not hasattr(learner, "replay"):
        learner.replay = work.Trainer(learner.model.networks, work.job())
    learner.replay.train(round_index)
    return RoundResult(1.0, learner.plan.stages[stage].steps_per_round, learner.patients(stage))


Learner.train = train
Learner.validate = lambda learner, stage: {}
main()
