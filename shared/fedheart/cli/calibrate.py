"""`fedheart calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from fedheart.cli.options import Device, Labels, ModelPath, label_values
from fedheart.cli.output import JsonOption, print_json, tell, tracked


def calibrate(
    model: ModelPath,
    data: Annotated[Path, typer.Argument(help="This hospital's scans, with experts' labels.")],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The new model file.")],
    labels: Labels = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out.")] = False,
    device: Device = "auto",
    json: JsonOption = False,
) -> None:
    """Give a model intervals that hold at this hospital."""
    from fedheart.training.finetuning import calibrating

    done = calibrating.calibrate(
        model,
        data,
        out,
        labels=label_values(labels),
        device=device,
        overwrite=overwrite,
        track=tracked,
    )
    for case in done.left_out:
        tell(f"Left out {case.name}: {case.reason}")
    if json:
        left_out = [case._asdict() for case in done.left_out]
        counts = {"patients": done.patients, "measures": done.measures}
        print_json({"model": str(out), **counts, "left_out": left_out})
        return
    print("Patients:", ", ".join(f"{n} {qc}" for qc, n in done.patients.items()) + ".")
    for qc, measures in done.measures.items():
        print(
            f"Intervals with the verdict {qc}: {', '.join(measures) or 'none; too few patients'}."
        )
    print(f"Use {out} at this hospital only.")
