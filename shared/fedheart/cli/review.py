"""`fedheart review`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fedheart.cli.output import tell

if TYPE_CHECKING:
    from fedheart.review.session import ReviewSession


def review(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The results of `predict`.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if run from a terminal.")] = True,
) -> None:
    """Correct predictions in the browser."""
    from fedheart.review.serve import serve

    def ready(url: str, session: "ReviewSession") -> None:
        for fault in session.faults:
            tell(f"Left out: {fault}")
        tell("Open this address on this machine. Edits are saved as you go; Ctrl-C stops.")
        print(url, flush=True)
        if browser and sys.stdout.isatty():
            _open(url, session.folder.private / "open.html")

    serve(folder, port, ready)


def _open(url: str, page: Path) -> None:
    """Through a private file, since other users can read a browser's command line."""
    import os
    import threading
    import webbrowser

    from fedheart.core.files import write_atomically

    # With no display, webbrowser would take over the terminal with a text browser.
    if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        write_atomically(page, f'<meta http-equiv="refresh" content="0;url={url}">', private=True)
        threading.Thread(
            target=webbrowser.open, args=[page.resolve().as_uri()], daemon=True
        ).start()
