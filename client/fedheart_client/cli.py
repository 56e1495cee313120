"""`fedheart site`. Heavy libraries are imported only when a command runs."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedheart.cli.output import JsonOption, print_json, print_table, tell
from fedheart.errors import FedheartError

if TYPE_CHECKING:
    from fedheart_client.home import SiteHome
    from fedheart_client.work.records import SiteRun

app = typer.Typer(help="Take part as a hospital.", rich_markup_mode=None)

DEFAULT_FOLDER = Path("~/.fedheart/site")

Folder = Annotated[
    Path, typer.Option("--dir", envvar="FEDHEART_SITE_DIR", help="The site's folder.")
]


@app.command()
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
        from fedheart.cases import parse_label_values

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


@app.command()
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


@app.command()
def start(
    folder: Folder = DEFAULT_FOLDER,
    simulated: Annotated[bool, typer.Option("--simulated", hidden=True)] = False,
) -> None:
    """Connect to the server and work on approved studies, until stopped."""
    from fedheart_client.home import SiteHome
    from fedheart_client.service import serve

    serve(SiteHome(folder), simulated=simulated)


@app.command()
def status(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """List the studies that have reached this site, and its runs."""
    from fedheart.transport.process import is_locked
    from fedheart_client.studies import Studies
    from fedheart_client.work.records import list_runs

    home = _open(folder)
    url, running = home.enrolment().url, is_locked(home.path)
    studies = [
        {"id": s.id[:12], "name": s.study.name, "task": s.study.task, "state": s.state}
        for s in Studies(home.path).list()
    ]
    runs = [_run_facts(home, run) for run in list_runs(home.path)]
    if as_json:
        facts = {"site": home.name, "server": url, "running": running}
        return print_json({**facts, "studies": studies, "runs": runs})
    print(f"{home.name}, enrolled at {url}, is {'running' if running else 'not running'}.")
    if not studies:
        return print("No study has reached it yet.")
    print_table(
        ("Study", "Name", "Task", "State"),
        ((s["id"], repr(s["name"]), s["task"], s["state"]) for s in studies),
    )
    return _print_runs(runs)


@app.command()
def approve(
    study: Annotated[
        str | None, typer.Argument(help="Its name or id. [default: the one that is pending]")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve without asking.")] = False,
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Show what a study will send, and approve it."""
    from fedheart_client.studies import Studies, describe

    home = _open(folder)
    studies, settings = Studies(home.path), home.settings()
    record = studies.find(study)
    print(describe(record, settings.policy, settings.datasets), flush=True)
    if not yes:
        tell("Approve this study? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise FedheartError("The study is not approved. To approve it, answer y or give --yes.")
    studies.approve(record)
    tell(f"Approved. To end it at any time: `fedheart site withdraw {record.id[:12]}`.")


@app.command()
def withdraw(
    study: Annotated[str, typer.Argument(help="Its name or id.")], folder: Folder = DEFAULT_FOLDER
) -> None:
    """Leave a study, or decline it. Nothing more is sent for it, even from a round under way."""
    from fedheart_client.studies import Studies

    studies = Studies(_open(folder).path)
    record = studies.find(study)
    studies.withdraw(record)
    tell(f"Withdrew from {record.study.name!r}. What was sent before stays in the model.")


@app.command()
def audit(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """Verify the audit log, and say what has left this site, when, and for which study."""
    from fedheart_client import audit

    entries = audit.AuditLog(_open(folder).path).entries()
    if as_json:
        return print_json({"intact": True, "entries": [e.model_dump(mode="json") for e in entries]})
    if not entries:
        return print("The audit log is empty: nothing has left this site.")
    print(*audit.tell(entries), sep="\n")
    return print(f"The log is intact: {len(entries)} entries, ending in hash {entries[-1].hash}.")


@app.command()
def privacy(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """Show the fingerprint that other sites pin, and the privacy that each data set has spent."""
    from fedheart.privacy import keys
    from fedheart.privacy.accounting import epsilon_of
    from fedheart.privacy.participant import identity_of
    from fedheart.privacy.wording import rounded_up
    from fedheart_client.identity import signing_key
    from fedheart_client.ledger import Ledger

    home = _open(folder)
    settings = home.settings()
    policy, fingerprint = settings.policy, keys.fingerprint(identity_of(signing_key(home.path)))
    spent = {
        name: epsilon_of(Ledger(home.path, name, dataset.path).history(), policy.delta)
        for name, dataset in settings.datasets.items()
    }
    if as_json:
        budget = policy.model_dump(include={"max_epsilon", "delta"})
        return print_json({"fingerprint": fingerprint, "epsilon_spent": spent, **budget})
    print(f"This site's fingerprint, for the others' [policy.peers]:\n  {fingerprint}")
    print(f"Spent by studies with differential privacy, at delta {policy.delta:g}:")
    return print_table(
        ("Data set", "Epsilon", "Budget"),
        ((name, rounded_up(value), policy.max_epsilon) for name, value in spent.items()),
    )


@app.command("opt-out")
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

    home = _open(folder)
    used = (runs_that_used if list_only else opt_out)(home.path, patient)
    runs = [_run_facts(home, run) for run in used]
    if not list_only:
        tell(f"{patient} is on the opt-out list, and the copies of their data here are erased.")
    if as_json:
        print_json({"patient": patient, "runs": runs})
    elif runs:
        _print_runs(runs)
    else:
        print(f"No run has used {patient}. If one should have, check the spelling.")


def _given(**options: object) -> dict[str, Any]:
    """Those that are set, as site.toml writes them."""
    return {k: str(v.absolute()) if isinstance(v, Path) else v for k, v in options.items() if v}


def _open(folder: Path) -> "SiteHome":
    from fedheart_client.home import SiteHome

    home = SiteHome(folder)
    home.require(home.settings_file)
    return home


def _run_facts(home: "SiteHome", run: "SiteRun") -> dict[str, Any]:
    from fedheart_client.work.records import RunFiles

    files = RunFiles(home.path, run.id)
    return {
        **run.model_dump(include={"id", "study_name", "rounds_trained", "hours", "left_out"}),
        "finished": run.finished,
        "model": str(files.model) if files.model.exists() else None,
        "report": str(files.report) if files.report.exists() else None,
    }


def _print_runs(runs: list[dict[str, Any]]) -> None:
    if runs:
        print_table(
            ("Run", "Study", "Rounds", "Hours", "Left out", "Model"),
            (
                (
                    r["id"],
                    repr(r["study_name"]),
                    r["rounds_trained"],
                    r["hours"],
                    len(r["left_out"]),
                    r["model"],
                )
                for r in runs
            ),
        )
    for run in runs:
        if run["report"]:
            print(f"This site's own report of {run['id']}: {run['report']}")
