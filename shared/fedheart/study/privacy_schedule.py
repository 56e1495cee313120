"""What a study's epsilon does to its recipe."""

from fedheart.core.config import Record
from fedheart.recipe import SEGMENTER, NetworkSpec, Optimiser, Recipe, StagePlan

ROUNDS, STEPS_PER_ROUND = 30, 10
"""Noise grows with the root of the number of steps, so there are few."""
PATCHES_PER_PATIENT = 4
NARROWING, NARROWEST = 4, 8
"""Every weight takes noise, so the networks are thin."""
GROUPS = 4
OPTIMISER = Optimiser(kind="adam", learning_rate=0.05)
"""Adam divides by the size of the gradient, which is mostly noise, so the rate must be high."""
CLIP_NORM = 0.1
"""Below nearly every gradient's norm, so that each patient gives all that the bound allows."""


class DifferentialPrivacy(Record):
    """Of a plan. Each site works out the noise that these and the plan's steps need."""

    epsilon: float
    delta: float
    sample_rate: float
    clip_norm: float = CLIP_NORM


def private_recipe(recipe: Recipe) -> Recipe:
    main_rounds = recipe.main_stage.rounds
    stages = tuple(_stage(stage, main_rounds) for stage in recipe.stages)
    segmenter = recipe.networks[SEGMENTER]
    networks = {
        n: _network(spec) if spec == segmenter else spec for n, spec in recipe.networks.items()
    }
    return recipe.model_copy(update={"stages": stages, "networks": networks})


def _stage(stage: StagePlan, main_rounds: int) -> StagePlan:
    return stage.model_copy(
        update={
            "rounds": min(max(round(ROUNDS * stage.rounds / main_rounds), 1), ROUNDS),
            "steps_per_round": STEPS_PER_ROUND,
            "batch_size": min(stage.batch_size, PATCHES_PER_PATIENT),
            "optimiser": OPTIMISER,
            # Choosing among rounds would let the validation patients shape the weights.
            "validations": 1,
        }
    )


def _network(spec: NetworkSpec) -> NetworkSpec:
    channels = tuple(max(width // NARROWING, NARROWEST) for width in spec.channels)
    return spec.model_copy(update={"channels": channels, "groups": spec.groups or GROUPS})
