"""Charts as images that a page can hold."""

import base64
import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator


def line_chart(
    lines: Mapping[str, Sequence[tuple[float, float]]],
    x_label: str,
    y_label: str,
    mark: float | None = None,
) -> str:
    """Named lines of (x, y) points, with an upright line at `mark`, as a data URL."""
    figure = Figure(figsize=(4.8, 2.9), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        marker = "o" if len(points) <= 20 else None
        axes.plot(*zip(*points, strict=True), label=name, marker=marker, markersize=3)
    if mark is not None:
        axes.axvline(mark, color="0.5", linestyle=":")
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    if len(lines) > 1:
        axes.legend(frameon=False, fontsize="small")
    return data_url(figure)


def data_url(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
