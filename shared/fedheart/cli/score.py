"""`fedheart score`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from fedheart.cli.options import Labels, label_values
from fedheart.cli.output import JsonOption, print_json, print_table


def score(
    prediction: Annotated[Path, typer.Argument(help="A label file, or a folder of DICOM SEG.")],
    reference: Annotated[Path, typer.Argument(help="The labels to compare it with.")],
    labels: Labels = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two label files: overlap, and surface distances in millimetres."""
    from fedheart.metrics.files import score_files

    scores = score_files(prediction, reference, label_values(labels) or {})
    if as_json:
        print_json({"structures": {name: asdict(one) for name, one in scores.items()}})
        return
    print_table(
        ("Structure", "Dice", "Precision", "Recall", "HD (mm)", "HD95 (mm)", "ASD (mm)", ""),
        (
            (
                *(name, s.dice, s.precision, s.recall, s.hd_mm, s.hd95_mm, s.asd_mm),
                "missed" if s.missed else "not in the reference" if s.false else "",
            )
            for name, s in scores.items()
        ),
    )
