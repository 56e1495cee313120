"""Rank tests and bootstraps. They need each patient's metrics, and so run at the site."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from scipy import stats

from fedheart.data.cases.columns import IDENTIFIERS
from fedheart.metrics.names import BASELINE, MEAN_DICE, headlines
from fedheart.metrics.subgroups import subgroups_of
from fedheart.reports.tables import UNKNOWN, headline_title, p_text
from fedheart.study.clinic import Patients, Table
from fedheart.study.plan import Plan
from fedheart.training.finetuning.outcome import change_of

MIN_GROUP = 3
RESAMPLES = 2000
MOST_VALUES = 12
"""A column with more values than this is a measurement or a name, and makes no subgroups."""
_OF_A_CASE = (*IDENTIFIERS, "phase", "frame", "view", "height_cm", "weight_kg")


def local_tests(plan: Plan, patients: Patients) -> list[Table]:
    method = f"Brackets hold 95% bootstrap intervals over patients, from {MIN_GROUP} up."
    tables = [
        Table(
            "Against training alone",
            ("Metric", "Patients", "Alone", "Federated", "Gain", "Better", "Worse", "p"),
            tuple(_against_alone(plan, patients)),
            f"{method} p is from Wilcoxon's signed-rank test, which needs 6 patients.",
        ),
        Table(
            "Means and medians",
            ("Metric", "Patients", "Mean", "Median", "Lowest"),
            tuple(_overall(plan, patients)),
            method,
        ),
        Table(
            "Mean Dice by subgroup",
            ("Column", "Value", "Patients", "Mean Dice", "p"),
            tuple(_subgroups(plan, patients)),
            f"{method} p is from the Kruskal–Wallis test of a column's values that have "
            f"{MIN_GROUP} patients, with no correction for the number of tests.",
        ),
    ]
    return [table for table in tables if table.rows]


def mean_with_interval(values: Sequence[float]) -> str:
    """With the percentile bootstrap's interval, which is the same on every run."""
    text = f"{np.mean(values):z.3f}"
    if len(values) < MIN_GROUP:
        return text
    resampled = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5])
    return f"{text} [{low:z.3f}, {high:z.3f}]"


def _against_alone(plan: Plan, patients: Patients) -> Iterator[tuple[str, ...]]:
    for name in headlines(plan):
        pairs = [(row[BASELINE + name], row[name]) for _, row in patients if BASELINE + name in row]
        if change := change_of(pairs):
            means = f"{change.before:.3f}", f"{change.after:.3f}"
            gain = mean_with_interval([new - old for old, new in pairs])
            counts = str(change.better), str(change.worse)
            p = p_text(change.p_value)
            yield headline_title(name), str(change.patients), *means, gain, *counts, p


def _overall(plan: Plan, patients: Patients) -> Iterator[tuple[str, ...]]:
    for name in headlines(plan)[:-1]:
        if values := [row[name] for _, row in patients if name in row]:
            ranks = f"{np.median(values):.3f}", f"{min(values):.3f}"
            yield headline_title(name), str(len(values)), mean_with_interval(values), *ranks


def _subgroups(plan: Plan, patients: Patients) -> Iterator[tuple[str, ...]]:
    """Every column that the site records, whether or not the study declares it."""
    dice: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for columns, row in patients:
        declared = subgroups_of(plan.task_record, plan.subgroups, columns)
        for column, value in columns.items():
            if MEAN_DICE in row and column not in _OF_A_CASE:
                dice[column][declared.get(column, value.casefold())].append(row[MEAN_DICE])
    for column, groups in sorted(dice.items()):
        if not 2 <= len(groups) <= MOST_VALUES or max(map(len, groups.values())) == 1:
            continue
        tested = [values for values in groups.values() if len(values) >= MIN_GROUP]
        varied = len(tested) > 1 and len({value for values in tested for value in values}) > 1
        p = p_text(stats.kruskal(*tested).pvalue) if varied else UNKNOWN
        for n, (value, values) in enumerate(sorted(groups.items(), key=lambda g: fmean(g[1]))):
            yield column, value, str(len(values)), mean_with_interval(values), "" if n else p
