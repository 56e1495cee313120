"""What is stored of one exam, beside its labels."""

from datetime import datetime
from typing import Any

from fedheart.core.config import Record
from fedheart.study.clinic import Clinic
from fedheart.study.findings import Findings, Verdict
from fedheart.study.quality import Level
from fedheart.study.task import get_task

FORMAT_VERSION = 2
"""Version 1 had no quality control. Its results read as they are, with `qc` unknown."""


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
    sha256: str | None = None
    """Of its grey values, by which it is known again under another name."""


class Acceptance(Record):
    time: datetime
    edits: int
    automatic: Findings
    qc: Level | None = None
    """The verdict on the automatic result, which the reader's acceptance replaced."""
    qc_reasons: tuple[str, ...] = ()


class RefusedInput(Record):
    """An input that gave no result. It has a row in the cohort table all the same."""

    format_version: int = FORMAT_VERSION
    name: str
    reason: str
    patient: str | None = None
    study_date: str | None = None
    accession: str | None = None

    def summary(self) -> dict[str, Any]:
        """The input as `--json` gives it."""
        verdict = {"qc": "fail", "qc_reasons": [self.reason]}
        return self.model_dump(exclude={"format_version"}) | verdict


class Result(Record):
    format_version: int = FORMAT_VERSION
    name: str
    patient: str
    study_date: str | None = None
    accession: str | None = None
    study_uid: str | None = None
    series_uid: str | None = None
    series: str | None = None
    """The number and description of the DICOM series that was measured."""
    qc: Level | None = None
    qc_reasons: tuple[str, ...] = ()
    split: str
    task: str
    structures: tuple[str, ...]
    unlearnt: frozenset[str]
    """The structures that the model cannot find."""
    scans: tuple[ScanRecord, ...]
    columns: dict[str, str]
    findings: Findings
    """Without what `qc` withholds."""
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

    def summary(self) -> dict[str, Any]:
        """The exam as `--json` gives it."""
        return {
            "name": self.name,
            "patient": self.patient,
            "study_date": self.study_date,
            "accession": self.accession,
            "series": self.series,
            "qc": self.qc,
            "qc_reasons": self.qc_reasons,
            **summary_of(self.findings, self.verdicts),
            "uncertainty": self.uncertainty,
            "warnings": self.warnings,
        }


def summary_of(findings: Findings, verdicts: tuple[Verdict, ...]) -> dict[str, Any]:
    """Findings under flat keys, with frames counted from 1 as users see them."""
    summary: dict[str, Any] = {measure.key: measure.value for measure in findings.measures}
    for key in findings.withheld:
        summary |= dict.fromkeys((key, f"{key}_reason", f"{key}_probabilities"))
        summary[f"{key}_missing"] = ()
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
        "methods": findings.methods,
    }
