"""The task record, and finding the tasks that are installed.

A package adds a task through the `fedheart.tasks` entry point. Importing a task must be cheap,
so the record names its torch code as `module:attribute`, which `pkgutil.resolve_name` loads.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fedheart.config import unknown
from fedheart.errors import FedheartError

if TYPE_CHECKING:
    from fedheart.plan import Consortium
    from fedheart.recipe import Recipe
    from fedheart.study import Study
    from fedheart.tasks.clinic import Clinic


@dataclass(frozen=True, kw_only=True)
class Task:
    title: str
    structures: tuple[str, ...]
    diagnoses: tuple[str, ...]
    recipes: Mapping[str, Callable[["Study", "Consortium"], "Recipe"]]
    view: str
    """A `fedheart.views.View`: how a scan becomes tensors and back."""
    networks: Mapping[str, str]
    """By kind, modules built from a `NetworkSpec` and a number of dimensions."""
    objectives: Mapping[str, str]
    """By name, each a `fedheart.training.objective.Objective`: a stage's examples and loss."""
    clinic: "Clinic"
    """Measurements, and the figures and reports made from them."""
    phantoms: str
    """A function with the arguments of `write_phantoms`."""
    demo: Mapping[str, Any]
    """The study of `fedheart demo`, apart from `task`."""
    demo_patients: int
    """At each of the demo's hospitals."""

    def write_phantoms(self, folder: Path, site: int, patients: int, seed: int = 0) -> None:
        """Write the data folder of phantom hospital number `site`. It states its label values."""
        resolve_name(self.phantoms)(folder, site, patients, seed)


@cache
def task_names() -> frozenset[str]:
    return frozenset(entry_points(group="fedheart.tasks").names)


@cache
def get_task(name: str) -> Task:
    if name not in task_names():
        raise FedheartError(unknown("task", name, task_names()))
    return entry_points(group="fedheart.tasks")[name].load()
