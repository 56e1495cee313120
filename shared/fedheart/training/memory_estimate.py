"""What training will take, known before any memory is taken. The estimates are generous."""

import math
from contextlib import suppress

import torch
from torch import Tensor, nn

from fedheart.models.networks import layout_of, skeleton_of
from fedheart.recipe import SEGMENTER
from fedheart.study.built_in_networks import DRN, UNET, VNET
from fedheart.study.plan import Plan

COPIES_OF_WEIGHTS = 12
"""The model, its gradient, the optimiser's state, the global model, and their saved copies."""
MAPS_PER_LEVEL = 20
"""Feature maps that a level of a segmenter keeps for the backward pass."""
PEAK_OVER_SAVED = 1.5
"""The backward pass also holds the gradients of the maps that it is working on."""


def least_memory_gb(plan: Plan) -> float:
    """For the networks and one patch at a time, without the training data."""
    return _weights_gb(plan) + _patch_gb(plan)


def patches_that_fit(plan: Plan, memory_gb: float) -> int:
    """In one pass. One is always worth trying."""
    return max(1, int((memory_gb - _weights_gb(plan)) / _patch_gb(plan)))


def split_evenly(count: int, parts: int) -> list[int]:
    return [len(range(part, count, parts)) for part in range(parts)]


def _weights_gb(plan: Plan) -> float:
    return 4 * COPIES_OF_WEIGHTS * layout_of(plan).size / 1e9


def _patch_gb(plan: Plan) -> float:
    spec = plan.networks[SEGMENTER]
    if plan.network(SEGMENTER) not in (UNET, DRN, VNET):
        with suppress(Exception):  # One that reads its tensors' values has only its widths.
            loss_bytes = 4 * MAPS_PER_LEVEL * spec.outputs * math.prod(plan.patch)
            return (PEAK_OVER_SAVED * _saved_bytes(plan) + loss_bytes) / 1e9
    shrink = 2 ** len(plan.patch)
    # Dilated networks stop shrinking after three levels.
    widths = sum(width / shrink ** min(level, 3) for level, width in enumerate(spec.channels))
    per_pixel = MAPS_PER_LEVEL * (widths / spec.stride ** len(plan.patch) + spec.outputs)
    return 4 * per_pixel * math.prod(plan.patch) / 1e9


def _saved_bytes(plan: Plan) -> int:
    """What the segmenter keeps of one patch for the backward pass, counted without computing."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        return saved.setdefault(id(tensor), tensor)

    images = torch.empty(2, plan.networks[SEGMENTER].inputs, *plan.patch, device="meta")
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda kept: kept):
        skeleton_of(plan)[SEGMENTER].train()(images)
    maps = (tensor for tensor in saved.values() if not isinstance(tensor, nn.Parameter))
    return sum(tensor.nbytes for tensor in maps) // len(images)
