"""Which frames of a loop are segmented in keeping with the others.

A bad frame has the smallest or the largest chambers of all, so it would pass for a key frame.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from fedheart.data.scans.anatomy import identity
from fedheart.tasks.fetal_echo.clinic.measures import RATIOS

MIN_JUMP, MAX_JUMP = np.log(1.1), np.log(1.8)
JUMP_IN_STEPS = 2.5
"""An area may leave its neighbours' median by this many of its usual steps, within those limits."""
MAX_SWING = np.log(2)
"""From an area's median. A ventricle that loses 60% of its area in systole stays within it."""
MAX_IMBALANCE = np.log(1.35)
"""Of two structures that beat together, such as the ventricles."""
LONG_LOOP = 16


def steady_frames(areas: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each frame, whether all `areas` follow the heartbeat. Every area must be above 0.

    >>> steady_frames({"lv": np.array([100, 95, 85, 40, 70, 75, 85, 95])}).tolist()
    [True, True, True, False, True, True, True, True]
    """
    logs = {identity(name): np.log(area) for name, area in areas.items()}
    steady = np.all([_smooth(curve) for curve in logs.values()], axis=0)
    for _, first, second, _ in RATIOS.values():
        if first in logs and second in logs:
            balance = logs[first] - logs[second]
            steady &= abs(balance - np.median(balance)) <= MAX_IMBALANCE
    return steady


def _smooth(curve: np.ndarray) -> np.ndarray:
    if len(curve) < 3:
        return np.ones(len(curve), bool)
    nearby = ndimage.median_filter(curve, 9 if len(curve) >= LONG_LOOP else 5, mode="mirror")
    steps = abs(np.diff(curve))
    # A recording may repeat each frame, and those steps say nothing of the heart's pace.
    usual = np.median(steps[steps > 0]) if steps.any() else 0
    allowed = np.clip(JUMP_IN_STEPS * usual, MIN_JUMP, MAX_JUMP)
    return (abs(curve - nearby) <= allowed) & (abs(curve - np.median(curve)) <= MAX_SWING)
