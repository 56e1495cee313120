"""The studies that have reached this site, and what the hospital decided about each."""

import hashlib
import json
import shutil
import textwrap
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fedheart.errors import FedheartError
from fedheart.privacy.wording import protections
from fedheart.protocol.codes import Code, Refusal
from fedheart.protocol.store import Stored, read_record, write_record
from fedheart.study import Study
from fedheart_client.audit import AuditLog, Event
from fedheart_client.policy import Dataset, Policy
from fedheart_client.work.records import RunFiles, list_runs, working

MAX_PENDING = 100

_CHANGES = """\
  - In each round, a change to the model, from at least {policy.min_steps} steps of training on \
at least {policy.min_training_patients} patients.
    A change is not an image, but it is computed from images, and can reveal something of them.
"""
_LOSS = "The average loss in each round."
_IN_THE_CLEAR = "The coordinator sees this site's change on its own."
_UNPINNED = (
    "This site has no policy.peers, so a dishonest coordinator could pose as the other sites, "
    "and see its change on its own."
)
_SUBGROUPS = """\
  - Totals of Dice and of right diagnoses for these subgroups and no others, each over at least
    {policy.min_patients} patients, and never so that subtracting them would set fewer apart:
"""
_BASELINES = """\
  - The same totals for a model that this site trains alone, and how far that training is. It
    doubles the computing time. That model stays here.
"""


def study_id(study: Study) -> str:
    """Changes with any setting, so an approval covers exactly what was shown.

    Defaults are left out, or a release that adds a setting would void every approval.
    """
    return hashlib.sha256(study.model_dump_json(exclude_defaults=True).encode()).hexdigest()


class StudyRecord(Stored):
    id: str
    study: Study
    dataset: str
    state: Literal["pending", "approved", "withdrawn"] = "pending"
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

    def require_approval(self, study: Study, dataset: str, policy: Policy) -> None:
        """Refuse `study` unless it is approved on `dataset`. A new one is filed as pending."""
        name = study_id(study)
        record = read_record(StudyRecord, self._path(name)) if self._path(name).exists() else None
        if record and record.state == "withdrawn":
            raise Refusal(Code.WITHDRAWN)
        automatic = policy.approval == "automatic"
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


def _changes(study: Study, policy: Policy) -> str:
    points = [f"{subject}: {text}" for subject, text in protections(study)] or [_LOSS]
    if not study.privacy.secure_aggregation:
        points.insert(0, _IN_THE_CLEAR)
    elif policy.peers is None:
        points.insert(1, _UNPINNED)
    lines = (textwrap.fill(p, 96, initial_indent="  - ", subsequent_indent="    ") for p in points)
    return _CHANGES.format(policy=policy) + "".join(f"{line}\n" for line in lines)


def describe(record: StudyRecord, policy: Policy, datasets: Mapping[str, Dataset]) -> str:
    """What approving a study means. The coordinator's text is quoted, control codes and all."""
    study = record.study
    where = datasets[record.dataset].path if record.dataset in datasets else "no longer offered"
    rounds = f"{study.rounds} rounds in the main stage" if study.rounds else "the recipe's rounds"
    settings = json.dumps(study.model_dump(mode="json", exclude_defaults=True), indent=2)
    changes = "" if study.evaluation_only else _changes(study, policy)
    if study.evaluation_only:
        rounds = "no training; it scores every labelled patient whom its model has not seen"
    diagnoses = () if study.privacy.epsilon else study.diagnosis_names
    subgroups = "".join(
        f"      {column}: {', '.join(values)}\n" for column, values in study.subgroup_values.items()
    )
    subgroups = subgroups and _SUBGROUPS.format(policy=policy) + subgroups
    return f"""\
Study {study.name!r} ({record.id[:12]}), first seen {record.first_seen:%Y-%m-%d %H:%M} UTC
  Task:       {study.task_record.title}
  Structures: {", ".join(study.structure_names)}
  Diagnoses:  {", ".join(diagnoses) or "none"}
  Data set:   {record.dataset} ({where})
  Length:     {rounds}; this site stops at {policy.max_rounds} rounds or {policy.max_hours:g} hours

What will leave this site, each time after an entry in the audit log:
  - Counts of training, validation, test and diagnosed patients, and of unusable cases; which
    structures are labelled here; whether there is a GPU; how long each round took.
  - The average size and spacing of the scans, over at least {policy.min_patients} patients.
{changes}\
  - Totals of scores and of measurements (count, sum and sum of squares), each over at least
    {policy.min_patients} validation or test patients. How the classifier fared on a diagnosis \
leaves only
    if that many have it.
{subgroups}{_BASELINES if study.baselines else ""}\
  - A fixed code where something goes wrong.

What stays: images, labels, identifiers, file names, each patient's results, and error texts.

The approval covers exactly these settings, in any number of runs, until you withdraw:
{settings}"""
