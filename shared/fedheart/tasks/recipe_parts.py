"""The pieces that several tasks' recipes are made of."""

from typing import TYPE_CHECKING, Any

from fedheart.recipe import CLASSIFIER, SEGMENTER, Loss, NetworkSpec, Optimiser, Recipe, StagePlan

if TYPE_CHECKING:
    from fedheart.study.study import Study


def segmenter(study: "Study", kind: str, channels: tuple[int, ...], **shape: Any) -> NetworkSpec:
    """From a grey image to the background and the study's structures."""
    outputs = len(study.structure_names) + 1
    return NetworkSpec(kind=kind, inputs=1, outputs=outputs, channels=channels, **shape)


def muon(learning_rate: float, weight_decay: float = 0.05, warmup: float = 0.02) -> Optimiser:
    return Optimiser(
        kind="muon", learning_rate=learning_rate, weight_decay=weight_decay, warmup=warmup
    )


def segmentation(
    rounds: int, steps: int, batch_size: int, optimiser: Optimiser, loss: Loss = "dice"
) -> StagePlan:
    return StagePlan(
        name="segmentation",
        objective="segmentation",
        trains=(SEGMENTER,),
        rounds=rounds,
        steps_per_round=steps,
        batch_size=batch_size,
        optimiser=optimiser,
        loss=loss,
    )


def with_diagnosis(recipe: Recipe, study: "Study", features: int, rounds: int) -> Recipe:
    """Add a last stage, which trains a linear classifier on the task's measurements."""
    classifier = NetworkSpec(kind="linear", inputs=features, outputs=len(study.diagnosis_names))
    stage = StagePlan(
        name="diagnosis",
        objective="classification",
        trains=(CLASSIFIER,),
        rounds=rounds,
        steps_per_round=20,
        batch_size=64,
        optimiser=Optimiser(kind="sgd", learning_rate=0.05, weight_decay=0.005),
        validations=3,
    )
    networks = recipe.networks | {CLASSIFIER: classifier}
    return recipe.model_copy(update={"networks": networks, "stages": (*recipe.stages, stage)})
