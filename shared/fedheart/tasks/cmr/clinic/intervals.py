"""How far an expert's measure may lie from the model's.

Dropout samples agree with each other far better than with an expert, so the size of the error
comes from validation patients, and the samples only say whether this case is harder than those.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedheart.core.metric_sums import MetricSums
from fedheart.study.clinic import Calibration
from fedheart.tasks.cmr.clinic.measures import QUANTITIES, UNINDEXED, Values, Volumes, function_of

LEVEL = 0.9
MIN_PATIENTS = 3
SPREAD_SHARE = 0.25
"""The part of the error's variance that follows the case's own dropout spread."""
MAX_WIDENING = 2.0

# Errors in these grow with the heart, so they are taken on a log scale.
RELATIVE = frozenset(key for key in UNINDEXED if "_sv_" not in key and "_ef_" not in key)
# One failed patient among ten must not make every interval useless.
MAX_LOG_RESIDUAL = math.log(2)
MAX_RESIDUAL = {"%": 25.0, "ml": 60.0}


@dataclass(frozen=True)
class Belief:
    """A Student t distribution for an expert's value, around the model's."""

    value: float
    scale: float
    patients: float
    relative: bool

    def interval(self) -> tuple[float, float]:
        from scipy.special import stdtrit  # Every command that reads a study loads this module.

        half = self.scale * float(stdtrit(self.patients, (1 + LEVEL) / 2))
        if self.relative:
            return self.value * math.exp(-half), self.value * math.exp(half)
        return max(self.value - half, 0.0), self.value + half

    def chance_below(self, limit: float) -> float:
        from scipy.special import stdtr

        gap = math.log(limit / self.value) if self.relative else limit - self.value
        return float(stdtr(self.patients, gap / self.scale))


def residual(key: str, predicted: float, reference: float) -> float:
    """The error of one measure, on the scale that it is calibrated on."""
    if key not in RELATIVE:
        limit = MAX_RESIDUAL[QUANTITIES[key].unit]
        return float(np.clip(reference - predicted, -limit, limit))
    ratio = math.log(reference / predicted) if predicted else math.inf
    return float(np.clip(ratio, -MAX_LOG_RESIDUAL, MAX_LOG_RESIDUAL))


def spreads(samples: Sequence[Volumes]) -> dict[str, float]:
    """The standard deviation of each measure over the dropout samples, on that same scale."""
    measured = [function_of(sample) for sample in samples]
    found = {}
    for key in UNINDEXED:
        values = [value for sample in measured if (value := sample[key])]
        if len(values) > 1:
            found[key] = float(np.std(np.log(values) if key in RELATIVE else values, ddof=1))
    return found


def calibrate(sums: MetricSums) -> dict[str, float]:
    """The root mean square of each measure's residual and spread.

    Residuals are taken about zero, not about their mean: a bias then widens the interval, where
    a correction estimated from ten patients would move it, perhaps off the reported value.
    """
    calibration = {}
    for key in UNINDEXED:
        errors, spread = sums.get(f"cmr/{key}/residual"), sums.get(f"cmr/{key}/spread")
        if errors and errors.n >= MIN_PATIENTS and errors.sum_sq > 0:
            calibration[f"{key}/patients"] = float(errors.n)
            calibration[f"{key}/error"] = math.sqrt(errors.sum_sq / errors.n)
            if spread and spread.sum_sq > 0:
                calibration[f"{key}/spread"] = math.sqrt(spread.sum_sq / spread.n)
    return calibration


def beliefs_of(
    values: Values, spread: dict[str, float], calibration: Calibration
) -> dict[str, Belief]:
    """A belief for each measure that is known and calibrated."""
    beliefs = {}
    for key, value in values.items():
        source = QUANTITIES[key].indexes or key
        if value is None or f"{source}/error" not in calibration:
            continue
        widening = 1.0
        if source in spread and (usual := calibration.get(f"{source}/spread")):
            variance = 1 - SPREAD_SHARE + SPREAD_SHARE * (spread[source] / usual) ** 2
            widening = min(math.sqrt(variance), MAX_WIDENING)
        scale = calibration[f"{source}/error"] * widening
        if source not in RELATIVE and (whole := values[source]):
            scale *= value / whole  # An indexed stroke volume's error is indexed too.
        beliefs[key] = Belief(value, scale, calibration[f"{source}/patients"], source in RELATIVE)
    return beliefs
