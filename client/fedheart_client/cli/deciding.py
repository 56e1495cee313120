"""The commands with which a hospital says what may be used, and for what."""

import sys
from typing import Annotated

import typer

from fedheart.cli.output import JsonOption, print_json, tell
from fedheart.core.errors import FedheartError
from fedheart_client.cli.folder import DEFAULT_FOLDER, Folder, open_site
from fedheart_client.cli.showing import print_runs, run_facts


def approve(
    study: Annotated[
        str | None, typer.Argument(help="Its name or id. [default: the one that is pending]")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve without asking.")] = False,
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Show what a study will send, and approve it."""
    from fedheart_client.consent import describe
    from fedheart_client.studies import Studies

    home = open_site(folder)
    studies, settings = Studies(home.path), home.settings()
    record = studies.find(study)
    print(describe(record, settings.policy, settings.datasets), flush=True)
    if not yes:
        tell("Approve this study? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise FedheartError("The study is not approved. To approve it, answer y or give --yes.")
    studies.approve(record)
    tell(f"Approved. To end it at any time: `fedheart site withdraw {record.id[:12]}`.")


def withdraw(
    study: Annotated[str, typer.Argument(help="Its name or id.")], folder: Folder = DEFAULT_FOLDER
) -> None:
    """Leave a study, or decline it. Nothing more is sent for it, even from a round under way."""
    from fedheart_client.studies import Studies

    studies = Studies(open_site(folder).path)
    record = studies.find(study)
    studies.withdraw(record)
    tell(f"Withdrew from {record.study.name!r}. What was sent before stays in the model.")


def opt_out(
    patient: Annotated[str, typer.Argument(help="The identifier, as the data set has it.")],
    list_only: Annotated[
        bool, typer.Option("--list-only", help="Only list the runs that used the patient.")
    ] = False,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Stop using a patient, erase their copies, and list the runs that used them."""
    from fedheart_client.opt_out import opt_out, runs_that_used

    home = open_site(folder)
    used = (runs_that_used if list_only else opt_out)(home.path, patient)
    runs = [run_facts(home, run) for run in used]
    if not list_only:
        tell(f"{patient} is on the opt-out list, and the copies of their data here are erased.")
    if as_json:
        print_json({"patient": patient, "runs": runs})
    elif runs:
        print_runs(runs)
    else:
        print(f"No run has used {patient}. If one should have, check the spelling.")
