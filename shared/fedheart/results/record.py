"""What is stored of one exam, beside its labels."""

from datetime import datetime
from typing import Any

from fedheart.config import Record
from fedheart.tasks import get_task
from fedheart.tasks.clinic import Clinic
from fedheart.tasks.findings import Findings, Verdict

FORMAT_VERSION = 1


class ScanRecord(Record):
    name: str
    format: str
    frames: int
    phase: str | None
    label_files: tuple[str, ...]
    """In the results folder. The first is the label image."""
    source: str
    """The file, or the folder that holds all of its files."""
    uid: str | None
    """Of one of its DICOM images."""


class Acceptance(Record):
    time: datetime
    edits: int
    automatic: Findings


class Result(Record):
    format_version: int = FORMAT_VERSION
    name: str
    patient: str
    split: str
    task: str
    structures: tuple[str, ...]
    unlearnt: frozenset[str]
    """The structures that the model cannot find."""
    scans: tuple[ScanRecord, ...]
    columns: dict[str, str]
    findings: Findings
    diagnosis: Verdict | None
    """The classifier's answer, which is always that for the automatic contours."""
    diagnosis_sees_image: bool = False
    notes: tuple[str, ...]
    """What was decided in reading the scans."""
    warnings: tuple[str, ...] = ()
    """How the scans differ from those that the model was trained on."""
    uncertainty: float
    """The dropout samples' summed disagreement for each labelled voxel; 1 with no labels."""
    calibration: dict[str, float]
    model: str
    created: datetime
    accepted: Acceptance | None = None

    @property
    def clinic(self) -> Clinic:
        return get_task(self.task).clinic

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        return (*self.findings.verdicts, *filter(None, [self.diagnosis]))

    @property
    def warning(self) -> str:
        """All of the `warnings` as one paragraph; empty if there is none."""
        opening = "The scan is unlike those that the model was trained on, so check every result."
        return " ".join([opening, *self.warnings]) if self.warnings else ""

    def summary(self) -> dict[str, Any]:
        """The exam as `--json` gives it."""
        return {
            "name": self.name,
            "patient": self.patient,
            **summary_of(self.findings, self.verdicts),
            "uncertainty": self.uncertainty,
            "warnings": self.warnings,
        }


def summary_of(findings: Findings, verdicts: tuple[Verdict, ...]) -> dict[str, Any]:
    """Findings under flat keys, with frames counted from 1 as users see them."""
    summary: dict[str, Any] = {measure.key: measure.value for measure in findings.measures}
    for verdict in verdicts:
        summary |= {
            verdict.key: verdict.value,
            f"{verdict.key}_reason": verdict.reason,
            f"{verdict.key}_missing": verdict.missing,
            f"{verdict.key}_probabilities": verdict.probabilities,
        }
    return summary | {
        "intervals": {m.key: m.interval for m in findings.measures if m.interval},
        "frames": {
            structure: {name: frame + 1 for name, frame in frames.items()}
            for structure, frames in findings.key_frames.items()
        },
        "curves_ml": findings.curves_ml,
        "flags": findings.flags,
        "cautions": findings.cautions,
    }
