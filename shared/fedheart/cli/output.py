"""What commands print. Results go to standard output, and all else to standard error."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object instead.")]


def print_json(result: Mapping[str, object]) -> None:
    """Print one JSON object. What is unknown must be `None`: NaN is not JSON."""
    print(json.dumps(dict(result), indent=2, allow_nan=False))


def tell(message: str) -> None:
    """Say something to the user that is not the result."""
    print(message, file=sys.stderr, flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose cells stay plain text. `None` shows as a dash."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(_cell, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if abs(value) < 10 else f"{value:.1f}"
    return "–" if value is None else str(value)


@contextmanager
def progress_bars() -> Iterator["Progress"]:
    """Bars with an estimate of the time left, shown where standard error is a terminal."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:.0f}/{task.total:.0f}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bars:
        yield bars


def tracked(items: Sequence[T], description: str) -> Iterator[T]:
    """Yield `items` under a progress bar."""
    with progress_bars() as bars:
        yield from bars.track(items, description=description)
