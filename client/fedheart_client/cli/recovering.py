"""The command that lets a restored site work again."""

import sys
from typing import Annotated

import typer

from fedheart.cli.output import tell
from fedheart.core.errors import FedheartError
from fedheart_client.cli.folder import DEFAULT_FOLDER, Folder, site_of


def recover(
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Recover without asking.")] = False,
    fewer_opt_outs: Annotated[
        bool, typer.Option("--fewer-opt-outs", help="The opt-out list is rightly shorter.")
    ] = False,
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """After a restore from a backup: show what was lost, make up for it, and work again."""
    site = site_of(folder)
    print(*site.describe_loss(), sep="\n", flush=True)
    if not yes:
        tell("Is every opt-out on the list, and may this site work again? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise FedheartError("The site stays held. To recover it, answer y or give --yes.")
    site.recover(fewer_opt_outs=fewer_opt_outs)
    tell("Recovered. A site that is running goes on by itself. Make a new backup now.")
