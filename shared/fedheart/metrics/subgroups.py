"""Subgroups of patients. What a site records is its own text, so only declared values leave."""

from collections.abc import Mapping, Sequence

from fedheart.core.metric_sums import Row
from fedheart.metrics.names import headlines, in_subgroup
from fedheart.study.clinic import Columns
from fedheart.study.plan import Plan
from fedheart.study.task import Task


def subgroup_metrics(plan: Plan, columns: Columns, row: Row) -> dict[str, float]:
    """A patient's headlines again, under each of the plan's subgroups that they belong to."""
    return {
        in_subgroup(column, value, name): row[name]
        for column, value in subgroups_of(plan.task_record, plan.subgroups, columns).items()
        for name in headlines(plan)
        if name in row
    }


def subgroups_of(
    task: Task, declared: Mapping[str, Sequence[str]], columns: Columns
) -> dict[str, str]:
    """For each declared column, the declared value that `columns` record, if there is one."""
    found = {name: _value(task, name, values, columns) for name, values in declared.items()}
    return {name: value for name, value in found.items() if value}


def _value(task: Task, column: str, values: Sequence[str], columns: Columns) -> str | None:
    if column == "diagnosis":
        return task.diagnosis_of(columns, values)
    recorded = columns.get(column) or columns.get(f"image_{column}", "")
    words = recorded.casefold().split()
    # Headers name one maker in many ways: SIEMENS, Siemens Healthineers.
    spellings = (words, words[:1]) if column == "vendor" else (words,)
    return next((v for said in spellings for v in values if v.casefold().split() == said), None)
