"""What an aggregation rule may change of federated averaging."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import iadd, imul
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fedheart.core.config import Settings

State: TypeAlias = dict[str, np.ndarray]
"""What a rule remembers of one tensor between rounds."""

Tensor: TypeAlias = Any
"""A `torch.Tensor`. A coordinator loads rules, and does not load torch."""


class Rule(Settings):
    """Federated averaging (McMahan et al., 2017). A subclass overrides what differs.

    Each method gets one tensor at a time. A subclass's fields are its options, which a study sets
    under `[federation.rule_options]`. A rule is immutable: what it must remember goes in `state`.

    Example:
        class Damped(Rule):
            factor: float = 0.5
            works_on_secure_sum = True

            def step(self, update, state):
                return self.factor * update
    """

    works_on_secure_sum: ClassVar[bool] = False
    """Whether it does without single updates. `combine` then gets just their weighted mean."""

    combines_buffers: ClassVar[bool] = False
    """Whether `combine` also gets BatchNorm's statistics, as values. If not, they are averaged."""

    def add_penalty(self, gradient: Tensor, weights: Tensor, start: Tensor) -> None:
        """At a site, in each step: add to `gradient` that of the rule's own term in the loss.

        `start` is what `weights` were in the global model that the round began with.
        """

    def combine(self, updates: Iterable[np.ndarray], patients: Sequence[int]) -> np.ndarray:
        """At the server: one model update from those of the sites, which it may overwrite.

        `updates` can be read once. `patients` are the same sites' counts of training patients.
        """
        shares = [np.float32(count / sum(patients)) for count in patients]
        return reduce(iadd, map(imul, updates, shares))

    def step(self, update: np.ndarray, state: State) -> np.ndarray:
        """At the server: what to add to the global model, given the combined `update`.

        `state` is empty when a stage begins, and is saved with each checkpoint.
        """
        return update


def overrides(rule: Rule, method: str) -> bool:
    """Whether `rule` departs from federated averaging in that method."""
    return getattr(type(rule), method) is not getattr(Rule, method)
