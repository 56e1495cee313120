"""`fedheart measure`."""

from pathlib import Path
from typing import Annotated

import typer

from fedheart.cli.output import JsonOption, print_json
from fedheart.cli.patient import Height, Sex, WallMotion, Weight, patient_columns, print_findings


def measure(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="LABELS...", help="One 4D label file, or the ED and ES files."),
    ],
    labels: Annotated[
        str | None,
        typer.Option(help="What the values mean, as rv=1,myo=2,lv=3, unless the file names them."),
    ] = None,
    height_cm: Height = "",
    weight_kg: Weight = "",
    sex: Sex = "",
    rv_wall_motion: WallMotion = "",
    json: JsonOption = False,
) -> None:
    """Ventricular function and the ARVC grade, from CMR labels."""
    from fedheart.data.cases import parse_label_values
    from fedheart.models.quality_control import withheld
    from fedheart.reports.record import summary_of
    from fedheart.tasks.cmr.clinic import CLINIC
    from fedheart.tasks.cmr.clinic.label_files import measure_files

    columns = patient_columns(height_cm, weight_kg, sex, rv_wall_motion)
    label_values = {} if labels is None else parse_label_values(labels)
    findings, quality = measure_files(files, label_values, columns=columns)
    findings = withheld(findings, quality.qc, CLINIC)
    if json:
        print_json(quality._asdict() | summary_of(findings, findings.verdicts))
    else:
        print_findings(findings, findings.verdicts, quality)
