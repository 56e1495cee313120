"""Quality control: whether the numbers of an exam can be trusted.

A task lists its checks in `Clinic.checks`. Each looks at the evidence and yields its concerns,
and the gravest concern is the exam's verdict.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from fedheart.data.scans import Scan
    from fedheart.study.clinic import Segmentation
    from fedheart.study.findings import Findings

Level = Literal["pass", "check", "fail"]


class Concern(NamedTuple):
    level: Literal["check", "fail"]
    """`check` withholds the grade and the diagnosis. `fail` withholds the measures too."""
    reason: str
    """A sentence for a clinician. It quotes no measure, since those may be withheld."""


@dataclass(frozen=True)
class Evidence:
    """All that a check may look at."""

    scans: Sequence[Scan]
    """The images and headers, one for each segmentation. Empty where only labels are measured."""
    exam: Sequence[Segmentation]
    columns: Mapping[str, str]
    findings: Findings
    """As `Clinic.assess` gave them, with nothing withheld."""
    calibration: Mapping[str, float]


Check = Callable[[Evidence], Iterable[Concern]]


class Quality(NamedTuple):
    qc: Level
    qc_reasons: tuple[str, ...]


def quality_of(concerns: Iterable[Concern]) -> Quality:
    """The verdict of the gravest concern, and every reason, the gravest first.

    >>> quality_of([Concern("check", "The samples disagree."), Concern("fail", "No LV.")])
    Quality(qc='fail', qc_reasons=('No LV.', 'The samples disagree.'))
    """
    ordered = sorted(concerns, key=lambda concern: concern.level != "fail")
    reasons = tuple(dict.fromkeys(concern.reason for concern in ordered))
    return Quality(ordered[0].level if ordered else "pass", reasons)
