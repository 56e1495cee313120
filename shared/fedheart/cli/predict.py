"""`fedheart predict`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedheart.cli.options import Device, ModelPath, open_model
from fedheart.cli.output import JsonOption, print_json, print_table, tell, tracked
from fedheart.cli.patient import Height, Sex, WallMotion, Weight, patient_columns, print_findings

if TYPE_CHECKING:
    from fedheart.results.record import Result


def predict(
    model: ModelPath,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Scans, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    height_cm: Height = "",
    weight_kg: Weight = "",
    sex: Sex = "",
    rv_wall_motion: WallMotion = "",
    view: Annotated[str, typer.Option(help="The view, in echo.", show_default=False)] = "",
    diagnosis: Annotated[
        str, typer.Option(help="A known diagnosis to check the labels against.", show_default=False)
    ] = "",
    key_frame: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]N", help="Measure in this frame, from 1: ed=1, es=9."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier results that nobody has reviewed.")
    ] = False,
    device: Device = "auto",
    json: JsonOption = False,
) -> None:
    """Label new scans, and write their measures and case reports."""
    columns = patient_columns(height_cm, weight_kg, sex, rv_wall_motion)
    columns |= {"view": view, "diagnosis": diagnosis}

    from fedheart.results import predict as prediction
    from fedheart.results.folder import ResultsFolder
    from fedheart.results.key_frames import parse_key_frames

    batch = prediction.predict(
        open_model(model, device),
        inputs,
        out,
        columns,
        key_frames=parse_key_frames(key_frame or []),
        overwrite=overwrite,
        progress=lambda exams: tracked(exams, "Predicting"),
    )
    folder = ResultsFolder(out)
    if json:
        cases = [r.summary() | {"report": str(folder.report(r.name))} for r in batch.results]
        print_json({"cases": cases, "failed": [fault._asdict() for fault in batch.failed]})
    elif batch.results:
        _print(batch.results)
        tell(f"Results are in {out}. To correct them: fedheart review {shlex.quote(str(out))}")
    for result in batch.results:
        if result.warning:
            tell(f"Warning: {result.name}: {result.warning}")
    for name, reason in batch.failed:
        tell(f"Error: {reason}" if name in reason else f"Error: {name}: {reason}")
    if batch.failed:
        raise typer.Exit(1)


def _print(results: "list[Result]") -> None:
    from fedheart.results.wording import titled

    if len(results) == 1:
        print_findings(results[0].findings, results[0].verdicts)
        return
    rows = [
        {"Case": result.name}
        | {
            f"{m.group} {titled(m)}".strip(): m.value
            for m in result.findings.measures
            if m.headline
        }
        | {verdict.key: verdict.value for verdict in result.verdicts}
        | {"Flags": len(result.findings.flags)}
        for result in results
    ]
    header = list(dict.fromkeys(key for row in rows for key in row))
    print_table(header, [[row.get(key) for key in header] for row in rows])
    for caution in results[0].findings.cautions:
        print(caution)
