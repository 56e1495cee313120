"""The accepted exams: their corrected results, and the table that makes them training data."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.core.files import replacing, write_atomically
from fedheart.core.spreadsheet import csv_bytes, table_of
from fedheart.data.scans import find_scans
from fedheart.reports.pixels import Pixels, image_path
from fedheart.reports.record import Acceptance, Result, ScanRecord
from fedheart.results.folder import ResultsFolder
from fedheart.results.outputs import write_outputs
from fedheart.review.correction import Correction


def accept(folder: ResultsFolder, correction: Correction) -> list[str]:
    """Write the corrected results beside the automatic ones. Returns notices for the reader."""
    automatic, accepted = correction.result, folder.accepted
    others = map(accepted.read, accepted.names()[:1])
    if any(_label_values(other) != _label_values(automatic) for other in others):
        raise FedheartError(
            f"{accepted.path} holds exams with other label values. Predict with each model into "
            "a folder of its own."
        )
    acceptance = Acceptance(
        time=datetime.now(UTC),
        edits=len(correction.history),
        automatic=automatic.findings,
        qc=automatic.qc,
        qc_reasons=automatic.qc_reasons,
    )
    # A withheld diagnosis stays so: it came from contours that were in doubt, and no one saw it.
    unseen = tuple(key for key in automatic.findings.withheld if key == "diagnosis")
    findings = correction.findings().model_copy(update={"withheld": unseen})
    changes = {"columns": dict(correction.columns), "findings": findings, "accepted": acceptance}
    result = automatic.model_copy(update=changes | {"qc": "pass", "qc_reasons": ()})
    accepted.path.mkdir(0o700, exist_ok=True)
    exam, notices = [], []
    for record, pixels in zip(result.scans, correction.exam, strict=True):
        with replacing(image_path(accepted.path, record.name), private=True) as draft:
            shutil.copyfile(image_path(folder.workspace(result.name), record.name), draft)
        try:
            exam.append(_on_source(record, pixels) if record.format == "dicom" else pixels)
        except FedheartError as error:
            exam.append(pixels)
            notices.append(f"Accepted, but without DICOM SEG and structured report: {error}")
    write_outputs(accepted, result, exam)
    write_training_table(accepted)
    return notices


def reopen(folder: ResultsFolder, name: str) -> None:
    """Take an exam out of the training data. Its edits stay in the journal."""
    accepted = folder.accepted
    result = accepted.read(name)
    accepted.result(name).unlink()
    write_training_table(accepted)
    accepted.report(name).unlink(missing_ok=True)
    accepted.structured_report(name).unlink(missing_ok=True)
    for scan in result.scans:
        image_path(accepted.path, scan.name).unlink(missing_ok=True)
        for path in map(accepted.path.joinpath, scan.label_files):
            path.unlink(missing_ok=True)


def write_training_table(accepted: ResultsFolder) -> None:
    """List the frames that readers vouched for, as `fedheart.data.cases` reads them."""
    results = [accepted.read(name) for name in accepted.names()]
    rows = [row for result in results for row in _rows(result)]
    if results:
        description = json.dumps({"labels": _label_values(results[0])})
        write_atomically(accepted.path / "dataset.json", description)
    if accepted.path.exists():
        write_atomically(accepted.path / "cases.csv", csv_bytes(table_of(rows or [{"case": None}])))


def _label_values(result: Result) -> dict[str, int]:
    """Without what the model cannot find, or training would take that for background."""
    return {name: n for n, name in enumerate(result.structures, 1) if name not in result.unlearnt}


def _rows(result: Result) -> list[dict[str, str | int | None]]:
    frames = [(scan, t) for scan in result.scans for t in range(scan.frames)]
    rows = []
    for frame, phase in result.clinic.training_frames(result.findings).items():
        scan, t = frames[frame]
        row: dict[str, str | int | None] = {
            "case": f"{scan.name}_frame{t + 1:02d}" if scan.frames > 1 else scan.name,
            "patient": result.patient,
            "image": image_path(Path(), scan.name).name,
            "label": scan.label_files[0],
            "phase": phase,
            "frame": t + 1 if scan.frames > 1 else None,
            "split": result.split,
        }
        rows.append(row | {key: text for key, text in result.columns.items() if key not in row})
    return rows


def _on_source(record: ScanRecord, pixels: Pixels) -> Pixels:
    """The same labels with the DICOM scan, to which a SEG and a structured report must refer."""
    for found in find_scans(record.source):
        if record.uid in found.uids:
            scan = found.read()
            if np.array_equal(scan.blanked().data, pixels.scan.data):
                return replace(pixels, scan=replace(scan, name=record.name))
    raise FedheartError(f"the scan in {record.source} has changed.")
