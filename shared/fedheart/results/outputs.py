"""The files of one exam, whether automatic or reviewed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from fedheart.core.files import write_atomically
from fedheart.data.scans import LabelMark, Scan, label_paths, write_labels
from fedheart.reports.pixels import Pixels
from fedheart.reports.record import Result
from fedheart.results.case_report import case_report
from fedheart.results.folder import ResultsFolder
from fedheart.results.meshes import stl_files, stl_names


def output_paths(
    folder: ResultsFolder, exam: str, scans: Sequence[Scan], structures: Sequence[str]
) -> list[Path]:
    """Every file that `write_outputs` may write."""
    labels = [path for scan in scans for path in label_paths(scan, folder.path)]
    meshes = [folder.meshes(exam) / name for name in stl_names(structures)]
    return [
        *labels,
        *meshes,
        folder.report(exam),
        folder.structured_report(exam),
        folder.result(exam),
    ]


def write_outputs(folder: ResultsFolder, result: Result, exam: Sequence[Pixels]) -> None:
    """Write all files aside and then move them in, so that a failure leaves none of them."""
    folder.path.mkdir(0o700, parents=True, exist_ok=True)
    scans = [pixels.scan for pixels in exam]
    with TemporaryDirectory(prefix=".draft-", dir=folder.path) as aside:
        draft = ResultsFolder(Path(aside))
        mark = _mark(result)
        for pixels in exam:
            labels = pixels.segmentation.labels
            write_labels(pixels.scan, labels, result.structures, draft.path, mark=mark)
            mark = replace(mark, first_frame=mark.first_frame + pixels.scan.frames)
        write_atomically(draft.report(result.name), case_report(result, exam))
        if result.findings.scene:
            for name, content in stl_files(exam[0], result.findings.scene.omitted):
                write_atomically(draft.meshes(result.name) / name, content)
        if result.qc != "fail" and all(scan.format == "dicom" for scan in scans):
            from fedheart.results.structured_report import write_structured_report

            write_structured_report(draft.structured_report(result.name), result, scans)
        write_atomically(draft.result(result.name), result.model_dump_json(indent=2))
        for path in output_paths(draft, result.name, scans, result.structures):
            place = folder.path / path.relative_to(draft.path)
            if path.exists():
                place.parent.mkdir(0o700, exist_ok=True)
                path.chmod(0o600)
                path.replace(place)
            else:  # An earlier result's, which would now disagree with the rest.
                place.unlink(missing_ok=True)


def _mark(result: Result) -> LabelMark:
    asked = {question.column for question in result.clinic.questions}
    return LabelMark(
        accepted=result.accepted is not None,
        qc=result.qc or "check",
        qc_reasons=result.qc_reasons,
        key_frames=result.findings.key_frames,
        columns={key: text for key, text in result.columns.items() if key in asked - {"diagnosis"}},
        unlearnt=result.unlearnt,
    )
