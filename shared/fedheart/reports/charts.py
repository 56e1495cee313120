"""Charts, as the numbers that `charts.html` draws.

A running report is drawn again every few seconds, for which Matplotlib is 100 times too slow.
"""

import base64
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Point = tuple[float, float]
MOST_POINTS = 400


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: tuple[float, ...]

    @classmethod
    def over(cls, label: str, values: Iterable[float], least_step: float = 1e-6) -> "Axis":
        """With about five round ticks."""
        values = list(values)
        low, high = min(values), max(values)
        rough = max((high - low) / 5 or abs(high) / 5 or 1, least_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        ticks = tuple(n * step for n in range(first, last + 1))
        return cls(label, ticks[0], ticks[-1], ticks)

    def at(self, value: float, length: float) -> float:
        return round((value - self.low) / (self.high - self.low) * length, 1)


@dataclass(frozen=True)
class Chart:
    caption: str
    x: Axis
    y: Axis
    lines: Mapping[str, Sequence[Point]] = field(default_factory=dict)
    dots: Sequence[Point] = ()
    levels: Sequence[float] = ()
    """Dotted lines across."""
    mark: float | None = None
    """A dotted line upright."""


@dataclass(frozen=True)
class Span:
    name: str
    centre: float
    thick: Point | None
    thin: Point | None


@dataclass(frozen=True)
class Forest:
    """A row for each span, about a line at 0."""

    caption: str
    x: Axis
    spans: Sequence[Span]


def line_chart(
    caption: str, lines: Mapping[str, Sequence[Point]], y_label: str, mark: float | None = None
) -> Chart:
    """Named lines of (round, value)."""
    lines = {name: line[:: -1 - len(line) // MOST_POINTS][::-1] for name, line in lines.items()}
    rounds, values = zip(*(point for line in lines.values() for point in line), strict=True)
    x, y = Axis.over("Round", [0, *rounds], least_step=1), Axis.over(y_label, values)
    return Chart(caption, x, y, lines, mark=mark)


def scatter_chart(
    caption: str, dots: Sequence[Point], levels: Sequence[float], x_label: str, y_label: str
) -> Chart:
    across, up = zip(*dots, strict=True)
    x, y = Axis.over(x_label, across), Axis.over(y_label, [0, *up, *levels])
    return Chart(caption, x, y, dots=dots, levels=levels)


def forest(caption: str, spans: Sequence[Span], label: str) -> Forest:
    ends = [end for s in spans for end in (s.centre, *(s.thick or ()), *(s.thin or ()))]
    return Forest(caption, Axis.over(label, [0, *ends]), spans)


def data_url(figure: "Figure") -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
