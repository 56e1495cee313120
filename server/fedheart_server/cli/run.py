"""`fedheart run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedheart.cli.output import JsonOption, print_json, print_table, tell
from fedheart.core.errors import FedheartError
from fedheart_server.cli import (
    DEFAULT_FOLDER,
    AtlasFolder,
    Evaluated,
    Folder,
    InitialModel,
    WithBaselines,
    chosen_study,
)

if TYPE_CHECKING:
    from fedheart_server.queue import Queue
    from fedheart_server.run_folder import RunFolder

app = typer.Typer(help="Start and follow studies on the server.", rich_markup_mode=None)

RunName = Annotated[
    str | None,
    typer.Argument(metavar="[RUN]", help="A name or number. [default: the running or newest run]"),
]
Wait = Annotated[bool, typer.Option("--wait", help="Show progress until the run ends.")]


@app.command()
def start(
    study: Annotated[
        Path | None, typer.Argument(help="The study's TOML file. --evaluate needs none.")
    ] = None,
    baselines: WithBaselines = False,
    initial_model: InitialModel = None,
    evaluated: Evaluated = None,
    atlases: AtlasFolder = None,
    wait: Wait = False,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Put a study in the queue."""
    from fedheart.core.config import read_toml

    if not (study or evaluated):
        raise FedheartError("Give the study's TOML file, or a model to score with --evaluate.")
    values = (read_toml(study) if study else {}) | ({"baselines": True} if baselines else {})
    chosen, model = chosen_study(values, str(study or "run start"), initial_model, evaluated)
    queue = _queue(folder)
    run = queue.add(chosen, model, atlases)
    tell(f"Queued run {run.path.name}, in {run.path}.")
    if absent := queue.not_awaited(chosen):
        tell(
            f"Invited and not yet joined: {', '.join(absent)}. The run does not wait for them, "
            "as it would for `sites` under [federation]. They can take part from a later round."
        )
    _show(run, folder, wait, as_json)


@app.command("list")
def list_runs(folder: Folder = DEFAULT_FOLDER, as_json: JsonOption = False) -> None:
    """List all runs, oldest first."""
    from fedheart_server.run_folder import RunFolder

    runs = []
    for path in _queue(folder).folders():
        try:
            runs.append(_facts(RunFolder(path)))
        except (FedheartError, OSError) as error:
            runs.append({"run": path.name, "state": "unreadable", "message": str(error)})
    if as_json:
        print_json({"runs": runs})
    elif not runs:
        print("There is no run yet. Start one with `fedheart run start STUDY`.")
    else:
        keys = ("run", "task", "state", "round", "rounds", "message")
        print_table([key.title() for key in keys], ([*map(run.get, keys)] for run in runs))


@app.command()
def status(
    name: RunName = None,
    wait: Wait = False,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Say how far a run is, and whom it waits for."""
    _show(_find(name, folder), folder, wait, as_json)


@app.command()
def stop(name: RunName = None, folder: Folder = DEFAULT_FOLDER) -> None:
    """Stop a run. It keeps every finished round, and can be resumed."""
    run = _queue(folder).find(name)
    run.request_stop()
    tell(f"Stopping run {run.path.name}. `fedheart run resume {run.path.name}` takes it up again.")


@app.command()
def resume(name: RunName = None, wait: Wait = False, folder: Folder = DEFAULT_FOLDER) -> None:
    """Put a stopped or failed run back in the queue."""
    run = _queue(folder).find(name)
    run.requeue()
    _show(run, folder, wait, as_json=False)


@app.command()
def report(
    name: RunName = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the curves for TensorBoard.")
    ] = None,
    folder: Folder = DEFAULT_FOLDER,
    as_json: JsonOption = False,
) -> None:
    """Give a finished run's test scores, and the paths of its model and report."""
    from fedheart_server.watching import print_results, read_results

    run = _find(name, folder)
    if (state := run.status().state) != "finished":
        raise FedheartError(
            f"Run {run.path.name} has no report, as it has not finished: its state is {state}. "
            "See `fedheart run status`."
        )
    if tensorboard:
        from fedheart.federation.summary import Summary
        from fedheart.reports.tensorboard import write_curves

        write_curves(Summary.model_validate(run.read_summary()), tensorboard)
    if as_json:
        print_json(read_results(run))
    else:
        print_results(run)


def _queue(folder: Path) -> "Queue":
    from fedheart_server.home import ServerHome
    from fedheart_server.queue import Queue

    return Queue(ServerHome.open(folder))


def _find(name: str | None, folder: Path) -> "RunFolder":
    """A run of the server, or one anywhere by its folder, such as a simulation's."""
    from fedheart_server.run_folder import RunFolder

    if name and RunFolder.exists(Path(name)):
        return RunFolder(Path(name).absolute())
    return _queue(folder).find(name)


def _facts(run: "RunFolder") -> dict[str, Any]:
    return {
        "run": run.path.name,
        "path": str(run.path),
        "study": run.study.name,
        "task": run.study.task,
        **run.status().model_dump(mode="json", exclude={"format"}),
    }


def _show(run: "RunFolder", folder: Path, wait: bool, as_json: bool) -> None:
    from fedheart_server import watching
    from fedheart_server.administration import is_running
    from fedheart_server.home import ServerHome

    home = ServerHome(folder)
    served = run.path.parent == home.runs
    if served and run.status().state in watching.LIVE and not is_running(home):
        tell("The server is not running. The run goes on after `fedheart server start`.")
    if wait:
        watching.follow(run)
        watching.require_finished(run)
    status = run.status()
    if as_json:
        print_json(_facts(run))
    elif status.state == "finished":
        watching.print_results(run)
    else:
        progress = watching.describe(status.model_copy(update={"waiting_for": ()}))
        print(f"Run {run.path.name} is {status.state}. {progress}".strip())
        for site, code in status.sites.items():
            awaited = ", and the run waits for it" * (site in status.waiting_for)
            print(f"  {site} {code.words if code else 'is taking part'}{awaited}.")
        if run.report.exists():
            print(f"The page so far: {run.report}")
