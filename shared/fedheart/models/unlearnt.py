"""Structures that no site labelled, which training could not tell from the background."""

from collections.abc import Sequence

import torch
from torch import Tensor


def fold_unlearnt(probabilities: Tensor, learnt: Sequence[bool]) -> Tensor:
    """Give their share of (batch, classes, ...) to the background. `learnt` is by structure."""
    if all(learnt):
        return probabilities
    background, *structures = probabilities.split(1, dim=1)
    for index, known in enumerate(learnt):
        if not known:
            background = background + structures[index]
            structures[index] = torch.zeros_like(background)
    return torch.cat([background, *structures], 1)
