"""The recipes for fetal echo. A patch is the whole imaging region, whatever its size."""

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
from fedheart.tasks.fetal_echo.anatomy import views_of
from fedheart.tasks.fetal_echo.clinic import features

if TYPE_CHECKING:
    from fedheart.plan import Consortium
    from fedheart.study import Study

# Shadows fall away from the probe, so a picture is never shown upside down.
AUGMENTATION = Augmentation(
    shift=0.1,
    rotation_deg=30,
    scale=1.3,
    mirror=True,
    elastic=0.03,
    gamma=1.6,
    contrast=1.25,
    brightness=0.05,
    bias_field=0.4,
    sharpness=1,
    noise=0.06,
)

DIAGNOSIS = StagePlan(
    name="diagnosis",
    objective="classification",
    trains=(CLASSIFIER,),
    rounds=15,
    steps_per_round=20,
    batch_size=64,
    optimiser=Optimiser(kind="sgd", learning_rate=0.05, weight_decay=0.005),
    validations=3,
)


def quick(study: "Study", consortium: "Consortium") -> Recipe:
    """Minutes on two CPU cores."""
    network = _segmenter(study, "unet", (32, 48, 64, 96, 128), stride=2, dropout=0.05)
    stage = _segmentation(100, 25, 8, _muon(0.006))
    return _recipe(study, consortium, 128, AUGMENTATION, network, stage, samples=8)


def standard(study: "Study", consortium: "Consortium") -> Recipe:
    """For GPUs, at about half of the sites' own resolution."""
    own_px = max(consortium.geometry.shape) if consortium.geometry else 512
    side = min(max(64 * round(own_px / 128), 192), 384)
    network = _segmenter(study, "unet", (32, 64, 96, 128, 192, 256), stride=2, dropout=0.1)
    stage = _segmentation(200, 30, 16, _muon(0.004))
    return _recipe(study, consortium, side, AUGMENTATION, network, stage, samples=16)


def paper(study: "Study", consortium: "Consortium") -> Recipe:
    """The published network and schedule. A round is one of its epochs: 418 images, in twos."""
    augmentation = Augmentation(warped=0.8, shift=0.2, rotation_deg=30, scale=1.22, mirror=True)
    network = _segmenter(study, "vnet", (16, 32, 48, 64, 96, 128), stride=1, dropout=0.1, groups=8)
    sgd = Optimiser(kind="sgd", learning_rate=5e-3, schedule="restarts", floor=1e-4 / 5e-3)
    stage = _segmentation(200, 209, 2, sgd)
    return _recipe(study, consortium, 1024, augmentation, network, stage, samples=1)


def _segmenter(
    study: "Study",
    kind: str,
    channels: tuple[int, ...],
    stride: int,
    dropout: float,
    groups: int | None = None,
) -> NetworkSpec:
    return NetworkSpec(
        kind=kind,
        inputs=1,
        outputs=len(study.structure_names) + 1,
        channels=channels,
        stride=stride,
        dropout=dropout,
        groups=groups,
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
        loss="exponential-logarithmic",
    )


def _recipe(
    study: "Study",
    consortium: "Consortium",
    side: int,
    augmentation: Augmentation,
    segmenter: NetworkSpec,
    stage: StagePlan,
    samples: int,
) -> Recipe:
    networks, stages = {SEGMENTER: segmenter}, [stage]
    if consortium.diagnosed and features.measurable(consortium.annotated):
        classes = len(study.diagnosis_names)
        networks[CLASSIFIER] = NetworkSpec(
            kind="linear", inputs=len(features.NAMES), outputs=classes
        )
        stages.append(DIAGNOSIS)
    return Recipe(
        spacing_mm=None,
        patch=(side, side),
        augmentation=augmentation,
        networks=networks,
        stages=tuple(stages),
        samples=samples,
        turn_samples=True,
        min_piece=0.2,
        min_confidence=0.7,
        exclusive=tuple(views_of(study.structure_names).values()),
    )
