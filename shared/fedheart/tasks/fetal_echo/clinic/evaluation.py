"""The paper's evaluation and ours: one patient's figures, and the tables that their sums give."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from fedheart.metrics import score_labels
from fedheart.tally import Moments, Tally
from fedheart.tasks.clinic import Calibration, Columns, Comparison, Table
from fedheart.tasks.fetal_echo.anatomy import among
from fedheart.tasks.fetal_echo.clinic.assessment import title_of
from fedheart.tasks.fetal_echo.clinic.frames import read
from fedheart.tasks.fetal_echo.clinic.measures import RATIOS, ratios_of, shapes_of

CHECKS = {
    "view": "The proposed view is that of the reference labels",
    "absence": "A structure that the heart lacks is reported as not found",
}


def figure_names(structures: Sequence[str]) -> frozenset[str]:
    return frozenset(
        {f"echo/{kind}/{name}" for kind in ("dice", "area_error_pct") for name in structures}
        | {f"echo/{kind}/{key}" for kind in ("ratio_error", "ratio_distance") for key in RATIOS}
        | {f"echo/check/{check}" for check in CHECKS}
    )


def figures(
    comparisons: Sequence[Comparison], columns: Columns, calibration: Calibration
) -> dict[str, float]:
    values = defaultdict(list)
    for comparison in comparisons:
        for name, value in _figures(comparison):
            values[f"echo/{name}"].append(value)
    return {name: fmean(each) for name, each in values.items()}


def _figures(comparison: Comparison) -> Iterator[tuple[str, float]]:
    whole, annotated = comparison.predicted, comparison.annotated
    ours = replace(whole, labels=whole.labels[..., comparison.frame, np.newaxis])
    theirs = replace(whole, labels=comparison.reference[..., np.newaxis])
    found, drawn = shapes_of(ours, 0), shapes_of(theirs, 0)
    drawn = {name: shape for name, shape in drawn.items() if name in annotated}
    values = {name: whole.structures.index(name) + 1 for name in drawn}
    for name, score in score_labels(
        ours.labels[..., 0], comparison.reference, values, None
    ).items():
        yield f"dice/{name}", score.dice or 0.0
        area = found[name].area if name in found else 0
        yield f"area_error_pct/{name}", 100 * abs(area / drawn[name].area - 1)
    measured = ratios_of(found)
    for key, ratio in ratios_of(drawn).items():
        if key in measured:
            yield f"ratio_error/{key}", measured[key] - ratio
            yield f"ratio_distance/{key}", abs(measured[key] - ratio)
    if (reference := read(theirs)).view:
        yield "check/view", float(read(ours).view == reference.view)
        for name in among(annotated, reference.expected):
            if name not in drawn:
                yield "check/absence", float(name not in found)


def tables(tally: Tally) -> list[Table]:
    def of(kind: str) -> dict[str, Moments]:
        prefix = f"echo/{kind}/"
        return {
            name.removeprefix(prefix): m for name, m in tally.items() if name.startswith(prefix)
        }

    dice, areas, distances = of("dice"), of("area_error_pct"), of("ratio_distance")
    overlap = [
        (title_of(name), str(m.n), _spread(m), f"{areas[name].mean:.1f}" if name in areas else "–")
        for name, m in dice.items()
    ]
    if dice:
        overlap.append(
            ("Mean of the structures", "", f"{fmean(m.mean for m in dice.values()):.3f}", "")
        )
    every = [
        Table(
            "Overlap in the images that have the structure",
            ("Structure", "Patients", "Dice", "Area error (%)"),
            tuple(overlap),
            "The paper's measure. The main table also gives 0 to a structure found where none is.",
        ),
        Table(
            "Ratios against the reference's",
            ("Ratio", "Patients", "Model less reference", "Mean absolute error"),
            tuple(
                (RATIOS[key][0], str(m.n), _spread(m), f"{distances[key].mean:.3f}")
                for key, m in of("ratio_error").items()
                if key in distances
            ),
        ),
        Table(
            "Views and missing structures",
            ("Check", "Patients", "Right (%)"),
            tuple((CHECKS[key], str(m.n), f"{100 * m.mean:.0f}") for key, m in of("check").items()),
        ),
    ]
    return [table for table in every if table.rows]


def _spread(moments: Moments) -> str:
    return f"{moments.mean:.3f}" + ("" if moments.sd is None else f" ± {moments.sd:.3f}")
