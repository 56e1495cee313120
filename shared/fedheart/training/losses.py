"""Segmentation losses for sites that do not all label the same structures.

In one image, a structure is labelled, absent or not annotated. Cross-entropy teaches that an
absent one is not there. Where one is not annotated, the background may be that structure: the
cross-entropy then takes the two as one class, and the Dice leaves the structure out.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

MIN_PROBABILITY = 1e-7
EXPONENT = 0.3
MIN_LOG_DICE = 1e-4
"""A power below 1 is infinitely steep at 0, which a perfect Dice would reach."""


class _Agreement(NamedTuple):
    """All but the first are soft pixel counts: (batch, structures)."""

    cross_entropy: Tensor
    shared: Tensor
    predicted: Tensor
    labelled: Tensor


def _agreement(logits: Tensor, labels: Tensor, annotated: Tensor) -> _Agreement:
    probabilities = logits.float().flatten(2).contiguous().softmax(1)
    labels = labels.flatten(1)
    right = probabilities.gather(1, labels[:, None])[:, 0].clamp(min=MIN_PROBABILITY)
    unknown = functional.pad(~annotated, (1, 0)).float()
    allowed = right + (unknown[:, None] @ probabilities)[:, 0] * (labels == 0)
    zeros = torch.zeros_like(unknown)
    return _Agreement(
        cross_entropy=-allowed.log().mean(),
        shared=zeros.scatter_add(1, labels, right)[:, 1:],
        predicted=probabilities.sum(2)[:, 1:] * annotated,
        labelled=zeros.scatter_add(1, labels, torch.ones_like(right))[:, 1:],
    )


def dice_and_cross_entropy(logits: Tensor, labels: Tensor, annotated: Tensor) -> Tensor:
    """Soft Dice over the batch, plus cross-entropy."""
    cross_entropy, shared, predicted, labelled = _agreement(logits, labels, annotated)
    dice = (2 * shared.sum(0) + 1) / ((predicted + labelled).sum(0) + 1)
    return cross_entropy + (1 - dice).mean()


def exponential_logarithmic(logits: Tensor, labels: Tensor, annotated: Tensor) -> Tensor:
    """The mean of (-ln Dice)^0.3 over images and structures, plus cross-entropy.

    The Dice has no epsilon, with which a structure that most images lack would be pushed to
    zero everywhere (Wong et al., 2021). An absent structure's term is then a constant, here 0.
    """
    cross_entropy, shared, predicted, labelled = _agreement(logits, labels, annotated)
    present = labelled > 0
    dice = torch.where(present, 2 * shared / (predicted + labelled).clamp(min=1), 1)
    return cross_entropy + ((-dice.log()).clamp(min=MIN_LOG_DICE) ** EXPONENT * present).mean()


LOSSES = {"dice": dice_and_cross_entropy, "exponential-logarithmic": exponential_logarithmic}
