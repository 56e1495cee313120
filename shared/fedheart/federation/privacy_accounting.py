"""Epsilon, by Opacus's Rényi accountant for the Poisson-sampled Gaussian mechanism.

Opacus loads torch, so it is imported only for a calculation.
"""

import warnings
from collections.abc import Iterable
from functools import cache

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from fedheart.core.config import Record
from fedheart.study.plan import Plan

ORDERS = [*(1 + x / 10 for x in range(1, 100)), *range(12, 64), 80, 96, 128, 192, 256, 384, 512]
"""Opacus's own end at 63, which cannot show an epsilon as low as 0.1."""


class Steps(Record):
    """Training steps of one kind."""

    noise_multiplier: PositiveFloat
    sample_rate: PositiveFloat
    count: PositiveInt


def planned_steps(plan: Plan) -> Steps:
    """All of a plan's steps, with the least noise that keeps them within its epsilon."""
    privacy = plan.privacy
    assert privacy is not None
    count = sum(stage.rounds * stage.steps_per_round for stage in plan.stages)
    noise = _noise_multiplier(privacy.epsilon, privacy.delta, privacy.sample_rate, count)
    return Steps(noise_multiplier=noise, sample_rate=privacy.sample_rate, count=count)


def epsilon_of(history: Iterable[Steps], delta: float) -> float:
    costs = [s.count * _cost_of_a_step(s.noise_multiplier, s.sample_rate) for s in history]
    if not costs:
        return 0
    from opacus.accountants.analysis.rdp import get_privacy_spent

    with warnings.catch_warnings(action="ignore"):  # That other orders might give a lower bound.
        epsilon, _ = get_privacy_spent(orders=ORDERS, rdp=np.sum(costs, 0), delta=delta)
    return max(float(epsilon), 0)


@cache
def _cost_of_a_step(noise_multiplier: float, sample_rate: float) -> np.ndarray:
    from opacus.accountants.analysis.rdp import compute_rdp

    return compute_rdp(q=sample_rate, noise_multiplier=noise_multiplier, steps=1, orders=ORDERS)


@cache
def _noise_multiplier(epsilon: float, delta: float, sample_rate: float, steps: int) -> float:
    from opacus.accountants.utils import get_noise_multiplier

    with warnings.catch_warnings(action="ignore"):
        return get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=sample_rate,
            steps=steps,
            epsilon_tolerance=epsilon / 200,
            alphas=ORDERS,
        )
