"""Withdrawals that a restore undid, even from studies that the backup had never seen."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from fedheart.core.store import Stored, read_record, write_record
from fedheart.study.study import Study
from fedheart_client.studies import Studies, StudyRecord, study_id

_NAME = "withdrawn-before-restore.json"


class _Owed(Stored):
    studies: tuple[str, ...]
    """Each is withdrawn from when it arrives."""


def withdrawn(site: Path) -> set[str]:
    """The ids of the studies."""
    return _owed(site) | {r.id for r in Studies(site).list() if r.state == "withdrawn"}


def withdraw_again(site: Path, ids: Iterable[str]) -> None:
    studies, lost = Studies(site), set(ids) - withdrawn(site)
    for record in studies.list():
        if record.id in lost:
            studies.withdraw(record)
            lost.remove(record.id)
    if lost:
        write_record(site / _NAME, _Owed(studies=tuple(sorted(_owed(site) | lost))))


def honour(site: Path, study: Study, dataset: str) -> None:
    """Before a study is filed, and perhaps approved by the policy."""
    if (owed := _owed(site)) and (name := study_id(study)) in owed:
        record = StudyRecord(id=name, study=study, dataset=dataset, first_seen=datetime.now(UTC))
        Studies(site).withdraw(record)
        write_record(site / _NAME, _Owed(studies=tuple(sorted(owed - {name}))))


def _owed(site: Path) -> set[str]:
    path = site / _NAME
    return set(read_record(_Owed, path).studies) if path.exists() else set()
