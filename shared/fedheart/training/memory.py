"""What training will take, known before any memory is taken."""

import math

from fedheart.networks import layout_of
from fedheart.plan import Plan
from fedheart.recipe import SEGMENTER

COPIES_OF_WEIGHTS = 12
"""The model, its gradient, the optimiser's state, the global model, and their saved copies."""
MAPS_PER_LEVEL = 20
"""Feature maps that a level of a segmenter keeps for the backward pass, generously."""


def training_memory_gb(plan: Plan) -> float:
    """A rough upper estimate for the networks and a batch, without the training data."""
    spec = plan.networks[SEGMENTER]
    shrink = 2 ** len(plan.patch)
    # Dilated networks stop shrinking after three levels.
    widths = sum(width / shrink ** min(level, 3) for level, width in enumerate(spec.channels))
    per_pixel = MAPS_PER_LEVEL * (widths / spec.stride ** len(plan.patch) + spec.outputs)
    batch = per_pixel * math.prod(plan.patch) * plan.main_stage.batch_size
    return 4 * (COPIES_OF_WEIGHTS * layout_of(plan).size + batch) / 1e9
