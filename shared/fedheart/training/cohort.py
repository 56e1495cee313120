"""A site's usable cases, as training asks for them."""

from collections.abc import Callable, Iterable, Mapping, Set
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from fedheart.data.cases import Case, LeftOut
from fedheart.study.atlases import Atlases
from fedheart.study.fingerprint import Fingerprint
from fedheart.study.plan import Plan
from fedheart.study.study import Study
from fedheart.training.case_cache import CaseCache, Tensors
from fedheart.training.case_checks import CaseFacts, check_cases
from fedheart.training.site_fingerprint import fingerprint_of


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
        *,
        facts: Mapping[str, CaseFacts] | None = None,
    ) -> None:
        """Check `cases`. `cache` belongs to their data set alone: all else in it is erased.

        Cases that come with their `facts` have been checked, and then nothing is erased.
        """
        self.study, self.task, self.atlases = study, study.task_record, atlases
        self.template = atlases.template if atlases else {}
        self.cache = CaseCache(cache, study, atlases)
        unusable: list[LeftOut] = []
        if facts is None:
            cases, facts, unusable = check_cases(cases, self.cache)
        self.cases, self.facts, self.left_out = list(cases), dict(facts), [*left_out, *unusable]

    def with_cases(self, cases: Iterable[Case]) -> Self:
        """The same cohort on some of its cases, or with other splits."""
        other = copy(self)
        other.cases = list(cases)
        return other

    def split(self, name: str) -> list[Case]:
        return [case for case in self.cases if case.split == name]

    def patients(self, split: str) -> set[str]:
        return {case.patient for case in self.split(split)}

    def annotated(self, case: Case) -> tuple[str, ...]:
        return self.facts[case.stamp].annotated

    def prepared(self, case: Case, plan: Plan) -> Prepared:
        cache = self.cache_of(case)
        tensors = cache.on_grid(case, plan, lambda: self.task.load(case, plan.structures))
        return Prepared(**tensors, annotated=self.annotated(case))

    def cached(self, case: Case, key: object, make: Callable[[], Tensors]) -> Tensors:
        """Tensors derived from a case, made once for each `key`, and erased with the case."""
        return self.cache_of(case).tensors(case, key, make)

    def cache_of(self, case: Case) -> CaseCache:
        return self.cache

    def fingerprint(self, device: torch.device, patients: Set[str] | None = None) -> Fingerprint:
        """Of all patients, or of those given."""
        return fingerprint_of(
            self.study,
            [case for case in self.cases if patients is None or case.patient in patients],
            self.facts,
            left_out=len(self.left_out),
            has_atlases=self.atlases is not None,
            has_gpu=device.type == "cuda",
        )
