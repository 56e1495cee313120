"""Segmentation losses for sites that do not all label the same structures."""

import torch
from torch import Tensor


def dice_and_cross_entropy(logits: Tensor, labels: Tensor, annotated: Tensor) -> Tensor:
    """Soft Dice over the batch, plus cross-entropy.

    Where a source does not annotate a structure, its background may be that structure. The
    cross-entropy then takes the two as one class, and the Dice leaves the structure out.
    """
    probabilities = logits.float().flatten(2).contiguous().softmax(1)
    labels = labels.flatten(2)
    classes = torch.arange(logits.shape[1], device=logits.device)[:, None]
    targets = (labels == classes).float()
    unknown = torch.nn.functional.pad(~annotated, (1, 0))[..., None]
    allowed = torch.addcmul(targets, targets[:, :1], unknown.float())
    cross_entropy = -(probabilities * allowed).sum(1).clamp(min=1e-7).log().mean()

    overlap = ((probabilities * targets).sum(2)[:, 1:] * annotated).sum(0)
    sizes = ((probabilities.sum(2) + targets.sum(2))[:, 1:] * annotated).sum(0)
    dice = (2 * overlap + 1) / (sizes + 1)
    return cross_entropy + (1 - dice).mean()
