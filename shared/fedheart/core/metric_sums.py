"""Metrics over patients, held as sums so that sites can pool them exactly."""

import math
from collections.abc import Iterable, Mapping

from pydantic import Field

from fedheart.core.config import Record


class Moments(Record):
    """One metric over `n` patients. Nothing else about patients' results leaves a site."""

    n: int = Field(ge=1)
    sum: float
    sum_sq: float = Field(ge=0)

    @property
    def mean(self) -> float:
        return self.sum / self.n

    @property
    def sd(self) -> float | None:
        """The sample standard deviation, which one patient does not have."""
        if self.n < 2:
            return None
        return math.sqrt(max(self.sum_sq - self.sum**2 / self.n, 0) / (self.n - 1))

    def interval(self, level: float = 0.95) -> tuple[float, float] | None:
        """Student's confidence interval of the mean."""
        from scipy.special import stdtrit

        if self.sd is None:
            return None
        half = float(stdtrit(self.n - 1, (1 + level) / 2)) * self.sd / math.sqrt(self.n)
        return self.mean - half, self.mean + half

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(
            n=self.n + other.n, sum=self.sum + other.sum, sum_sq=self.sum_sq + other.sum_sq
        )


MetricSums = dict[str, Moments]
"""Metrics by name, such as `dice/lv`."""

Row = Mapping[str, float]
"""One patient's metrics. One that is undefined for the patient is left out."""

Rows = dict[str, dict[str, float]]
"""Rows by patient. They stay at the site."""


def pool(site_sums: Iterable[Mapping[str, Moments]]) -> MetricSums:
    """What one would get with all the tallies' patients in one place."""
    pooled: MetricSums = {}
    for sums in site_sums:
        for name, moments in sums.items():
            pooled[name] = pooled[name] + moments if name in pooled else moments
    return pooled


def under(prefix: str, sums: MetricSums) -> MetricSums:
    """The metrics whose names begin with `prefix`, without it."""
    return {name.removeprefix(prefix): m for name, m in sums.items() if name.startswith(prefix)}


def sums_of(rows: Iterable[Row]) -> MetricSums:
    return pool(
        {name: Moments(n=1, sum=value, sum_sq=value**2) for name, value in row.items()}
        for row in rows
    )
