"""The site's folder, which every command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import fedheart_client

if TYPE_CHECKING:
    from fedheart_client.site import Site

DEFAULT_FOLDER = Path(fedheart_client.DEFAULT_FOLDER)

Folder = Annotated[
    Path, typer.Option("--dir", envvar=fedheart_client.FOLDER_VARIABLE, help="The site's folder.")
]


def site_of(folder: Path) -> "Site":
    from fedheart_client.site import Site

    return Site(folder)
