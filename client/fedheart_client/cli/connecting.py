"""The commands that set a site up and run it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedheart.cli.output import JsonOption, print_json, tell
from fedheart.core.errors import FedheartError
from fedheart_client.cli.folder import DEFAULT_FOLDER, Folder


def join(
    invitation: Annotated[str, typer.Argument(help="The invitation, or a file that holds it.")],
    data: Annotated[Path | None, typer.Option(help="The folder of scans to offer.")] = None,
    labels: Annotated[
        str | None, typer.Option(help="What its label values mean, as in rv=1,myo=2,lv=3.")
    ] = None,
    atlases: Annotated[Path | None, typer.Option(help="For a task that needs atlases.")] = None,
    proxy: Annotated[
        str | None, typer.Option(help="http://HOST:PORT, or none. [default: HTTPS_PROXY]")
    ] = None,
    also_trust: Annotated[
        Path | None, typer.Option(metavar="PEM", help="A TLS-inspecting proxy's authority.")
    ] = None,
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Make this site's key and settings, and join the server that invited it."""
    from fedheart_client.home import SiteHome
    from fedheart_client.setup import read_invitation, set_up_site

    dataset = _given(path=data, atlases=atlases)
    if labels is not None:
        from fedheart.data.cases import parse_label_values

        dataset["labels"] = parse_label_values(labels)
    if dataset and not data:
        raise FedheartError("--labels and --atlases go with a folder of scans. Give --data too.")
    network = _given(proxy=proxy, also_trust=also_trust)
    tables = _given(datasets=dataset and {"local": dataset}, network=network)
    home = SiteHome(folder)
    set_up_site(home, read_invitation(invitation), tables)
    tell(f"Joined {home.enrolment().url} as {home.name}. The settings are {home.settings_file}.")
    first = "" if home.settings().datasets else "name your data folder there, then run "
    tell(f"Next: {first}`fedheart site check` and `fedheart site start`.")


def check(
    network_only: Annotated[
        bool, typer.Option("--network-only", help="Leave out the disk, device and data.")
    ] = False,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Test the settings, the way to the server, the machine and the data."""
    from dataclasses import asdict

    from fedheart_client.check import check_site
    from fedheart_client.home import SiteHome

    checks = []
    for found in check_site(SiteHome(folder), network_only=network_only):
        checks.append(found)
        if not as_json:
            detail = found.detail.replace("\n", "\n" + " " * 24)
            print(f"{found.state:8} {found.item:14} {detail}", flush=True)
    failed = [found.item for found in checks if found.state == "failed"]
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(found) for found in checks]})
    if failed:
        raise FedheartError(f"These checks failed: {', '.join(failed)}.")


def start(
    folder: Folder = DEFAULT_FOLDER,
    simulated: Annotated[bool, typer.Option("--simulated", hidden=True)] = False,
) -> None:
    """Connect to the server and work on approved studies, until stopped."""
    from fedheart_client.home import SiteHome
    from fedheart_client.service import serve

    serve(SiteHome(folder), simulated=simulated)


def _given(**options: object) -> dict[str, Any]:
    """Those that are set, as site.toml writes them."""
    return {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in options.items() if v}
