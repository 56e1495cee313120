"""The paper's tests that need each patient's metrics. Their results stay at the site."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from fedheart.reports.tables import UNKNOWN, p_text
from fedheart.study.clinic import Cells, Patients, Table, filled
from fedheart.tasks.cmr.clinic.anatomy import PHASES
from fedheart.tasks.cmr.clinic.metrics import EVALUATED
from fedheart.tasks.cmr.clinic.tables import STRUCTURE_NAMES, measure_name

MIN_GROUP = 2


def local_tables(patients: Patients) -> list[Table]:
    sizes = Counter(columns.get("diagnosis") for columns, _ in patients)
    groups = sorted(name for name, size in sizes.items() if name and size >= MIN_GROUP)
    tables = [
        Table(
            "Does basal correction help?",
            ("Metric", "Patients", "Median before", "Median after", "p"),
            tuple(_correction(patients)),
            "One-sided Wilcoxon signed-rank test.",
        ),
        Table(
            "Automatic measures by diagnosis",
            ("Measure", *groups, "Test", "p"),
            (*_measures_by_group(patients, groups), *_sex_by_group(patients, groups)),
            f"Mean ± SD (patients), for diagnoses with at least {MIN_GROUP} patients.",
        ),
    ]
    return filled(tables)


def _correction(patients: Patients) -> Iterator[Cells]:
    metrics = [
        (f"{shown} {metric_name} at {phase.upper()}", f"cmr/overlap/{name}/{phase}/{{}}/{metric}")
        for metric, metric_name in (("dice", "Dice"), ("hd_mm", "Hausdorff (mm)"))
        for name, shown in STRUCTURE_NAMES.items()
        for phase in PHASES
    ]
    metrics += [(f"Error of {measure_name(key)}", f"cmr/{key}/{{}}/abs_error") for key in EVALUATED]
    for shown, pattern in metrics:
        names = pattern.format("auto"), pattern.format("basal")
        pairs = [[row[n] for n in names] for _, row in patients if all(n in row for n in names)]
        if len(pairs) < 2:
            continue
        before, after = np.transpose(pairs)
        better, digits = ("greater", 3) if pattern.endswith("dice") else ("less", 1)
        # Dropping unchanged patients here, as the test does, keeps SciPy on its quick exact path.
        changes = (after - before)[after != before]
        p = stats.wilcoxon(changes, alternative=better).pvalue if changes.size else 1.0
        medians = (f"{np.median(values):.{digits}f}" for values in (before, after))
        yield shown, str(len(pairs)), *medians, p_text(p)


def _measures_by_group(patients: Patients, groups: Sequence[str]) -> Iterator[Cells]:
    for key in EVALUATED:
        values = defaultdict(list)
        for columns, row in patients:
            if (value := row.get(f"cmr/{key}/auto/value")) is not None:
                values[columns.get("diagnosis")].append(value)
        samples = {name: values[name] for name in groups if len(values[name]) >= MIN_GROUP}
        if len(samples) < 2:
            continue
        cells = {
            name: f"{np.mean(sample):.1f} ± {np.std(sample, ddof=1):.1f} ({len(sample)})"
            for name, sample in samples.items()
        }
        # For two groups, the F test is the two-tailed t test.
        test = "Student's t" if len(samples) == 2 else "ANOVA"
        p = p_text(stats.f_oneway(*samples.values()).pvalue)
        yield measure_name(key), *(cells.get(name, UNKNOWN) for name in groups), test, p


def _sex_by_group(patients: Patients, groups: Sequence[str]) -> Iterator[Cells]:
    counts = Counter((columns.get("diagnosis"), columns.get("sex")) for columns, _ in patients)
    table = np.array([[counts[name, sex] for sex in ("female", "male")] for name in groups])
    recorded = table[table.any(axis=-1)] if groups else table
    if len(recorded) > 1 and recorded.any(axis=0).all():
        cells = (f"{female} of {female + male}" for female, male in table)
        yield "Female", *cells, "Chi-squared", p_text(stats.chi2_contingency(recorded).pvalue)
