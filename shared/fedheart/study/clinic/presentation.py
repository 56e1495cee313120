"""How a task appears in review, in reports and in DICOM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fedheart.study.findings import Findings

if TYPE_CHECKING:
    pass


@dataclass(frozen=True)
class Question:
    """A column that the measures depend on, which a reader may fill in."""

    column: str
    name: str
    choices: tuple[str, ...] = ()
    """Empty for a number."""


@dataclass(frozen=True)
class StructureGroup:
    """Structures that a reader drops from a slice, or restores, with one key."""

    name: str
    key: str
    structures: tuple[str, ...]

    def values_in(self, structures: Sequence[str]) -> list[int]:
        return [value for value, name in enumerate(structures, 1) if name in self.structures]


Code = tuple[str, str, str]
"""A DICOM code: value, coding scheme and meaning."""

PRIVATE_SCHEME = "99FEDHEART"


@dataclass(frozen=True)
class Concept:
    """How a DICOM structured report names a measure."""

    name: Code
    site: Code | None


class Presentation:
    questions: tuple[Question, ...] = ()
    parts: tuple[StructureGroup, ...] = ()
    concepts: Mapping[str, Concept] = {}
    """By measure key. Other measures get private codes."""
    procedure: Code = ("363679005", "SCT", "Imaging procedure")
    colours: Mapping[str, str] = {}
    """By structure, as #rrggbb."""

    def training_frames(self, findings: Findings) -> Mapping[int, str | None]:
        """The frames that a reader vouches for by accepting an exam, each with its phase."""
        return {0: None}
