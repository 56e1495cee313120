"""An exam's quality verdict, and what the verdict withholds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fedheart.familiarity import concerns_of
from fedheart.tasks.findings import Findings
from fedheart.tasks.quality import Concern, Evidence, Quality, quality_of

if TYPE_CHECKING:
    from fedheart.inference import Prediction
    from fedheart.model import Model
    from fedheart.tasks.clinic import Segmentation


def control_quality(
    model: Model,
    predictions: Sequence[Prediction],
    exam: Sequence[Segmentation],
    columns: Mapping[str, str],
    findings: Findings,
) -> Quality:
    """Run the checks that hold for any task, and then the task's own."""
    scans = [each.scan for each in predictions]
    evidence = Evidence(scans, exam, columns, findings, model.calibration)
    concerns = [Concern("check", reason) for scan in scans for reason in scan.concerns]
    concerns += concerns_of(model, predictions)
    concerns += [concern for check in model.task.clinic.checks for concern in check(evidence)]
    return quality_of(concerns)
