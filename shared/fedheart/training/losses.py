"""Segmentation losses for sites that do not all label the same structures.

In one image, a structure is labelled, absent or not annotated. Cross-entropy teaches that an
absent one is not there. Where one is not annotated, the background may be that structure: the
cross-entropy then takes the two as one class, and the Dice leaves the structure out.
"""

import torch
from torch import Tensor
from torch.nn import functional

from fedheart.study.registries import LOSSES

MIN_PROBABILITY = 1e-7
EXPONENT = 0.3
MIN_LOG_DICE = 1e-4
"""A power below 1 is infinitely steep at 0, which a perfect Dice would reach."""


class Overlap:
    """What a loss is given: a batch's logits and labels, and their overlap from one softmax."""

    logits: Tensor
    """(batch, classes, *size), with the background first. They may be bfloat16."""
    labels: Tensor
    """int64 (batch, 1, *size)."""
    annotated: Tensor
    """bool (batch, structures). Where it is false, the background may be that structure."""
    cross_entropy: Tensor
    """The mean over all pixels."""
    shared: Tensor
    """With `predicted` and `labelled`, soft counts of pixels: (batch, structures)."""

    def __init__(self, logits: Tensor, labels: Tensor, annotated: Tensor) -> None:
        self.logits, self.labels, self.annotated = logits, labels, annotated
        probabilities = logits.float().flatten(2).contiguous().softmax(1)
        labels = labels.flatten(1)
        wanted = torch.stack([labels, torch.zeros_like(labels)], 1)
        right, self._background = probabilities.gather(1, wanted).unbind(1)
        allowed = right = right.clamp(min=MIN_PROBABILITY)
        unknown = functional.pad(~annotated, (1, 0)).float()
        if not unknown.is_cpu or unknown.any():  # To look would make a GPU wait.
            allowed = right + (unknown[:, None] @ probabilities)[:, 0] * (labels == 0)
        self.cross_entropy = -allowed.log().mean()
        zeros = torch.zeros_like(unknown)
        self.shared = zeros.scatter_add(1, labels, right)[:, 1:]
        self.predicted = probabilities.sum(2)[:, 1:] * annotated
        self.labelled = zeros.scatter_add(1, labels, torch.ones_like(right))[:, 1:]

    def joined_logits(self) -> Tensor:
        """Of the background, and of all structures as one."""
        both = torch.stack([self._background, 1 - self._background], 1)
        return both.clamp(min=MIN_PROBABILITY).log()


def dice_and_cross_entropy(found: Overlap) -> Tensor:
    """Soft Dice over the batch, plus cross-entropy."""
    dice = (2 * found.shared.sum(0) + 1) / ((found.predicted + found.labelled).sum(0) + 1)
    return found.cross_entropy + (1 - dice).mean()


def exponential_logarithmic(found: Overlap) -> Tensor:
    """The mean of (-ln Dice)^0.3 over images and structures, plus cross-entropy.

    The Dice has no epsilon, with which a structure that most images lack would be pushed to
    zero everywhere (Wong et al., 2021). An absent structure's term is then a constant, here 0.
    """
    present, sizes = found.labelled > 0, found.predicted + found.labelled
    dice = torch.where(present, 2 * found.shared / sizes.clamp(min=1), 1)
    terms = (-dice.log()).clamp(min=MIN_LOG_DICE) ** EXPONENT * present
    return found.cross_entropy + terms.mean()


def loss_of(name: str, found: Overlap) -> Tensor:
    """By the loss that a stage names. A failure is reported as that loss's."""
    loss = LOSSES.get(name)
    with LOSSES.blamed(name, "be computed"):
        return loss(found)
