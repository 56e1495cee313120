"""The median of each weight (Yin et al., 2018). Each site counts once, whatever its size."""

from collections.abc import Iterable, Sequence

import numpy as np

from fedheart.federation.rules.rule import Rule


class Median(Rule):
    combines_buffers = True

    def combine(self, updates: Iterable[np.ndarray], patients: Sequence[int]) -> np.ndarray:
        return np.median(np.stack(list(updates)), axis=0)
