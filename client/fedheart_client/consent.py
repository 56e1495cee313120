"""What a hospital reads before it approves a study."""

import json
import textwrap
from collections.abc import Mapping

from fedheart.reports.privacy_wording import protections
from fedheart.study.study import Study
from fedheart_client.policy import Dataset, Policy
from fedheart_client.studies import StudyRecord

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


def _updates(study: Study, policy: Policy) -> str:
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
    changes = "" if study.evaluation_only else _updates(study, policy)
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
