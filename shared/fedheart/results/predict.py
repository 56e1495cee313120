"""Running a model on exams, and saving all that comes of it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from fedheart.cases import LeftOut, clean_columns
from fedheart.errors import FedheartError
from fedheart.familiarity import doubt_of, unfamiliar
from fedheart.results.cohort import write_cohort
from fedheart.results.exams import Exam, find_exams
from fedheart.results.folder import ResultsFolder
from fedheart.results.key_frames import moved
from fedheart.results.outputs import output_paths, write_outputs
from fedheart.results.pixels import Pixels, save_pixels
from fedheart.results.record import Result, ScanRecord
from fedheart.scans import Scan, label_paths
from fedheart.tasks.clinic import Columns
from fedheart.tasks.findings import Verdict

if TYPE_CHECKING:
    from fedheart.inference import Prediction
    from fedheart.model import Model


@dataclass
class Batch:
    results: list[Result] = field(default_factory=list)
    failed: list[LeftOut] = field(default_factory=list)


def predict(
    model: Model,
    inputs: Iterable[Path | str],
    out: Path | str,
    columns: Mapping[str, str] | None = None,
    *,
    key_frames: Mapping[str, int] | None = None,
    overwrite: bool = False,
    progress: Callable[[Sequence[Exam]], Iterable[Exam]] = iter,
) -> Batch:
    """Label and measure every exam under `inputs`. One that fails does not stop the others.

    `columns`, such as `{"sex": "female"}`, describe one patient, and take precedence over the
    case table, as that does over the scan's header. `key_frames`, such as `{"es": 8}`, replace
    the automatic choice in one exam, and count from 0.
    """
    given = clean_columns(columns or {})
    folder, joins_scans = ResultsFolder(Path(out)), model.task.clinic.joins_scans
    exams, failed = find_exams(map(Path, inputs), joins_scans, ignored=folder.accepted.path)
    _check_given(model, exams, given, key_frames or {})
    batch = Batch(failed=failed)
    with folder.locked() if overwrite and exams else nullcontext():
        try:
            for exam in progress(exams):
                try:
                    described = replace(exam, columns={**exam.columns, **given})
                    result = _predict_exam(model, described, key_frames or {}, folder, overwrite)
                    batch.results.append(result)
                except FedheartError as error:
                    batch.failed.append(LeftOut(exam.name, str(error)))
        finally:
            if batch.results:
                batch.failed += write_cohort(folder, overwrite=overwrite)
    return batch


def _check_given(
    model: Model, exams: Sequence[Exam], columns: Columns, key_frames: Mapping[str, int]
) -> None:
    if unused := set(columns) - {question.column for question in model.task.clinic.questions}:
        raise FedheartError(f"A {model.plan.task} model has no use for {min(unused)}. Omit it.")
    # A view may well be the same for a whole folder. Nothing else is.
    personal = sorted(set(columns) - {"view"})
    if personal and len(patients := {exam.patient for exam in exams}) > 1:
        raise FedheartError(
            f"One value of {', '.join(personal)} cannot hold for {len(patients)} patients. "
            "Predict one patient, or give their values in a cases.csv."
        )
    if key_frames and len(exams) > 1:
        raise FedheartError(f"Key frames cannot hold for {len(exams)} exams. Predict one.")


def _predict_exam(
    model: Model, exam: Exam, key_frames: Mapping[str, int], folder: ResultsFolder, overwrite: bool
) -> Result:
    scans = [ref.read() for ref in exam.scans]
    _check_free(folder, exam, scans, model.structures, overwrite)
    predictions = [model.predict(scan) for scan in scans]
    pixels = [_pixels(model, *each) for each in zip(scans, predictions, exam.phases, strict=True)]
    columns = {**scans[0].columns, **exam.columns}
    clinic, segmentations = model.task.clinic, [each.segmentation for each in pixels]
    findings = clinic.assess(segmentations, columns, model.calibration)
    if key_frames:
        chosen = moved(findings.key_frames, key_frames, sum(scan.frames for scan in scans))
        findings = clinic.assess(segmentations, columns, model.calibration, chosen)
    doubt = doubt_of(predictions)
    result = Result(
        name=exam.name,
        patient=exam.patient,
        split=exam.split,
        task=model.plan.task,
        structures=model.structures,
        unlearnt=segmentations[0].unlearnt,
        scans=tuple(
            ScanRecord(
                name=ref.name,
                format=each.scan.format,
                frames=each.scan.frames,
                label_files=tuple(map(str, label_paths(each.scan, Path()))),
                phase=each.segmentation.phase,
                source=os.path.commonpath(ref.paths),
                uid=None if each.scan.sources is None else each.scan.sources[0, 0].sop_uid,
            )
            for ref, each in zip(exam.scans, pixels, strict=True)
        ),
        columns=columns,
        findings=findings,
        diagnosis=_diagnosis(
            segmentations[0].diagnosis or model.classify(clinic.features(segmentations, columns))
        ),
        diagnosis_sees_image=segmentations[0].diagnosis_sees_image,
        notes=tuple(note for scan in scans for note in scan.notes),
        warnings=unfamiliar(model, predictions),
        uncertainty=1.0 if doubt is None else min(doubt, 1.0),
        calibration=dict(model.calibration),
        model=f"{model.plan.recipe} {model.provenance.get('weights_sha256', '')[:12]}".strip(),
        created=datetime.now(UTC),
    )
    _save(folder, result, pixels)
    return result


def _save(folder: ResultsFolder, result: Result, exam: Sequence[Pixels]) -> None:
    """The slow writing is done aside, so an interruption leaves an earlier result whole."""
    workspace = folder.workspace(result.name)
    workspace.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".draft-", dir=workspace.parent) as aside:
        draft = Path(aside, result.name)
        for pixels in exam:
            save_pixels(pixels, draft)
        write_outputs(folder, result, exam)
        shutil.rmtree(workspace, ignore_errors=True)
        draft.rename(workspace)


def _check_free(
    folder: ResultsFolder,
    exam: Exam,
    scans: Sequence[Scan],
    structures: Sequence[str],
    overwrite: bool,
) -> None:
    """Only an exam's own earlier results may be replaced, and never a reader's work."""
    taken = [path for path in output_paths(folder, exam.name, scans, structures) if path.exists()]
    edits = folder.edits(exam.name)
    if folder.accepted.result(exam.name).exists() or (edits.exists() and edits.stat().st_size):
        raise FedheartError(f"It has been reviewed in {folder.path}. Choose another folder.")
    if taken and not folder.result(exam.name).exists():
        raise FedheartError(f"{taken[0]} is in the way. Move it, or choose another folder.")
    if taken and not overwrite:
        raise FedheartError(f"{taken[0]} exists. Choose another folder, or give --overwrite.")


def _pixels(model: Model, scan: Scan, prediction: Prediction, phase: str | None) -> Pixels:
    uncertainty = np.empty(scan.data.shape, np.uint8, "F")
    for t in range(scan.frames):  # A whole cine in float32 would outweigh all else.
        uncertainty[..., t] = np.rint(prediction.uncertainty[..., t].astype(np.float32) * 255)
    slice_axis = model.task.clinic.slice_axis(scan.spacing_mm)
    return Pixels(scan, model.segmentation(prediction, phase), uncertainty, slice_axis)


def _diagnosis(probabilities: Mapping[str, float] | None) -> Verdict | None:
    if probabilities is None:
        return None
    return Verdict(
        key="diagnosis",
        name="Nearest trained diagnosis",
        value=max(probabilities, key=probabilities.__getitem__),
        reason="From the automatic result. The classifier knows no diagnosis but these.",
        probabilities=dict(probabilities),
    )
