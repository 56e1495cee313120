"""`report.html`: a run's result, for the whole consortium."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import tomli_w

from fedheart.figures import SCORE
from fedheart.files import write_atomically
from fedheart.report.charts import line_chart
from fedheart.report.page import render
from fedheart.report.tables import UNKNOWN, dice_interval_text, evaluation_tables, mean_text
from fedheart.summary import Summary
from fedheart.tasks.clinic import Table


def write_report(summary: Summary, path: Path) -> None:
    plan, pooled = summary.plan, summary.test.figures
    page = render(
        "fedheart.report",
        "run.html",
        summary=summary,
        dice=[
            (name, mean_text(dice), dice_interval_text(dice))
            for name in plan.structures
            if (dice := pooled.get(f"dice/{name}"))
        ],
        pooled=evaluation_tables(plan, pooled),
        site_scores=_site_scores(summary),
        site_tables={n: evaluation_tables(plan, s.test.figures) for n, s in summary.sites.items()},
        cohorts=_cohorts(summary),
        curves=list(_curves(summary)),
        attendance=_attendance(summary),
        stages=_stages(summary),
        study=tomli_w.dumps(summary.study.model_dump(mode="json", exclude_defaults=True)),
    )
    write_atomically(path, page)


def _site_scores(summary: Summary) -> Table:
    structures = summary.plan.learnt
    rows = tuple(
        (
            name,
            str(site.test.patients or UNKNOWN),
            *(mean_text(site.test.figures.get(f"dice/{s}")) for s in structures),
        )
        for name, site in summary.sites.items()
    )
    note = "A dash: the site has no such figure, or too few patients to let it out."
    return Table("Dice at each site", ("Site", "Test patients", *structures), rows, note)


def _cohorts(summary: Summary) -> Table:
    rows = []
    for name, site in summary.sites.items():
        if (known := site.fingerprint) is None:
            continue
        spacing_mm = known.geometry and known.geometry.spacing_mm
        counts = known.train_patients, known.validation_patients, known.test_patients
        rows.append(
            (
                name,
                *(UNKNOWN if count is None else str(count) for count in counts),
                str(known.left_out),
                ", ".join(known.annotated),
                " × ".join(f"{step:g}" for step in spacing_mm) if spacing_mm else UNKNOWN,
                known.device,
            )
        )
    header = ("Site", "Training", "Validation", "Test", "Cases left out", "Labels", "Spacing, mm")
    return Table("Patients", (*header, "Device"), tuple(rows))


def _curves(summary: Summary) -> Iterator[tuple[str, str]]:
    """Each chart's caption and image."""
    for stage in summary.plan.stages:
        rounds = [entry for entry in summary.history if entry.stage == stage.name]
        if losses := [(entry.round, entry.loss) for entry in rounds if entry.loss is not None]:
            yield f"Training loss, {stage.name}", line_chart({"loss": losses}, "Round", "Loss")
        scores = defaultdict(list)
        for entry in rounds:
            for name, moments in entry.validation.items():
                if name == SCORE or name.startswith("dice/"):
                    scores[name.replace("/", " ")].append((entry.round, moments.mean))
        if scores:
            chart = line_chart(scores, "Round", "Score", summary.chosen_rounds.get(stage.name))
            yield f"Validation, {stage.name}. The dotted line is the round that was kept.", chart


def _attendance(summary: Summary) -> Table:
    rows = []
    for name in summary.sites:
        missed = defaultdict(list)
        for entry in summary.history:
            if (outcome := entry.sites.get(name, "absent")) != "accepted":
                missed[f"{outcome} in {entry.stage}"].append(entry.round)
        accepted = len(summary.history) - sum(map(len, missed.values()))
        reasons = "; ".join(f"{why}: {_spans(rounds)}" for why, rounds in missed.items())
        rows.append((name, f"{accepted} of {len(summary.history)}", reasons or UNKNOWN))
    return Table("Who took part", ("Site", "Rounds", "Rounds without it"), tuple(rows))


def _spans(numbers: list[int]) -> str:
    """[1, 2, 3, 7] reads 1–3, 7."""
    present = set(numbers)
    starts = [n for n in numbers if n - 1 not in present]
    ends = [n for n in numbers if n + 1 not in present]
    return ", ".join(str(a) if a == b else f"{a}–{b}" for a, b in zip(starts, ends, strict=True))


def _stages(summary: Summary) -> Table:
    rows = []
    for stage in summary.plan.stages:
        rounds = [entry for entry in summary.history if entry.stage == stage.name]
        rows.append(
            (
                stage.name,
                f"{len(rounds)} × {stage.steps_per_round} × {stage.batch_size}",
                str(summary.chosen_rounds.get(stage.name, UNKNOWN)),
                f"{sum(entry.seconds for entry in rounds):.0f}",
                f"{sum(entry.bytes_down for entry in rounds) / 1e6:.2f}",
                f"{sum(entry.bytes_up for entry in rounds) / 1e6:.2f}",
            )
        )
    header = ("Stage", "Rounds × steps × batch", "Round kept", "Seconds", "MB down", "MB up")
    return Table("Time and bytes", header, tuple(rows))
