"""The mean of each weight without its extremes (Yin et al., 2018). Each site counts once."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.stats import trim_mean

from fedheart.federation.rules.rule import Rule


class TrimmedMean(Rule):
    trim_fraction: float
    """The share of the sites that is dropped at each end."""

    combines_buffers = True

    def combine(self, updates: Iterable[np.ndarray], patients: Sequence[int]) -> np.ndarray:
        sites = len(patients)
        # SciPy rounds the cut down, which among three or four sites would trim no one.
        cut = max(self.trim_fraction, 1.01 / sites) if sites >= 3 else 0
        return trim_mean(np.stack(list(updates)), cut, axis=0)
