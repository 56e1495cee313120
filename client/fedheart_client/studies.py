"""The studies that have reached this site, and what the hospital decided about each."""

import hashlib
import shutil
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fedheart.core.errors import FedheartError
from fedheart.core.store import Stored, read_record, write_record
from fedheart.federation.protocol.codes import Code, Refusal
from fedheart.federation.protocol.messages import Request
from fedheart.federation.site_records import RunFiles
from fedheart.study.study import Study
from fedheart_client.audit import AuditLog, Event
from fedheart_client.policy import Policy
from fedheart_client.work.records import list_runs, working

MAX_PENDING = 100


def study_id(study: Study) -> str:
    """Changes with any setting, so an approval covers exactly what was shown.

    Defaults are left out, or a release that adds a setting would void every approval. So is
    secure aggregation that is off, whether a study says that or was stored without the key.
    """
    if study.privacy.secure_aggregation is False:
        privacy = study.privacy.model_copy(update={"secure_aggregation": None})
        study = study.model_copy(update={"privacy": privacy})
    return hashlib.sha256(study.model_dump_json(exclude_defaults=True).encode()).hexdigest()


class StudyRecord(Stored):
    id: str
    study: Study
    dataset: str
    state: Literal["pending", "approved", "withdrawn", "ended"] = "pending"
    """One that has ended was never approved, and its run is over."""
    by_policy: bool = False
    first_seen: datetime


class Studies:
    def __init__(self, folder: Path) -> None:
        self._site = folder
        self._folder = folder / "studies"

    def list(self) -> list[StudyRecord]:
        records = [read_record(StudyRecord, path) for path in self._folder.glob("[0-9a-f]*.json")]
        return sorted(records, key=lambda record: record.first_seen)

    def find(self, wanted: str | None) -> StudyRecord:
        """By name or by the start of its id. With neither, the only one that is pending."""
        records = self.list()
        if wanted is None:
            found = [record for record in records if record.state == "pending"]
        else:
            found = [r for r in records if len(wanted) >= 4 and r.id.startswith(wanted.lower())]
            found += [r for r in records if r.study.name == wanted and r not in found]
        if len(found) == 1:
            return found[0]
        if not records:
            raise FedheartError(
                "No study has reached this site yet. One arrives when the coordinator starts a "
                "run while `fedheart site start` is running."
            )
        known = "; ".join(f"{r.id[:12]} {r.study.name!r} ({r.state})" for r in found or records)
        what = "pending" if wanted is None else f"called {wanted!r}"
        cause = f"Several studies are {what}" if found else f"No study is {what}"
        raise FedheartError(f"{cause}. Name one by its id: {known}.")

    def approve(self, record: StudyRecord, *, by_policy: bool = False) -> None:
        self._log(record, "approved-by-policy" if by_policy else "approved")
        self._write(record.model_copy(update={"state": "approved", "by_policy": by_policy}))

    def withdraw(self, record: StudyRecord) -> None:
        """From now on nothing leaves for this study, not even from a round under way."""
        self._write(record.model_copy(update={"state": "withdrawn"}))
        self._log(record, "withdrew")
        with working(self._site):
            for run in list_runs(self._site):
                if run.study_id == record.id:
                    shutil.rmtree(RunFiles(self._site, run.id).work, ignore_errors=True)

    def end(self, study: Study) -> None:
        """Its run is over, so it waits for no decision. It is pending again if that resumes."""
        path = self._path(study_id(study))
        if path.exists() and (record := read_record(StudyRecord, path)).state == "pending":
            self._write(record.model_copy(update={"state": "ended"}))

    def require_approval(
        self, study: Study, dataset: str, policy: Policy, request: Request | None = None
    ) -> None:
        """Refuse `study` unless it is approved on `dataset`. A new one is filed as pending."""
        name = study_id(study)
        record = read_record(StudyRecord, self._path(name)) if self._path(name).exists() else None
        if record and record.state == "withdrawn":
            raise Refusal(Code.WITHDRAWN)
        automatic = policy.approval == "automatic"
        if record and record.state == "ended":
            record = None
        if not record or record.dataset != dataset or (record.by_policy and not automatic):
            if sum(other.state == "pending" for other in self.list()) >= MAX_PENDING:
                raise Refusal(
                    Code.AWAITING_APPROVAL,
                    f"{MAX_PENDING} studies are pending. Withdraw from some to see new ones.",
                )
            record = StudyRecord(
                id=name, study=study, dataset=dataset, first_seen=datetime.now(UTC)
            )
            self._write(record)
        if record.state == "pending" and automatic:
            self.approve(record, by_policy=True)
        elif record.state == "pending":
            raise Refusal(
                Code.AWAITING_APPROVAL,
                f"Study {study.name!r} waits for you: run `fedheart site approve {name[:12]}`.",
            )

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _write(self, record: StudyRecord) -> None:
        write_record(self._path(record.id), record)

    def _log(
        self, record: StudyRecord, kind: Literal["approved", "approved-by-policy", "withdrew"]
    ) -> None:
        AuditLog(self._site).append(
            Event(
                kind=kind, study_id=record.id, study_name=record.study.name, dataset=record.dataset
            )
        )
