"""The site's folder, which every command takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from fedheart_client.home import SiteHome

DEFAULT_FOLDER = Path("~/.fedheart/site")

Folder = Annotated[
    Path, typer.Option("--dir", envvar="FEDHEART_SITE_DIR", help="The site's folder.")
]


def open_site(folder: Path) -> "SiteHome":
    from fedheart_client.home import SiteHome

    home = SiteHome(folder)
    home.require(home.settings_file)
    return home
