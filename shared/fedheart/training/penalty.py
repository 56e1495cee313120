"""A site's part of the study's rule: the term that it adds to the loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fedheart.federation.rules.registry import RULES, site_rule
from fedheart.federation.rules.rule import overrides
from fedheart.study.federation_settings import FederationSettings


class Penalty:
    """It does nothing outside a federation, or where the rule has no such term."""

    def __init__(self, federation: FederationSettings | None, parameters: Sequence[Tensor]) -> None:
        self._rule = site_rule(federation) if federation else None
        self._pairs = [(p, p.detach().clone()) for p in parameters] if self._rule else []
        self.capturable = self._rule is None or self._rule[0] in RULES.built_in
        """Whether it can be part of a CUDA graph. A plug-in may read values back."""

    def begin_round(self) -> None:
        for parameter, start in self._pairs:
            start.copy_(parameter.detach())

    def add_to_gradients(self) -> None:
        if self._rule is None:
            return
        name, rule = self._rule
        try:
            for parameter, start in self._pairs:
                if parameter.grad is not None:
                    returned = rule.add_penalty(parameter.grad, parameter.detach(), start)  # type: ignore[func-returns-value]
                    if returned is not None and returned is not parameter.grad:
                        raise TypeError("add_penalty must change `gradient`, and return nothing")
        except torch.OutOfMemoryError:
            raise  # The stage answers it with smaller passes.
        except Exception:
            with RULES.blamed(name, "add its term to the loss"):
                raise


def try_penalty(federation: FederationSettings) -> None:
    """Take a step on made-up weights, so that a missing or faulty rule shows before any round."""
    if (found := site_rule(federation)) is None:
        return
    name, rule = found
    gradients = [torch.zeros(4, 2, 3, 3), torch.zeros(4)]
    parameters = [torch.ones_like(gradient, requires_grad=True) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    # In a round's first step the weights equal their start, as here.
    Penalty(federation, parameters).add_to_gradients()
    with RULES.blamed(name, "add its term to the loss"):
        if not overrides(rule, "add_penalty"):
            raise TypeError("the version that is installed here has no add_penalty")
        if not all(gradient.isfinite().all() for gradient in gradients):
            raise ValueError("its gradient is not finite where the weights equal their start")
