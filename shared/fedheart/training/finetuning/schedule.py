"""The plan of a fine-tuning."""

import math

from fedheart.recipe import CLASSIFIER, StagePlan
from fedheart.study.plan import Plan

SHARE_OF_STEPS, FEWEST_STEPS, MOST_STEPS = 0.1, 100, 1000
SHARE_OF_RATE = 0.25
GENTLE_STEPS = 6
"""A gentle stage can move the weights as far as this many steps at the model's own rate."""
ROUNDS, VALIDATIONS, WARMUP = 20, 4, 0.1


def short_plan(plan: Plan, steps: int | None, gently: bool, classifier: bool) -> Plan:
    """`steps` are the main stage's. Without `classifier`, the stages that train it are left out."""
    whole = _steps(plan.main_stage)
    steps = steps or round(min(max(SHARE_OF_STEPS * whole, FEWEST_STEPS), MOST_STEPS, whole))
    stages = tuple(
        _shortened(stage, math.ceil(_steps(stage) * steps / whole), gently)
        for stage in plan.stages
        if classifier or CLASSIFIER not in stage.trains
    )
    return plan.model_copy(update={"stages": stages, "privacy": None})


def _steps(stage: StagePlan) -> int:
    return stage.rounds * stage.steps_per_round


def _shortened(stage: StagePlan, steps: int, gently: bool) -> StagePlan:
    share = min(SHARE_OF_RATE, GENTLE_STEPS / steps) if gently else SHARE_OF_RATE
    rate, rounds = share * stage.optimiser.learning_rate, min(ROUNDS, steps)
    falling = {"learning_rate": rate, "schedule": "linear", "floor": 0, "warmup": WARMUP}
    return stage.model_copy(
        update={
            "rounds": rounds,
            "steps_per_round": round(steps / rounds),
            "validations": VALIDATIONS,
            "optimiser": stage.optimiser.model_copy(update=falling),
        }
    )
