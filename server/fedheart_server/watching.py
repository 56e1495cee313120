"""Showing a run as it goes, and its results at the end."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.text import Text

from fedheart.cli.output import print_table, tell
from fedheart.core.errors import FedheartError
from fedheart_server.run_folder import RunFolder, RunStatus

LIVE = ("queued", "running")

_LOOK_EVERY_S = 0.1
_LINE_EVERY_S = 10


def describe(status: RunStatus) -> str:
    if status.state not in LIVE:
        return status.message or ""
    parts = [status.activity[:1].upper() + status.activity[1:]] if status.activity else []
    if status.rounds:
        parts.append(f"{status.round} of {status.rounds} rounds done")
    if status.loss is not None:
        parts.append(f"loss {status.loss:.3f}")
    if status.score is not None:
        parts.append(f"validation score {status.score:.3f}")
    if status.seconds_left and status.seconds_left >= 1:
        parts.append(f"about {duration(status.seconds_left)} left")
    parts += [
        f"{site} {code.words}" for site in status.waiting_for if (code := status.sites.get(site))
    ]
    return " ".join(filter(None, (", ".join(parts) + "." if parts else "", status.message)))


def follow(run: RunFolder, check: Callable[[], None] = lambda: None) -> None:
    """Show progress until the run ends: in place on a terminal, and as lines in a log.

    `check` is called all the while, and may raise.
    """

    def news() -> Iterator[tuple[object, str]]:
        while (status := run.status()).state in LIVE:
            start = time.monotonic()
            yield (status.activity, status.seconds_left is None), describe(status)
            check()
            time.sleep(max(_LOOK_EVERY_S - (time.monotonic() - start), 0))

    show(news())


def show(news: Iterable[tuple[object, str]]) -> None:
    """Each item is a step and its latest words. A log gets each step, and seldom more."""
    console = Console(stderr=True)
    shown: object = None
    shown_text, shown_at = "", 0.0
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        for step, text in news:
            due = step != shown or time.monotonic() - shown_at >= _LINE_EVERY_S
            if text != shown_text and (due or console.is_terminal):
                if console.is_terminal:
                    live.update(Text(text), refresh=True)
                else:
                    tell(text)
                shown, shown_text, shown_at = step, text, time.monotonic()


def require_finished(run: RunFolder) -> None:
    status = run.status()
    if status.state != "finished":
        raise FedheartError(f"The run has {status.state}. {status.message or ''}".strip())


def read_results(run: RunFolder) -> dict[str, Any]:
    return {**run.read_summary(), "model_file": str(run.model), "report_file": str(run.report)}


def print_results(run: RunFolder) -> None:
    results = read_results(run)
    structures = (results.get("test") or {}).get("structures") or {}
    if any(scores.get("dice") is not None for scores in structures.values()):
        print_table(
            ("Structure", "Test Dice", "HD95 (mm)"),
            ((name, s.get("dice"), s.get("hd95_mm")) for name, s in structures.items()),
        )
    else:
        print("There is no test score: no site had enough test patients to report one.")
    if results.get("baselines"):
        _print_baselines(results["baselines"])
    if note := run.status().message:
        print(note)
    print(f"Model:  {run.model}\nReport: {run.report}")


def _print_baselines(values: dict[str, Any]) -> None:
    from fedheart.metrics.baselines import Baselines
    from fedheart.reports.comparisons import gain_tables, simulated_tables

    baselines = Baselines.model_validate(values)
    for table in gain_tables(baselines)[:1] + simulated_tables(baselines)[:1]:
        print(f"{table.title}, in mean Dice:")
        print_table(table.header, table.rows)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
