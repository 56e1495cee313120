"""`fedheart export`."""

from pathlib import Path
from typing import Annotated

import typer

from fedheart.cli.options import ModelPath
from fedheart.cli.output import JsonOption, print_json


def export(
    model: ModelPath,
    format: Annotated[str, typer.Option(metavar="monai|onnx", help="What to write.")],
    out: Annotated[
        Path | None,
        typer.Option(help="A folder, or a file that ends in .onnx. By default, beside the model."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier export's files.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """Write a model as ONNX or as a MONAI bundle, with a model card."""
    from fedheart.exporting import formats

    files = list(map(str, formats.export(model, format, out, overwrite=overwrite)))
    if json:
        print_json({"files": files})
    else:
        print(*files, sep="\n")
