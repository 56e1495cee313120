"""Patients who must not be used: `opt-out.txt`, one identifier a line."""

import hashlib
import re
import shutil
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fedheart.core.config import read_text
from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.core.store import read_record, write_record
from fedheart.data.cases.names import persons_in, words_of
from fedheart.federation.site_records import PatientResults, RunFiles, SiteRun
from fedheart_client.audit import AuditLog, Event
from fedheart_client.work.records import list_runs, working

LIST_NAME = "opt-out.txt"


def _key(patient: str) -> str:
    """Letter case, quotes and leading zeros never keep a patient in: spreadsheets change them."""
    text = unicodedata.normalize("NFKC", patient).strip().strip("\"'").strip().casefold()
    return text.lstrip("0") or text


@dataclass(frozen=True)
class OptOuts:
    keys: frozenset[str]

    def __contains__(self, patient: object) -> bool:
        """The list may name a patient's scan, as `ED_p7`, or the person in `cine_p7`."""
        if not isinstance(patient, str) or not self.keys:
            return False
        whole, *shorter = _readings(patient)
        return whole in self._any_reading or not self._whole.isdisjoint(shorter)

    @cached_property
    def _whole(self) -> set[tuple[str, ...]]:
        return {_readings(key)[0] for key in self.keys}

    @cached_property
    def _any_reading(self) -> set[tuple[str, ...]]:
        return {reading for key in self.keys for reading in _readings(key)}


def _readings(patient: str) -> list[tuple[str, ...]]:
    """Without punctuation, since a file's name has `_` for a space or a slash."""
    keys = map(_key, (patient, *persons_in(patient)))
    return [words_of(key) or (key,) for key in keys]


def _text(site: Path) -> str:
    path = site / LIST_NAME
    return read_text(path) if path.exists() else ""


def read_opt_outs(site: Path) -> OptOuts:
    """Each line counts, and so does each cell of a line, for lists saved from a spreadsheet."""
    lines = _text(site).splitlines()
    cells = [cell for line in lines for cell in re.split(r"[,;\t]|\s#", line)]
    return OptOuts(frozenset(filter(None, map(_key, lines + cells))))


def runs_that_used(site: Path, patient: str) -> list[SiteRun]:
    return _runs_with(site, OptOuts(frozenset([_key(patient)])))


def _runs_with(site: Path, patients: OptOuts) -> list[SiteRun]:
    return [
        run
        for run in list_runs(site)
        if any(patient in patients for split in run.patients.values() for patient in split)
    ]


def opt_out(site: Path, patient: str) -> list[SiteRun]:
    """Put `patient` on the list, erase their copies, and return the runs that used them.

    The list holds at once. Erasing waits for a round that is under way.
    """
    if not _key(patient) or not patient.isprintable():
        raise FedheartError("Give the patient's identifier, as the data set has it.")
    if _key(patient) not in read_opt_outs(site).keys:
        lines = [*_text(site).splitlines(), patient.strip(), ""]
        write_atomically(site / LIST_NAME, "\n".join(lines), private=True)
    with working(site):
        enforce(site)
    return runs_that_used(site, patient)


def enforce(site: Path) -> OptOuts:
    """Read the list, and if it has changed, erase what was derived from the patients on it."""
    patients = read_opt_outs(site)
    marker = site / "opt-out.applied"
    state = hashlib.sha256("\n".join(sorted(patients.keys)).encode()).hexdigest()
    if not patients.keys:
        marker.unlink(missing_ok=True)
    if not patients.keys or (marker.exists() and marker.read_text() == state):
        return patients
    _erase(site / "cache")
    for run in _runs_with(site, patients):
        files = RunFiles(site, run.id)
        _erase(files.work)  # Saved replies, optimiser state and error feedback.
        _erase(files.pages)
        if files.results.exists():
            rows = read_record(PatientResults, files.results).patients
            kept = {patient: row for patient, row in rows.items() if patient not in patients}
            write_record(files.results, PatientResults(patients=kept))
    AuditLog(site).append(Event(kind="opted-out"))
    write_atomically(marker, state)
    return patients


def _erase(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(folder)
