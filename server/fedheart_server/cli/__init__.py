"""The coordinator's commands. They import heavy libraries only when they run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedheart.core.errors import FedheartError

if TYPE_CHECKING:
    from fedheart.study.study import Study

DEFAULT_FOLDER = Path("~/.fedheart/server")

Folder = Annotated[
    Path, typer.Option("--dir", envvar="FEDHEART_SERVER_DIR", help="The server's folder.")
]
InitialModel = Annotated[
    Path | None, typer.Option("--from", metavar="MODEL", help="Start from this model's weights.")
]
AtlasFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The atlases, for a task that needs them.")
]
Evaluated = Annotated[
    Path | None,
    typer.Option("--evaluate", metavar="MODEL", help="Score this model, and train nothing."),
]
WithBaselines = Annotated[
    bool, typer.Option("--baselines", help="Also train each site alone, and compare.")
]


def chosen_study(
    values: dict[str, Any], source: str, start: Path | None, evaluated: Path | None
) -> tuple["Study", Path | None]:
    """The study, and the model file that it starts from or scores."""
    from fedheart.core.config import validate
    from fedheart.models.model_file import model_path
    from fedheart.study.study import Study

    if start and evaluated:
        raise FedheartError("--from trains a model further, and --evaluate scores one. Give one.")
    model = start or evaluated
    model = model and model_path(model)
    if model and (evaluated or values.get("evaluation_only") is True):
        from fedheart_server.rounds.planning import evaluation_study

        return evaluation_study(values, model, source), model
    return validate(Study, values, source), model
