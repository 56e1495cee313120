"""Atlases: reference files that a site installs, and that a study identifies by their hash."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from fedheart.core.config import validate
from fedheart.core.errors import FedheartError
from fedheart.core.weights import Weights
from fedheart.study.study import Study


class Atlases(Protocol):
    """A task's atlas folder, read."""

    folder: Path
    sha256: str
    structures: tuple[str, ...]
    diagnoses: tuple[str, ...]
    template: Weights
    """What the task's view needs of them, as `template.NAME`. The model file carries it."""

    def __init__(self, folder: Path) -> None: ...

    @staticmethod
    def write_phantoms(folder: Path) -> None: ...


def open_atlases(study: Study, folder: Path | None, remedy: str) -> Atlases | None:
    """The atlases that `study` needs, if its task has any. `remedy` says where to name `folder`."""
    kind = study.task_record.atlases
    if kind is None:
        return None
    if folder is None:
        raise FedheartError(f"The task {study.task} needs atlases. Give their folder {remedy}.")
    atlases: Atlases = resolve_name(kind)(folder)
    if study.atlases not in (None, atlases.sha256):
        raise FedheartError(
            f"{folder} holds other atlases than the study's: their hash is {atlases.sha256}, "
            f"not {study.atlases}. Give the folder of the study's atlases {remedy}."
        )
    return atlases


def with_atlases(study: Study, atlases: Atlases) -> Study:
    """The study as sites approve it: with the atlases' hash, and by default their structures."""
    structures = study.structures or atlases.structures
    if missing := [name for name in structures if name not in atlases.structures]:
        raise FedheartError(f"The atlases do not label {', '.join(missing)}. Change `structures`.")
    values = study.model_dump() | {"atlases": atlases.sha256, "structures": structures}
    return validate(Study, values, "The study, with its atlases' labels")
