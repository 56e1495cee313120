"""The evaluation's tables, from sums and counts alone."""

from collections.abc import Iterator

from fedheart.core.metric_sums import MetricSums, under
from fedheart.reports.tables import UNKNOWN, mean_text
from fedheart.study.clinic import Agreement, Cells, Table, filled
from fedheart.tasks.fetal_mri.clinic.diameters import RATIO_TITLE, SEGMENTS
from fedheart.tasks.fetal_mri.clinic.metrics import (
    FLAG_CELLS,
    GROUPS,
    MEASURED,
    METRICS,
    PREFIX,
    SCORES,
)
from fedheart.tasks.fetal_mri.names import CAUTION

MEASURE_TITLES = dict(
    zip(MEASURED, (*(f"{title}, mm" for title in SEGMENTS.values()), RATIO_TITLE), strict=True)
)

_MEANINGS = (
    "Correct",
    "Merges into the duct or the head and neck vessels",
    "Wrong: split, missing, indiscernible, or an arch that should not be there",
)


def pooled_tables(sums: MetricSums) -> list[Table]:
    own = under(PREFIX, sums)
    tables = [
        Table(
            "Vessels together",
            ("Vessels", "Patients", "Dice", "Precision", "Recall", "HD95, mm", "ASD, mm"),
            tuple(_overlap(own)),
            "A vessel that was missed, or found where there is none, has Dice 0 and no distance. "
            "Patients with only a binary mask count in the first row alone.",
        ),
        Table(
            "Arch topology",
            ("Score", "Meaning", "Patients", "Share"),
            tuple(_topology(own)),
            "Computed from the labels, against the recorded diagnosis.",
        ),
        Table(
            "The classifier as a check on the segmentation",
            ("Topology score", "Agrees with the recorded diagnosis", "Disagrees, so flagged"),
            tuple(_flags(own)),
        ),
        Table(
            "Diameters against the reference labels",
            ("Measure", "Measured", "Reference", "Bias", "SD", "Mean absolute error"),
            tuple(_diameters(own)),
            "Bias is model less reference. A missed vessel or split arch cannot be measured.",
        ),
        Table("What these results cannot show", ("Coarctation",), ((CAUTION,),)),
    ]
    return filled(tables)


def agreements() -> list[Agreement]:
    return [
        Agreement(title, f"{PREFIX}{key}/error", f"{PREFIX}{key}/reference")
        for key, title in MEASURE_TITLES.items()
    ]


def _overlap(sums: MetricSums) -> Iterator[Cells]:
    for group, title in GROUPS.items():
        if dice := sums.get(f"{group}/dice"):
            means = (mean_text(sums.get(f"{group}/{m}"), 2 if "mm" in m else 3) for m in METRICS)
            yield title, str(dice.n), *means


def _topology(sums: MetricSums) -> Iterator[Cells]:
    for score, meaning in zip(SCORES, _MEANINGS, strict=True):
        if cell := sums.get(f"topology/{score}"):
            yield str(score), meaning, f"{cell.sum:.0f}", f"{cell.mean:.0%}"


def _flags(sums: MetricSums) -> Iterator[Cells]:
    counts = [f"{sums[name].sum:.0f}" for c in FLAG_CELLS if (name := f"flag/{c}") in sums]
    if len(counts) == len(FLAG_CELLS):
        yield "1 or 2", *counts[:2]
        yield "3", *counts[2:]


def _diameters(sums: MetricSums) -> Iterator[Cells]:
    for key, title in MEASURE_TITLES.items():
        reference, error = sums.get(f"{key}/reference"), sums.get(f"{key}/error")
        if reference and error:
            sd = UNKNOWN if error.sd is None else f"{error.sd:.2f}"
            size = mean_text(sums.get(f"{key}/abs_error"), 2)
            measured = f"{error.n} of {reference.n}"
            yield title, measured, mean_text(reference, 2), f"{error.mean:+z.2f}", sd, size
