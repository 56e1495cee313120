"""From the paths that a user gives to exams: the scans that are measured together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fedheart.cases import LeftOut, index_cases, split_of
from fedheart.cases.names import columns_in_name
from fedheart.errors import FedheartError
from fedheart.scans import ScanRef, find_scans
from fedheart.scans.scan import safe_name


@dataclass(frozen=True)
class Exam:
    name: str
    patient: str
    split: str
    columns: Mapping[str, str]
    scans: tuple[ScanRef, ...]
    phases: tuple[str | None, ...]


def find_exams(
    inputs: Iterable[Path], joins_scans: bool, ignored: Path
) -> tuple[list[Exam], list[LeftOut]]:
    """The exams under `inputs`, with distinct names, and what could not be used.

    The folder `ignored` holds copies of scans, and may lie inside an input.
    """
    ignored = ignored.resolve()
    by_folder: dict[Path, list[Exam]] = defaultdict(list)
    failed: list[LeftOut] = []
    seen = set()
    for path in map(Path.absolute, inputs):
        try:
            found = _in_folder(path, failed) if path.is_dir() else _in_file(path)
        except FedheartError as error:
            failed.append(LeftOut(path.name, str(error)))
            continue
        for exam in found:
            identity = frozenset(map(Path.resolve, exam.scans[0].files))
            copied = ignored != path.resolve() and ignored in min(identity).parents
            if identity not in seen and not (copied and path.is_dir()):
                seen.add(identity)
                by_folder[path if path.is_dir() else path.parent].append(exam)
    exams = [
        exam for found in by_folder.values() for exam in (_paired(found) if joins_scans else found)
    ]
    return _named_apart(exams), failed


def _in_file(path: Path) -> list[Exam]:
    exams = []
    for scan in find_scans(path):
        named = columns_in_name(scan.name)
        patient, phase = scan.patient or named["patient"], named.get("phase")
        exams.append(Exam(scan.name, patient, split_of(patient), {}, (scan,), (phase,)))
    return exams


def _in_folder(folder: Path, failed: list[LeftOut]) -> list[Exam]:
    index = index_cases(folder, labels=False)
    failed += index.left_out
    exams = []
    for case in index.cases:
        # A case may be one frame of a cine, and the exam is all of it.
        name, phase = (case.name, case.phase) if case.frame is None else (case.image.name, None)
        columns = {k: v for k, v in case.columns.items() if k not in ("phase", "frame")}
        exams.append(Exam(name, case.patient, case.split, columns, (case.image,), (phase,)))
    return exams


def _paired(exams: Sequence[Exam]) -> list[Exam]:
    """Join a patient's ED and ES scans, if there is exactly one of each in a view."""
    groups = defaultdict(list)
    for exam in exams:
        groups[exam.patient, exam.columns.get("view"), bool(exam.phases[0])].append(exam)
    joined = []
    for (patient, view, _), group in groups.items():
        group.sort(key=lambda exam: exam.phases[0] or "")
        if [exam.phases for exam in group] != [("ed",), ("es",)]:
            joined += group
            continue
        ed, es = group
        name = safe_name(f"{patient}_{view}" if view else patient)
        columns = {**es.columns, **ed.columns}
        joined.append(Exam(name, patient, ed.split, columns, ed.scans + es.scans, ("ed", "es")))
    return joined


def _named_apart(exams: Sequence[Exam]) -> list[Exam]:
    """Results share one folder, so two inputs such as a/cine.nii and b/cine.nii need new names."""
    scans = [scan for exam in exams for scan in exam.scans]
    scan_names = iter(_distinct([(scan.name, scan) for scan in scans]))
    exam_names = _distinct([(exam.name, exam.scans[0]) for exam in exams])
    return [
        replace(exam, name=name, scans=tuple(replace(s, name=next(scan_names)) for s in exam.scans))
        for exam, name in zip(exams, exam_names, strict=True)
    ]


def _distinct(named: Sequence[tuple[str, ScanRef]]) -> list[str]:
    counts = Counter(name.lower() for name, _ in named)
    taken = Counter(name for name, count in counts.items() if count == 1)
    names = []
    for name, scan in named:
        if counts[name.lower()] > 1:
            name = safe_name(f"{scan.path.parent.name[:40]}_{name[:70]}")
            while taken[name.lower()]:
                taken[name.lower()] += 1
                name = f"{name}_{taken[name.lower()]}"
            taken[name.lower()] = 1
        names.append(name)
    return names
