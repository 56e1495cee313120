"""The clinical side of a task: what its labels mean for a patient.

Training, evaluation, `predict` and `review` know a task's measures through `Clinic` alone.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fedheart.study.findings import Findings, Landmark
from fedheart.study.quality import Check

if TYPE_CHECKING:
    import numpy as np

    from fedheart.core.metric_sums import MetricSums
    from fedheart.data.scans import ScanRef

Columns = Mapping[str, str]
"""What is recorded about a patient, under the case table's column names."""

Patients = Sequence[tuple[Columns, Mapping[str, float]]]
"""Each patient's columns and figures."""

Metric = tuple[str, float]
Calibration = Mapping[str, float]
Spacing = Sequence[float | None]

KeyFrames = Mapping[str, Mapping[str, int]]
"""For a structure, its named frames: {"lv": {"ed": 0, "es": 8}}."""


@dataclass(frozen=True)
class Segmentation:
    """The labels of one scan. An exam is one or several: a cine, or its ED and ES frames."""

    labels: np.ndarray
    """uint8 (x, y, z, t), where `structures[i]` has the value i + 1."""
    structures: Sequence[str]
    spacing_mm: Spacing
    phase: str | None = None
    """The stated phase of a scan of one frame."""
    sample_voxels: np.ndarray | None = None
    """Voxel counts of each dropout sample: (samples, structures, slices, t)."""
    unlearnt: frozenset[str] = frozenset()
    """Structures that the model cannot find, so that their absence says nothing."""
    diagnosis: Mapping[str, float] | None = None
    """The probabilities from a classifier that ran with the segmenter, on its automatic labels."""
    diagnosis_sees_image: bool = False
    shared_voxels: np.ndarray | None = None
    """The voxels on which two dropout samples agree, on average: (structures, slices, t)."""

    def agreement(self, structures: Iterable[str], frames: Iterable[int] = ()) -> float | None:
        """The samples' pairwise Dice, pooled over `structures` and `frames` (by default all).

        None with fewer than two samples, or where no sample found any of the structures.
        """
        if self.shared_voxels is None or self.sample_voxels is None:
            return None
        rows = [self.structures.index(name) for name in structures]
        at = list(frames) or slice(None)
        found = self.sample_voxels[:, rows][..., at].sum() / len(self.sample_voxels)
        return min(float(self.shared_voxels[rows][..., at].sum() / found), 1.0) if found else None


@dataclass(frozen=True)
class Comparison:
    """One labelled frame beside the model's answer."""

    predicted: Segmentation
    """That frame, or the whole cine that holds it. Its `phase` is the labelled frame's."""
    reference: np.ndarray
    """uint8 (x, y, z), with the values of `predicted`."""
    annotated: frozenset[str]
    frame: int = 0
    """Which frame of `predicted` the reference belongs to."""

    def pair(self) -> tuple[Segmentation, Segmentation]:
        """That frame alone, as predicted and as drawn."""
        scan, at = self.predicted, slice(self.frame, self.frame + 1)
        samples = None if scan.sample_voxels is None else scan.sample_voxels[..., at]
        shared = None if scan.shared_voxels is None else scan.shared_voxels[..., at]
        ours = replace(
            scan, labels=scan.labels[..., at], sample_voxels=samples, shared_voxels=shared
        )
        return ours, replace(ours, labels=self.reference[..., None])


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


Cells = tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """Plain text, ready to print."""

    title: str
    header: Cells
    rows: tuple[Cells, ...]
    note: str = ""


def filled(tables: Iterable[Table]) -> list[Table]:
    return [table for table in tables if table.rows]


@dataclass(frozen=True)
class Agreement:
    """The names of the figures from which a measure's agreement is plotted."""

    title: str
    error: str
    """The model's value less the reference."""
    reference: str | None = None


def on_demand(function: str) -> Any:
    """A method that is `module:function`, imported at its first call.

    Tables need SciPy's statistics, whose import would slow every command by half a second.
    """
    return staticmethod(lambda *arguments: resolve_name(function)(*arguments))


class Clinic:
    """As it stands it measures nothing. A task's subclass replaces what the task has."""

    joins_scans = False
    """Whether a patient's ED scan and ES scan make one exam."""
    questions: tuple[Question, ...] = ()
    parts: tuple[StructureGroup, ...] = ()
    concepts: Mapping[str, Concept] = {}
    """By measure key. Other measures get private codes."""
    procedure: Code = ("363679005", "SCT", "Imaging procedure")
    colours: Mapping[str, str] = {}
    """By structure, as #rrggbb."""
    feature_names: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    """Its quality control, beside that of `fedheart.models.quality_control` for any task."""
    contour_checks: tuple[Check, ...] = ()
    """Those that need the labels alone. Review flags what they say, after each edit."""
    descriptive_verdicts: frozenset[str] = frozenset()
    """The keys of verdicts that neither grade nor diagnose, which `check` does not withhold."""
    has_intervals = False
    """Whether `calibrate` gives its measures intervals."""

    def passed_over(self, scans: Sequence[ScanRef]) -> dict[ScanRef, str]:
        """The `scans` that are not the ones to measure in their study, each with the reason."""
        return {}

    def slice_axis(self, spacing_mm: Spacing) -> int:
        """The axis that a reader steps along, and that `Landmark.slice` counts."""
        return 2

    def assess(
        self,
        exam: Sequence[Segmentation],
        columns: Columns,
        calibration: Calibration,
        key_frames: KeyFrames | None = None,
    ) -> Findings:
        """Measure one exam, in the given key frames or in those that the task chooses.

        It runs after each stroke in review, so it must be quick.
        """
        axis = self.slice_axis(exam[0].spacing_mm)
        sizes = (exam[0].labels[..., 0] > 0).sum(tuple({0, 1, 2} - {axis}))
        z = int(sizes.argmax())
        return Findings(landmarks=(Landmark(name="Most labelled", frame=0, slice=z),))

    def training_frames(self, findings: Findings) -> Mapping[int, str | None]:
        """The frames that a reader vouches for by accepting an exam, each with its phase."""
        return {0: None}

    def features(self, exam: Sequence[Segmentation], columns: Columns) -> np.ndarray | None:
        """The classifier's float32 input, scaled to about ±1, or None if the exam gives none."""
        return None

    def metric_names(self, structures: Sequence[str]) -> frozenset[str]:
        """Every name that `figures` can give."""
        return frozenset()

    def metrics(
        self, comparisons: Sequence[Comparison], columns: Columns, calibration: Calibration
    ) -> dict[str, float]:
        """One patient's share of the evaluation. What cannot be had for them is left out."""
        return {}

    def calibrate(self, sums: MetricSums) -> dict[str, float]:
        """What `assess` needs for intervals, from the figures of patients with references.

        A key that ends in `/error` holds the size of an error, where larger is more cautious.
        """
        return {}

    def tables(self, sums: MetricSums) -> list[Table]:
        """The evaluation, from sums and counts. Tables with nothing to show are left out."""
        return []

    def agreements(self) -> list[Agreement]:
        return []

    def local_tables(self, patients: Patients) -> list[Table]:
        """The tests that need each patient's columns and figures, and so stay at the site."""
        return []
