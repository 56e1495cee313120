"""What training will take, known before any memory is taken. The estimates are generous."""

import math

from fedheart.models.networks import layout_of
from fedheart.recipe import SEGMENTER
from fedheart.study.plan import Plan

COPIES_OF_WEIGHTS = 12
"""The model, its gradient, the optimiser's state, the global model, and their saved copies."""
MAPS_PER_LEVEL = 20
"""Feature maps that a level of a segmenter keeps for the backward pass."""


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
    shrink = 2 ** len(plan.patch)
    # Dilated networks stop shrinking after three levels.
    widths = sum(width / shrink ** min(level, 3) for level, width in enumerate(spec.channels))
    per_pixel = MAPS_PER_LEVEL * (widths / spec.stride ** len(plan.patch) + spec.outputs)
    return 4 * per_pixel * math.prod(plan.patch) / 1e9
