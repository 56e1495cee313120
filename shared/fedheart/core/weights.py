"""A model's weights as plain arrays, so that exchanging them needs no torch."""

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from fedheart.core.config import Record

Weights = dict[str, NDArray[np.float32]]
"""Tensors by name, `NETWORK.KEY`. Integer counters are not weights, and never travel."""

TEMPLATE = "template."
"""Begins the names of the arrays in a model file that come from atlases, and are not trained."""


class TensorSpec(Record):
    name: str
    shape: tuple[int, ...]
    buffer: bool
    """Whether it is a statistic, such as a running variance, that no optimiser may step."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def network(self) -> str:
        return self.name.partition(".")[0]


class Layout(Record):
    """A model's tensors, in order."""

    tensors: tuple[TensorSpec, ...]

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    def of(self, networks: Collection[str]) -> "Layout":
        """The part that belongs to `networks`, such as those that a stage trains."""
        return Layout(tensors=tuple(t for t in self.tensors if t.network in networks))
