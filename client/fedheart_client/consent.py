"""What a hospital reads before it approves a study."""

import json
import textwrap
from collections.abc import Mapping

from fedheart.federation.operations import OPERATIONS
from fedheart.study.study import Study
from fedheart_client.policy import Dataset, Policy
from fedheart_client.studies import StudyRecord


def _what_leaves(study: Study, policy: Policy) -> str:
    used = (operation for operation in OPERATIONS.values() if operation.used_by(study))
    points = [point for operation in used for point in operation.approval(study, policy)]
    points.append("A fixed code where something goes wrong.")
    return "\n".join(
        f"    {point}"
        if point.startswith(" ")
        else textwrap.fill(point, 96, initial_indent="  - ", subsequent_indent="    ")
        for point in dict.fromkeys(points)
    )


def describe(record: StudyRecord, policy: Policy, datasets: Mapping[str, Dataset]) -> str:
    """What approving a study means. The coordinator's text is quoted, control codes and all."""
    study = record.study
    where = datasets[record.dataset].path if record.dataset in datasets else "no longer offered"
    rounds = f"{study.rounds} rounds in the main stage" if study.rounds else "the recipe's rounds"
    settings = json.dumps(study.model_dump(mode="json", exclude_defaults=True), indent=2)
    if study.evaluation_only:
        rounds = "no training; it scores every labelled patient whom its model has not seen"
    diagnoses = () if study.privacy.epsilon else study.diagnosis_names
    return f"""\
Study {study.name!r} ({record.id[:12]}), first seen {record.first_seen:%Y-%m-%d %H:%M} UTC
  Task:       {study.task_record.title}
  Structures: {", ".join(study.structure_names)}
  Diagnoses:  {", ".join(diagnoses) or "none"}
  Data set:   {record.dataset} ({where})
  Length:     {rounds}; this site stops at {policy.max_rounds} rounds or {policy.max_hours:g} hours

What will leave this site, each time after an entry in the audit log:
{_what_leaves(study, policy)}

What stays: images, labels, identifiers, file names, each patient's results, and error texts.

The approval covers exactly these settings, in any number of runs, until you withdraw:
{settings}"""
