"""The commands that show a site's records, and change nothing."""

from typing import TYPE_CHECKING, Any

from fedheart.cli.output import JsonOption, print_json, print_table
from fedheart_client.cli.folder import DEFAULT_FOLDER, Folder, open_site

if TYPE_CHECKING:
    from fedheart_client.home import SiteHome
    from fedheart_client.work.records import SiteRun


def status(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """List the studies that have reached this site, and its runs."""
    from fedheart.core.process import is_locked
    from fedheart_client.studies import Studies
    from fedheart_client.work.records import list_runs

    home = open_site(folder)
    url, running = home.enrolment().url, is_locked(home.path)
    studies = [
        {"id": s.id[:12], "name": s.study.name, "task": s.study.task, "state": s.state}
        for s in Studies(home.path).list()
    ]
    runs = [run_facts(home, run) for run in list_runs(home.path)]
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
    return print_runs(runs)


def audit(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """Verify the audit log, and say what has left this site, when, and for which study."""
    from fedheart_client import audit

    entries = audit.AuditLog(open_site(folder).path).entries()
    if as_json:
        return print_json({"intact": True, "entries": [e.model_dump(mode="json") for e in entries]})
    if not entries:
        return print("The audit log is empty: nothing has left this site.")
    print(*audit.tell(entries), sep="\n")
    return print(f"The log is intact: {len(entries)} entries, ending in hash {entries[-1].hash}.")


def privacy(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """Show the fingerprint that other sites pin, and the privacy that each data set has spent."""
    from fedheart.federation.privacy_accounting import epsilon_of
    from fedheart.federation.privacy_wording import rounded_up
    from fedheart.federation.secure_aggregation import keys
    from fedheart.federation.secure_aggregation.participant import identity_of
    from fedheart_client.identity import signing_key
    from fedheart_client.ledger import Ledger

    home = open_site(folder)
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


def run_facts(home: "SiteHome", run: "SiteRun") -> dict[str, Any]:
    from fedheart_client.work.records import RunFiles

    files = RunFiles(home.path, run.id)
    return {
        **run.model_dump(include={"id", "study_name", "rounds_trained", "hours", "left_out"}),
        "finished": run.finished,
        "model": str(files.model) if files.model.exists() else None,
        "report": str(files.report) if files.report.exists() else None,
    }


def print_runs(runs: list[dict[str, Any]]) -> None:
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
