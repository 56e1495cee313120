"""The coordinator's commands. They import heavy libraries only when they run."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_FOLDER = Path("~/.fedheart/server")

Folder = Annotated[
    Path, typer.Option("--dir", envvar="FEDHEART_SERVER_DIR", help="The server's folder.")
]
InitialModel = Annotated[
    Path | None, typer.Option("--from", metavar="MODEL", help="Start from this model's weights.")
]
AtlasFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The atlases, for a task that needs them.")
]
