"""Where in a results folder an exam belongs, so that it never takes another's place."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedheart.core.errors import FedheartError
from fedheart.data.scans import Scan
from fedheart.data.scans.scan import safe_name
from fedheart.reports.record import Result
from fedheart.results.exams import Exam
from fedheart.results.folder import ResultsFolder
from fedheart.results.outputs import output_paths


class AlreadyThere(FedheartError):
    """The exam has a result, and so a row in the cohort table, which stay as they are."""


def digest_of(scan: Scan) -> str:
    return hashlib.sha256(np.ascontiguousarray(scan.data.T).data).hexdigest()


class Places:
    """The exams of a results folder, by name."""

    def __init__(self, folder: ResultsFolder) -> None:
        self.folder = folder
        self._results: dict[str, Result | None] = {}
        self._by_content: dict[tuple[object, ...], Result] = {}
        for name in folder.names():
            try:
                self.add(folder.read(name))
            except FedheartError:  # It keeps its name, and the cohort table reports it.
                self._results[name.lower()] = None

    def add(self, result: Result) -> None:
        self._results[result.name.lower()] = result
        if result.series_uid:
            digests = (scan.sha256 for scan in result.scans)
            self._by_content[result.patient, result.series_uid, *digests] = result

    def place(self, exam: Exam, digests: Sequence[str]) -> tuple[Exam, Result | None]:
        """The exam under the names that it has here, and its earlier result if it has one."""
        series = exam.scans[0].series
        if earlier := self._by_content.get((exam.patient, series.series_uid, *digests)):
            return _named_as(exam, earlier), earlier
        identity = ascii((exam.patient, series.study_uid, series.series_uid or _source(exam)))
        endings = [series.study_date, hashlib.sha256(identity.encode()).hexdigest()[:8]]
        choices = [exam, *(_with_ending(exam, ending) for ending in endings if ending)]
        for choice in choices:
            earlier = self._results.get(choice.name.lower())
            if earlier and _is_of(earlier, exam, digests):
                return _named_as(exam, earlier), earlier
        for choice in choices:
            if choice.name.lower() not in self._results:
                return choice, None
        raise FedheartError(f"Other exams in {self.folder.path} have its name. Choose another.")

    def check_free(
        self,
        name: str,
        scans: Sequence[Scan],
        structures: Sequence[str],
        earlier: Result | None,
        overwrite: bool,
    ) -> None:
        """Only an exam's own earlier results may be replaced, and never a reader's work."""
        folder = self.folder
        edits = folder.edits(name)
        if folder.accepted.result(name).exists() or (edits.exists() and edits.stat().st_size):
            raise AlreadyThere(f"It has been reviewed in {folder.path}. Choose another folder.")
        taken = [path for path in output_paths(folder, name, scans, structures) if path.exists()]
        if taken and not earlier:
            raise FedheartError(f"{taken[0]} is in the way. Move it, or choose another folder.")
        if taken and not overwrite:
            raise AlreadyThere(f"{taken[0]} exists. Choose another folder, or give --overwrite.")


def _source(exam: Exam) -> str:
    return os.path.commonpath(exam.scans[0].paths)


def _is_of(result: Result, exam: Exam, digests: Sequence[str]) -> bool:
    stored, scan = result.scans[0], exam.scans[0]
    if stored.format != "dicom":
        return stored.source == _source(exam) or stored.sha256 == digests[0]
    series = (scan.series.study_uid, scan.series.series_uid)
    same_series = all(series) and (result.study_uid, result.series_uid) == series
    # One series may hold many loops, each in a file of its own.
    same_images = stored.uid in scan.uids or (same_series and len(scan.paths) > 1)
    return result.patient == exam.patient and bool(same_images)


def _with_ending(exam: Exam, ending: str) -> Exam:
    def named(name: str) -> str:
        return safe_name(f"{name[:105]}_{ending}")

    scans = tuple(replace(scan, name=named(scan.name)) for scan in exam.scans)
    return replace(exam, name=named(exam.name), scans=scans)


def _named_as(exam: Exam, result: Result) -> Exam:
    if len(exam.scans) != len(result.scans):
        return replace(exam, name=result.name)
    pairs = zip(exam.scans, result.scans, strict=True)
    return replace(exam, name=result.name, scans=tuple(replace(s, name=r.name) for s, r in pairs))
