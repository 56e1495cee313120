"""`summary.json`: all that the coordinator knows of a run."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from fedheart import __version__
from fedheart.core.config import Record
from fedheart.core.metric_sums import MetricSums, Moments
from fedheart.metrics.baselines import Baselines
from fedheart.metrics.names import MEAN_DICE, METRICS, MISTAKES, PATIENTS, SCORE
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.plan import Plan
from fedheart.study.study import Study


class Results(Record):
    """An evaluation. What was withheld, or cannot be known, is None."""

    patients: int | None
    mean_dice: float | None = None
    """Of each patient's mean over the structures."""
    structures: dict[str, dict[str, int | float | None]]
    """Means over patients of each metric, and how many patients had it `missed` or `false`."""
    figures: MetricSums
    """The sums behind these and behind every other table."""

    @classmethod
    def of(cls, sums: MetricSums, structures: Sequence[str]) -> Self:
        def mean(metric: str, name: str) -> int | float | None:
            if (moments := sums.get(f"{metric}/{name}")) is None:
                return None
            return round(moments.sum) if metric in MISTAKES else moments.mean

        return cls(
            patients=sums[PATIENTS].n if PATIENTS in sums else None,
            mean_dice=sums[MEAN_DICE].mean if MEAN_DICE in sums else None,
            structures={s: {m: mean(m, s) for m in METRICS + MISTAKES} for s in structures},
            figures=sums,
        )


class RoundSummary(Record):
    stage: str
    round: int
    """Counted from 1 in each stage."""
    sites: dict[str, str]
    """For each site that was asked, `accepted`, or the code that says why not."""
    loss: float | None
    validation: MetricSums = Field(default_factory=dict)
    """Pooled metrics of the model after this round, where it was validated."""
    seconds: float
    site_seconds: dict[str, float] = Field(default_factory=dict)
    """How long each site worked on the round."""
    bytes_down: int
    bytes_up: int


class SiteSummary(Record):
    fingerprint: Fingerprint | None
    test: Results


class Traffic(Record):
    """Over the whole run and all sites, in both directions."""

    bytes: int
    float32_bytes: int
    """What the same exchanges would take as plain float32 weights."""


class Summary(Record):
    format_version: Literal[1] = 1
    fedheart_version: str = __version__
    study: Study
    plan: Plan
    rounds: int
    """Of the main stage. `history` has those of every stage."""
    chosen_rounds: dict[str, int]
    """For each stage, the round whose model was kept."""
    weights_sha256: str | None = None
    test: Results
    """Pooled over the sites."""
    sites: dict[str, SiteSummary]
    history: tuple[RoundSummary, ...]
    baselines: Baselines | None = None
    epsilon_spent: dict[str, float] = Field(default_factory=dict)
    traffic: Traffic
    seconds: float


def latest_score(history: Sequence[RoundSummary]) -> tuple[str, Moments] | None:
    """When the model was last validated, and its score then."""
    for entry in reversed(history):
        if SCORE in entry.validation:
            return f"{entry.stage}, round {entry.round}", entry.validation[SCORE]
    return None
