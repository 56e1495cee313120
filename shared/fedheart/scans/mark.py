"""What labels that `predict` wrote say of themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class LabelMark:
    """Where a label file came from, and what else it takes to measure it as its report did."""

    accepted: bool
    """Whether a reader has accepted these labels."""
    qc: str
    qc_reasons: tuple[str, ...] = ()
    key_frames: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """As in `Findings.key_frames`: counted from 0, through all of the exam's scans."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The patient facts that findings depend on. Never an identifier."""
    unlearnt: frozenset[str] = frozenset()
    """Structures that the model was never taught."""
