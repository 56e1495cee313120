"""A site's usable cases, each checked and prepared once.

The cache has one folder for each case, named after the case's stamp. A changed file has a new
stamp, and the folders of cases that are no longer offered are erased.
"""

import hashlib
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fedheart import __version__
from fedheart.core.config import Record, validate
from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.data.cases import Case, LeftOut, LoadedCase
from fedheart.data.cases.copies import leaks, pixel_digest
from fedheart.data.label_checks import surely_swapped
from fedheart.data.scans.anatomy import identity
from fedheart.models.views import labels_to_network, view_of
from fedheart.study.atlases import Atlases
from fedheart.study.fingerprint import Fingerprint, Geometry, typical
from fedheart.study.plan import Consortium, Plan, plan_for
from fedheart.study.study import Study


class _Facts(Record):
    geometry: Geometry
    annotated: tuple[str, ...]
    shown: tuple[str, ...]
    pixels: str | None


@dataclass(frozen=True)
class Prepared:
    """A case on the network's grid."""

    image: Tensor
    """float16 (planes, *size)."""
    labels: Tensor
    """uint8, of the same shape."""
    annotated: tuple[str, ...]


class Cohort:
    def __init__(
        self,
        study: Study,
        cases: Iterable[Case],
        left_out: Iterable[LeftOut],
        cache: Path,
        atlases: Atlases | None = None,
    ) -> None:
        """Check `cases`. `cache` belongs to their data set alone: all else in it is erased."""
        self.study, self.task, self.cache, self.atlases = study, study.task_record, cache, atlases
        self.template = atlases.template if atlases else {}
        self.left_out = list(left_out)
        self.cases: list[Case] = []
        self._facts: dict[str, _Facts] = {}
        for case in cases:
            try:
                self._facts[case.stamp] = self._check(case)
                self.cases.append(case)
            except FedheartError as error:
                self.left_out.append(LeftOut(case.name, str(error)))
        leaked = leaks((case, self._facts[case.stamp].pixels) for case in self.cases)
        self.left_out += (
            LeftOut(c.name, leaked[c.patient]) for c in self.cases if c.patient in leaked
        )
        self.cases = [case for case in self.cases if case.patient not in leaked]
        kept = {self._folder(case) for case in self.cases}
        for folder in set(cache.glob("*")) - kept:
            shutil.rmtree(folder)
        if not atlases:
            self._forget_unused_names()

    def split(self, name: str) -> list[Case]:
        return [case for case in self.cases if case.split == name]

    def patients(self, split: str) -> set[str]:
        return {case.patient for case in self.split(split)}

    def fingerprint(self, device: torch.device, patients: Set[str] | None = None) -> Fingerprint:
        """Of all patients, or of those given."""
        cases = [case for case in self.cases if patients is None or case.patient in patients]
        counts = Counter({case.patient: case.split for case in cases}.values())
        training = [case for case in cases if case.split == "train"]
        facts = [self._facts[case.stamp] for case in training]
        annotated = {name for fact in facts for name in fact.annotated}
        annotated.update(self.study.structure_names if self.atlases else ())
        diagnosed = {
            case.patient
            for case in training
            if self.task.diagnosis_of(case.columns, self.study.diagnosis_names)
        }
        return Fingerprint(
            train_patients=counts["train"],
            validation_patients=counts["validation"],
            test_patients=counts["test"],
            diagnosed_patients=len(diagnosed),
            left_out=len(self.left_out),
            annotated=tuple(name for name in self.study.structure_names if name in annotated),
            geometry=typical([f.geometry for f in facts], [1] * len(facts)) if facts else None,
            device="cuda" if device.type == "cuda" else "cpu",
        )

    def annotated(self, case: Case) -> tuple[str, ...]:
        return self._facts[case.stamp].annotated

    def prepared(self, case: Case, plan: Plan) -> Prepared:
        tensors = self._tensors(case, plan, lambda: self.task.load(case, plan.structures))
        return Prepared(**tensors, annotated=self.annotated(case))

    def cached(
        self, case: Case, key: object, make: Callable[[], dict[str, Tensor]]
    ) -> dict[str, Tensor]:
        """Tensors derived from a case, made once for each `key`, and erased with the case."""
        path = self._folder(case) / f"{_digest(self.study.atlases, key)}.safetensors"
        if not path.exists():
            content = save({name: tensor.contiguous() for name, tensor in make().items()})
            write_atomically(path, content, private=True)
        return load_file(path)

    def _tensors(self, case: Case, plan: Plan, load: Callable[[], LoadedCase]) -> dict[str, Tensor]:
        def make() -> dict[str, Tensor]:
            loaded = load()
            view = view_of(loaded.scan, plan, self.template)
            image = view.image(0).half()
            if loaded.labels is None:
                return {"image": image, "labels": torch.zeros_like(image, dtype=torch.uint8)}
            return {"image": image, "labels": labels_to_network(view, loaded.labels)}

        return self.cached(case, (plan.task, plan.structures, plan.spacing_mm, plan.patch), make)

    def _forget_unused_names(self) -> None:
        """A structure that has a value, but is in no label file, is not annotated here.

        Sites often share one list of values, and to take it at its word would teach the model
        that the structure is background.
        """
        shown = {name for facts in self._facts.values() for name in facts.shown}
        unused = {identity(name) for name in self.study.structure_names if name not in shown}
        for stamp, facts in self._facts.items():
            annotated = tuple(name for name in facts.annotated if name in shown)
            self._facts[stamp] = facts.model_copy(update={"annotated": annotated})
        for index, case in enumerate(self.cases):
            values = {n: v for n, v in case.label_values.items() if identity(n) not in unused}
            self.cases[index] = replace(case, label_values=values)

    def _folder(self, case: Case) -> Path:
        return self.cache / _digest(case.stamp)

    def _check(self, case: Case) -> _Facts:
        study, structures = self.study, self.study.structure_names
        if self.atlases and case.split != "test":
            known = self.atlases.diagnoses
            if not self.task.diagnosis_of(case.columns, known):
                raise FedheartError(
                    f"Its diagnosis has no atlas. Record one of {', '.join(known)}."
                )
        key = _digest(study.task, structures, study.atlases, list(_Facts.model_fields))
        path = self._folder(case) / f"{key}.json"
        if path.exists():
            return _Facts.model_validate_json(path.read_bytes())
        loaded = self.task.load(case, structures)
        values = [] if loaded.labels is None else np.unique(loaded.labels).tolist()
        if values == [0]:
            raise FedheartError(f"Its labels show none of the study's {', '.join(structures)}.")
        if why := surely_swapped(loaded):
            raise FedheartError(f"Its {why}. Correct the label values.")
        # What the task refuses must show now, and not in the middle of a round.
        alone = Consortium(geometry=None, all_gpu=False, annotated=structures, diagnosed=False)
        self._tensors(case, plan_for(study, alone), lambda: loaded)
        facts = _Facts(
            geometry=_geometry(loaded.scan.data.shape[:3], loaded.scan.spacing_mm),
            annotated=tuple(sorted(loaded.annotated)),
            shown=tuple(structures[value - 1] for value in values if value),
            pixels=pixel_digest(loaded.scan),
        )
        write_atomically(path, facts.model_dump_json(), private=True)
        return facts


def _geometry(shape: Sequence[int], spacing_mm: Sequence[float | None]) -> Geometry:
    if None in spacing_mm:
        return validate(Geometry, {"shape": shape, "spacing_mm": None}, "Its size")
    spacings, sides = zip(*sorted(zip(spacing_mm, shape, strict=True)), strict=True)
    return validate(Geometry, {"shape": sides, "spacing_mm": spacings}, "Its size")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr((__version__, *parts)).encode()).hexdigest()[:24]
