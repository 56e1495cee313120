"""`fedheart simulate` and `fedheart demo`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fedheart.cli.output import JsonOption, tell
from fedheart_server.cli import AtlasFolder, Evaluated, InitialModel, WithBaselines

Device = Annotated[str, typer.Option(help="Where the sites train: auto, cpu, cuda or cuda:N.")]


def simulate(
    data: Annotated[
        list[Path], typer.Argument(help="A data folder for each site, or one for all.")
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder.")],
    task: Annotated[str | None, typer.Option(help="What to train, such as cmr.")] = None,
    sites: Annotated[
        int | None, typer.Option(min=1, max=64, help="Deal one DATA out to this many sites.")
    ] = None,
    split_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Deal one DATA out by this column.")
    ] = None,
    study: Annotated[
        Path | None, typer.Option(help="A study's TOML file. Other options override it.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="Such as quick or standard.")] = None,
    rounds: Annotated[int | None, typer.Option(help="Rounds of the main stage.")] = None,
    labels: Annotated[
        str | None, typer.Option(help="What the label values mean, as in rv=1,myo=2,lv=3.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    baselines: WithBaselines = False,
    initial_model: InitialModel = None,
    evaluated: Evaluated = None,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="With --evaluate: the model has seen none of DATA.")
    ] = False,
    atlases: AtlasFolder = None,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="SITE_TOML", help="Have all sites follow this real site's policy."),
    ] = None,
    device: Device = "auto",
    as_json: JsonOption = False,
) -> None:
    """Run a real federation on this machine. Repeat the command to resume it."""
    from fedheart_server.cli.showing import print_results, watch
    from fedheart_server.simulation import start

    with (
        _resumable(out),
        start.simulate(
            data,
            study,
            out=out,
            sites=sites,
            split_by=split_by,
            labels=labels,
            baselines=baselines or None,
            initial_model=initial_model,
            evaluate=evaluated,
            unseen=unseen,
            atlases=atlases,
            policy=policy,
            device=device,
            on_notice=tell,
            task=task,
            recipe=recipe,
            rounds=rounds,
            seed=seed,
        ) as run,
    ):
        watch(run)
    print_results(run, as_json=as_json)


def demo(
    task: Annotated[str, typer.Option(help="What to train.")] = "cmr",
    out: Annotated[
        Path | None,
        typer.Option(metavar="RUN", help="The run's folder. [default: a new fedheart-demo here]"),
    ] = None,
    device: Device = "auto",
    as_json: JsonOption = False,
) -> None:
    """Train a model across three phantom hospitals, in a real federation on this machine."""
    from fedheart_server.cli.showing import print_results, watch
    from fedheart_server.simulation import start

    out = out or start.new_demo_folder()
    with _resumable(out), start.demo(task, out=out, device=device, on_notice=tell) as run:
        watch(run)
    print_results(run, as_json=as_json)


@contextmanager
def _resumable(out: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        tell(f"Stopped. To resume, repeat the command with --out {out}.")
        sys.exit(130)
