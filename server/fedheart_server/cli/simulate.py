"""`fedheart simulate` and `fedheart demo`."""

import itertools
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedheart.cli.output import JsonOption, print_json, tell
from fedheart.core.errors import FedheartError
from fedheart_server.cli import AtlasFolder, Evaluated, InitialModel, WithBaselines, chosen_study

if TYPE_CHECKING:
    from fedheart.study.study import Study
    from fedheart_server.simulation.folder import SiteSources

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
    device: Device = "auto",
    as_json: JsonOption = False,
) -> None:
    """Run a real federation on this machine. Repeat the command to resume it."""
    from fedheart.core.config import read_toml, validate
    from fedheart.data.cases import parse_label_values
    from fedheart.study.study import Study
    from fedheart_server.simulation.folder import SiteSources

    folders = tuple(Path(os.path.normpath(folder.absolute())) for folder in data)
    if len(folders) > 1 and sites == len(folders) and not split_by:
        sites = None
    if len(folders) > 1 and (sites or split_by):
        raise FedheartError("--sites and --split-by deal out one DATA. Several are a site each.")
    if len({folder.resolve() for folder in folders}) < len(folders):
        raise FedheartError("A DATA folder is given twice. To deal one folder out, use --sites.")
    options = {"task": task, "recipe": recipe, "rounds": rounds, "seed": seed}
    values: dict[str, Any] = read_toml(study) if study else {}
    values |= {key: value for key, value in options.items() if value is not None}
    values |= {"baselines": True} if baselines else {}
    if unseen and not (evaluated or values.get("evaluation_only")):
        raise FedheartError("--unseen is about the model of --evaluate. Give that too.")
    values |= {"origin": {}} if unseen else {}
    if not (study or task or evaluated):
        raise FedheartError("Say what to train, with --task (such as cmr) or --study.")
    sources = SiteSources(
        data=folders,
        sites=sites,
        split_by=split_by,
        atlases=atlases and atlases.resolve(),
        labels=None if labels is None else parse_label_values(labels),
    )
    chosen, model = chosen_study(values, str(study or "simulate"), initial_model, evaluated)
    if (
        sources.labels
        and not (study or atlases or evaluated)
        and (own := _own_structures(sources.labels, chosen))
    ):
        tell(f"These labels are not the task's usual ones, so the model learns {', '.join(own)}.")
        chosen = validate(Study, values | {"structures": own}, "--labels")
    _run(out, chosen, sources, device, model, as_json)


def _own_structures(labels: dict[str, int], study: "Study") -> list[str]:
    """The labels in the order of their values, unless they are some or all of the task's."""
    from fedheart.data.scans.anatomy import identity

    given, usual = set(map(identity, labels)), set(map(identity, study.structure_names))
    if given <= usual or given >= usual:
        return []
    return [re.sub("[ -]+", "_", name) for name in sorted(labels, key=labels.__getitem__)]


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
    from fedheart.core.config import validate
    from fedheart.study.study import Study
    from fedheart_server.simulation.folder import SiteSources

    named = validate(Study, {"task": task}, "demo")
    study = validate(Study, {"name": "demo", **named.task_record.demo, "task": task}, "demo")
    if out is None:
        numbered = (Path(f"fedheart-demo-{number}") for number in itertools.count(2))
        out = next(p for p in itertools.chain([Path("fedheart-demo")], numbered) if not p.exists())
    tell(f"Three phantom hospitals will train a {study.task} model together, in {out}.")
    _run(out, study, SiteSources(), device, None, as_json)


def _run(
    out: Path,
    study: "Study",
    sources: "SiteSources",
    device: str,
    initial_model: Path | None,
    as_json: bool,
) -> None:
    from fedheart_server.simulation.run import simulate
    from fedheart_server.watching import print_results, read_results

    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise FedheartError(f"--device is {device!r}. Use auto, cpu, cuda or cuda:N.")
    try:
        run = simulate(out, study, sources, device, initial_model)
    except KeyboardInterrupt:
        tell(f"Stopped. To resume, repeat the command with --out {out}.")
        sys.exit(130)
    if as_json:
        print_json(read_results(run))
    else:
        print_results(run)
