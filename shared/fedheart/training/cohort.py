"""A site's usable cases, each checked and prepared once.

The cache has one folder for each case, named after the case's stamp. A changed file has a new
stamp, and the folders of cases that are no longer offered are erased.
"""

import hashlib
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fedheart import __version__
from fedheart.cases import Case, LeftOut, load_case
from fedheart.config import Record, validate
from fedheart.diagnoses import diagnosis_of
from fedheart.errors import FedheartError
from fedheart.files import write_atomically
from fedheart.fingerprint import Fingerprint, Geometry, typical
from fedheart.plan import Consortium, Plan, plan_for
from fedheart.study import Study
from fedheart.views import labels_to_network, view_of


class _Facts(Record):
    geometry: Geometry
    annotated: tuple[str, ...]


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
        self, study: Study, cases: Iterable[Case], left_out: Iterable[LeftOut], cache: Path
    ) -> None:
        """Check `cases`. `cache` belongs to their data set alone: all else in it is erased."""
        self.study, self.cache = study, cache
        self.left_out = list(left_out)
        self.cases: list[Case] = []
        self._facts: dict[str, _Facts] = {}
        for case in cases:
            try:
                self._facts[case.stamp] = self._check(case)
                self.cases.append(case)
            except FedheartError as error:
                self.left_out.append(LeftOut(case.name, str(error)))
        kept = {self._folder(case) for case in self.cases}
        for folder in set(cache.glob("*")) - kept:
            shutil.rmtree(folder)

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
        diagnosed = {
            case.patient
            for case in training
            if diagnosis_of(case.columns, self.study.diagnosis_names) is not None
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

    def prepared(self, case: Case, plan: Plan) -> Prepared:
        key = _digest(plan.task, plan.structures, plan.spacing_mm, plan.patch)
        path = self._folder(case) / f"{key}.safetensors"
        if not path.exists():
            loaded = load_case(case, plan.structures)
            assert loaded.labels is not None
            view = view_of(loaded.scan, plan)
            image, labels = view.image(0).half(), labels_to_network(view, loaded.labels)
            content = save({"image": image.contiguous(), "labels": labels.contiguous()})
            write_atomically(path, content, private=True)
        return Prepared(**load_file(path), annotated=self._facts[case.stamp].annotated)

    def _folder(self, case: Case) -> Path:
        return self.cache / _digest(case.stamp)

    def _check(self, case: Case) -> _Facts:
        structures = self.study.structure_names
        path = self._folder(case) / f"{_digest(self.study.task, structures)}.json"
        if path.exists():
            return _Facts.model_validate_json(path.read_bytes())
        loaded = load_case(case, structures)
        if loaded.labels is None:
            raise FedheartError("It has no label file.")
        if not loaded.annotated:
            raise FedheartError(f"Its labels name none of the study's {', '.join(structures)}.")
        # What the task refuses must show now, and not in the middle of a round.
        alone = Consortium(geometry=None, all_gpu=False, annotated=structures, diagnosed=False)
        view_of(loaded.scan, plan_for(self.study, alone)).image(0)
        facts = _Facts(
            geometry=_geometry(loaded.scan.data.shape[:3], loaded.scan.spacing_mm),
            annotated=tuple(sorted(loaded.annotated)),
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
