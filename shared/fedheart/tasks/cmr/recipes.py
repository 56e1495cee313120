"""The recipes for cine CMR."""

from typing import TYPE_CHECKING

from fedheart.recipe import (
    CLASSIFIER,
    SEGMENTER,
    Augmentation,
    NetworkSpec,
    Optimiser,
    Recipe,
    StagePlan,
)
from fedheart.tasks.cmr.clinic import CLINIC

if TYPE_CHECKING:
    from fedheart.plan import Consortium
    from fedheart.study import Study

# Files often carry no true orientation, so the network must know the heart any way round.
AUGMENTATION = Augmentation(
    foreground=0.85,
    shift=0.15,
    rotation_deg=180,
    scale=1.3,
    mirror=True,
    elastic=0.03,
    gamma=1.6,
    contrast=1.25,
    brightness=0.08,
    bias_field=0.3,
    sharpness=1,
    noise=0.08,
)

DIAGNOSIS = StagePlan(
    name="diagnosis",
    objective="classification",
    trains=(CLASSIFIER,),
    rounds=30,
    steps_per_round=20,
    batch_size=64,
    optimiser=Optimiser(kind="sgd", learning_rate=0.05, weight_decay=0.005),
    validations=3,
)


def quick(study: "Study", consortium: "Consortium") -> Recipe:
    """Minutes on two CPU cores."""
    recipe = Recipe(
        spacing_mm=1.5,
        patch=(96, 96),
        augmentation=AUGMENTATION,
        networks={SEGMENTER: _segmenter(study, "unet", (32, 64, 96, 128), 2, dropout=0.05)},
        stages=(_segmentation(100, 45, 8, _muon(0.008)),),
        samples=8,
        turn_samples=True,
        min_piece=1,
    )
    return _with_diagnosis(recipe, study, consortium)


def standard(study: "Study", consortium: "Consortium") -> Recipe:
    """For GPUs, at about the sites' own resolution."""
    own_mm = consortium.geometry and consortium.geometry.spacing_mm
    spacing_mm = min(max(round(0.85 * own_mm[0], 2), 1.0), 1.5) if own_mm else 1.25
    side = 32 * round(200 / spacing_mm / 32)
    channels = (32, 64, 128, 256, 320)
    recipe = Recipe(
        spacing_mm=spacing_mm,
        patch=(side, side),
        augmentation=AUGMENTATION,
        networks={SEGMENTER: _segmenter(study, "unet", channels, 1, dropout=0.1)},
        stages=(_segmentation(150, 50, 24, _muon(0.004)),),
        samples=16,
        turn_samples=True,
        min_piece=1,
    )
    return _with_diagnosis(recipe, study, consortium)


def paper(study: "Study", consortium: "Consortium") -> Recipe:
    """The published network and schedule: 160,000 steps at each site."""
    channels = (16, 32, 64, 128, 256, 512, 512, 512)
    adam = Optimiser(kind="adam", learning_rate=1e-3, weight_decay=5e-4, schedule="quarters")
    recipe = Recipe(
        spacing_mm=1.25,
        patch=(160, 160),
        augmentation=Augmentation(
            foreground=0.5, shift=0.25, quarter_turns=True, elastic=0.03, gamma=1.5
        ),
        networks={SEGMENTER: _segmenter(study, "drn", channels, 1, dropout=0.1)},
        stages=(_segmentation(640, 250, 16, adam),),
        samples=15,
        min_piece=1,
    )
    return _with_diagnosis(recipe, study, consortium)


def _segmenter(
    study: "Study", kind: str, channels: tuple[int, ...], stride: int, dropout: float
) -> NetworkSpec:
    return NetworkSpec(
        kind=kind,
        inputs=1,
        outputs=len(study.structure_names) + 1,
        channels=channels,
        stride=stride,
        dropout=dropout,
    )


def _muon(learning_rate: float) -> Optimiser:
    return Optimiser(kind="muon", learning_rate=learning_rate, weight_decay=0.05, warmup=0.02)


def _segmentation(rounds: int, steps: int, batch_size: int, optimiser: Optimiser) -> StagePlan:
    return StagePlan(
        name="segmentation",
        objective="segmentation",
        trains=(SEGMENTER,),
        rounds=rounds,
        steps_per_round=steps,
        batch_size=batch_size,
        optimiser=optimiser,
    )


def _with_diagnosis(recipe: Recipe, study: "Study", consortium: "Consortium") -> Recipe:
    """Add the classifier, where there are diagnoses and the structures that it measures."""
    if not (consortium.diagnosed and {"rv", "myo", "lv"} <= set(consortium.annotated)):
        return recipe
    classifier = NetworkSpec(
        kind="linear", inputs=len(CLINIC.feature_names), outputs=len(study.diagnosis_names)
    )
    networks = recipe.networks | {CLASSIFIER: classifier}
    return recipe.model_copy(update={"networks": networks, "stages": (*recipe.stages, DIAGNOSIS)})
