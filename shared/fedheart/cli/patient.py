"""The options that describe a patient, and the printing of what was found."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from fedheart.cli.output import print_table

if TYPE_CHECKING:
    from fedheart.study.findings import Findings, Verdict
    from fedheart.study.quality import Quality

# All are text, so that they are checked exactly as the case table's cells are.
Height = Annotated[str, typer.Option(metavar="CM", help="Height.", show_default=False)]
Weight = Annotated[str, typer.Option(metavar="KG", help="Weight.", show_default=False)]
Sex = Annotated[str, typer.Option(metavar="male|female", help="Sex.", show_default=False)]
WallMotion = Annotated[
    str,
    typer.Option(
        metavar="FINDING",
        help="Regional RV wall motion: akinesia, dyskinesia, dyssynchrony or aneurysm, which meet "
        "the 2010 criteria, or else hypokinesia or normal.",
        show_default=False,
    ),
]


def patient_columns(height_cm: str, weight_kg: str, sex: str, wall_motion: str) -> dict[str, str]:
    from fedheart.data.cases import clean_columns

    return clean_columns(
        {"height_cm": height_cm, "weight_kg": weight_kg, "sex": sex, "rv_wall_motion": wall_motion}
    )


def print_findings(
    findings: "Findings", verdicts: Sequence["Verdict"], quality: "Quality | None" = None
) -> None:
    from fedheart.reports.wording import (
        QUALITY,
        chances_of,
        grid_of,
        key_frames_text,
        loose_measures,
    )

    if quality:
        print(QUALITY[quality.qc], *quality.qc_reasons, sep="\n  ")
    grid = grid_of(findings)
    if grid.rows:
        print_table(
            ["", *grid.groups],
            [
                [name, *(f"{c.value} ({c.interval})" if c.interval else c.value for c in cells)]
                for name, cells in grid.rows
            ],
        )
    if any(measure.interval for measure in findings.measures):
        print("Brackets hold 90% intervals.")
    for name, value in loose_measures(findings):
        print(f"{name}: {value}.")
    if frames := key_frames_text(findings):
        print(f"{frames}.")
    for verdict in verdicts:
        chances = ", ".join(map(" ".join, chances_of(verdict)))
        value = findings.titles.get(verdict.value, verdict.value)
        print(f"{verdict.name}: {value}{f' ({chances})' if chances else ''}.")
        print(f"  {verdict.reason}")
    for flag in findings.flags:
        print(f"Check: {flag}")
    for sentence in (*findings.methods, *findings.cautions):
        print(sentence)
