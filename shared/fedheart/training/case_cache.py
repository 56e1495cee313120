"""Tensors and facts that a site derives from its cases, each made once.

The cache has one folder for each case, named after the case's stamp. A changed file has a new
stamp, and the folders of cases that are no longer offered are erased.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fedheart import __version__
from fedheart.core.config import Record
from fedheart.core.files import write_atomically
from fedheart.data.cases import Case, LoadedCase
from fedheart.models.views import labels_to_network, view_of
from fedheart.study.atlases import Atlases
from fedheart.study.plan import Plan
from fedheart.study.study import Study

R = TypeVar("R", bound=Record)
Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class CaseCache:
    folder: Path
    study: Study
    atlases: Atlases | None

    def tensors(self, case: Case, key: object, make: Callable[[], Tensors]) -> Tensors:
        path = self._folder_of(case) / f"{_digest(self.study.atlases, key)}.safetensors"
        if not path.exists():
            content = save({name: tensor.contiguous() for name, tensor in make().items()})
            write_atomically(path, content, private=True)
        return load_file(path)

    def record(self, case: Case, kind: type[R], make: Callable[[], R]) -> R:
        study = self.study
        key = _digest(study.task, study.structure_names, study.atlases, list(kind.model_fields))
        path = self._folder_of(case) / f"{key}.json"
        if not path.exists():
            write_atomically(path, make().model_dump_json(), private=True)
        return kind.model_validate_json(path.read_bytes())

    def on_grid(self, case: Case, plan: Plan, load: Callable[[], LoadedCase]) -> Tensors:
        """The case's `image` and `labels`, on the grid that the plan's networks see."""

        def make() -> Tensors:
            loaded = load()
            view = view_of(loaded.scan, plan, self.atlases.template if self.atlases else {})
            image = view.image(0).half()
            if loaded.labels is None:
                return {"image": image, "labels": torch.zeros_like(image, dtype=torch.uint8)}
            return {"image": image, "labels": labels_to_network(view, loaded.labels)}

        return self.tensors(case, (plan.task, plan.structures, plan.spacing_mm, plan.patch), make)

    def keep_only(self, cases: Iterable[Case]) -> None:
        for folder in set(self.folder.glob("*")) - set(map(self._folder_of, cases)):
            shutil.rmtree(folder)

    def _folder_of(self, case: Case) -> Path:
        return self.folder / _digest(case.stamp)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((__version__, *parts)).encode()).hexdigest()[:24]
