"""Measuring contenders in turn, and the ratios between them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

T = TypeVar("T")

HEADER = (
    "| Work | Peer | fedheart | The peer | Ratio [least, most] | Target |\n"
    "| --- | --- | --- | --- | --- | --- |"
)


@dataclass(frozen=True)
class Bench:
    """What the command line says, for every comparison."""

    data: Path | None
    """The folder that holds `cmr/acdc` and the other real data."""
    scratch: Path
    repeats: int = 3
    device: str = "cpu"
    model: Path | None = None
    """A `cmr` model trained on real scans."""

    def real(self, name: str) -> Path:
        if self.data is None or not (self.data / name).exists():
            raise Unavailable(f"it needs the real data {name}, under --data")
        return self.data / name

    def alternate(self, contenders: Mapping[str, Callable[[], T]]) -> dict[str, list[T]]:
        """Each contender's results. They take turns, in an order that reverses each time."""
        results: dict[str, list[T]] = {name: [] for name in contenders}
        for repeat in range(self.repeats):
            for name in list(contenders)[:: -1 if repeat % 2 else 1]:
                results[name].append(contenders[name]())
                print(f"  {name}: {results[name][-1]}", file=sys.stderr, flush=True)
        return results


class Unavailable(Exception):
    """A comparison cannot run on this machine. The message says what it lacks."""


@dataclass(frozen=True)
class Row:
    """Costs, so less is better. The two lists pair up by turn."""

    work: str
    unit: str
    peer: str
    ours: Sequence[float]
    theirs: Sequence[float]
    target: float | None = None
    """The least ratio of the peer's cost to ours that we aim at."""

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def __str__(self) -> str:
        ratio = median(self.ratios)
        spread = f"{ratio:.3g} [{min(self.ratios):.3g}, {max(self.ratios):.3g}]"
        target = f"{self.target:g}{', missed' * (ratio < self.target)}" if self.target else ""
        costs = (f"{_figure(median(costs))} {self.unit}" for costs in (self.ours, self.theirs))
        return f"| {' | '.join([self.work, self.peer, *costs, spread, target])} |"


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"
