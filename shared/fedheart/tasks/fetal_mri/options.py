"""The `[options]` of a fetal MRI study: the published method's variants and ablations."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fedheart.study.task import Options
from fedheart.tasks.fetal_mri.names import JOINED


class VesselOptions(Options):
    labels: Literal["both", "propagated", "masks"] = "both"
    """What the segmenter learns from. Masks alone give a model of all vessels as one."""
    mask_share: float = Field(1, ge=0, le=1)
    """The share of the binary masks that is used."""
    splitting: bool = False
    """Whether a network first splits each mask into vessels, in place of its propagated labels."""
    classifier: Literal["labels", "labels+image", "image"] = "labels"
    """What the classifier sees. `labels` are the segmenter's softmax."""
    joint: bool = True
    """Whether both networks end by training together, if the classifier sees labels."""
    class_weight: float | None = Field(None, gt=0, le=100)
    """Of the classifier's loss in the joint stage, in place of the recipe's."""

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.splitting and self.labels != "both":
            raise ValueError('splitting needs masks and propagated labels: set labels = "both"')
        if self.labels == "masks" and not self.mask_share:
            raise ValueError('labels = "masks" needs some masks: raise mask_share')
        return self

    def structures(self, named: tuple[str, ...]) -> tuple[str, ...]:
        return (JOINED,) if self.labels == "masks" else named
