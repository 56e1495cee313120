"""One site of each task, with all of its data, for the benchmarks of training itself."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import torch

from benchmarks.side_by_side import Bench, Unavailable
from fedheart.data.cases import index_cases
from fedheart.study.atlases import with_atlases
from fedheart.study.plan import Plan, make_plan
from fedheart.study.study import Study
from fedheart.tasks import get_task
from fedheart.training.cohort import Cohort

TASKS = ("cmr", "fetal-echo", "fetal-mri")
REAL = {
    "cmr": ("real ACDC", "cmr/acdc", None),
    "fetal-echo": ("real FOCUS", "echo/focus", {"thorax": 1, "heart": 2}),
}


@dataclass(frozen=True)
class Site:
    source: str
    data: Path
    cohort: Cohort

    def plan(self, recipe: str, stages: Mapping[str, int] | None = None, **study: Any) -> Plan:
        """`study` changes the study's keys, and `stages` those of every stage."""
        values = self.cohort.study.model_dump() | {"recipe": recipe} | study
        plan = make_plan(Study(**values), [self.cohort.fingerprint(torch.device("cpu"))])
        changed = tuple(stage.model_copy(update=stages) for stage in plan.stages)
        return plan.model_copy(update={"stages": changed})


def open_site(bench: Bench, task: str, phantoms: int = 6) -> Site:
    """On real scans where there are some, and otherwise on so many phantoms."""
    folder, labels, atlases = bench.scratch / task, None, None
    try:
        source, name, labels = REAL[task]
        data = bench.real(name)
    except (KeyError, Unavailable):
        source, data, labels = "phantoms", folder / "data", None
        get_task(task).write_phantoms(data, 0, phantoms)
    study = Study(task=task, structures=tuple(labels)) if labels else Study(task=task)
    if kind := study.task_record.atlases:
        resolve_name(kind).write_phantoms(folder / "atlases")
        atlases = resolve_name(kind)(folder / "atlases")
        study = with_atlases(study, atlases)
    cases = index_cases(data, labels).cases
    return Site(source, data, Cohort(study, cases, (), folder / "cache", atlases))


def seconds(work: Callable[[], object]) -> float:
    """`work` must end by reading a result, so that a GPU has finished too."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
