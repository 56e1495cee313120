"""The paper's tests that need each patient's metrics. Their results stay at the site."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from scipy import stats

from fedheart.metrics.names import PROPAGATED
from fedheart.reports.local_tests import MIN_GROUP, mean_with_interval
from fedheart.reports.tables import UNKNOWN, p_text
from fedheart.study.clinic import Cells, Patients, Table, filled
from fedheart.tasks.fetal_mri.clinic.metrics import PREFIX
from fedheart.tasks.fetal_mri.names import VESSEL_TITLES, diagnosis_named

SUBGROUPS = {
    "Image quality": ("quality", "image_quality"),
    "Reconstruction": ("reconstruction",),
    "Diagnosis": ("diagnosis",),
}
"""Each with the columns that may record it."""
METRICS_TESTED = {
    "Mean vessel Dice": f"{PREFIX}mean/dice",
    "Joined Dice": f"{PREFIX}joined/dice",
    "Joined ASD, mm": f"{PREFIX}joined/asd_mm",
    "Arch Dice": "dice/ao",
    "Arch ASD, mm": "asd_mm/ao",
}


def local_tables(patients: Patients) -> list[Table]:
    method = f"Brackets hold 95% bootstrap intervals, from {MIN_GROUP} patients up."
    tables = [
        Table(
            "Bootstrap intervals",
            ("Metric", "Patients", "Mean"),
            tuple(_overall(patients)),
            method,
        ),
        Table(
            "Subgroups",
            ("Subgroup", "Metric", "Patients", "Mean", "p"),
            tuple(_subgroups(patients)),
            f"{method} p is from a two-sided Mann–Whitney U test against the other subgroups, "
            "with no correction for the number of tests.",
        ),
        Table(
            "Dice of the model against propagation alone",
            ("Vessel", "Patients", "Propagation", "Model", "p"),
            tuple(_against_propagation(patients)),
            f"{method} p is from a two-sided Mann–Whitney U test.",
        ),
    ]
    return filled(tables)


def mann_whitney(first: Sequence[float], second: Sequence[float]) -> str:
    if min(len(first), len(second)) < MIN_GROUP:
        return UNKNOWN
    return p_text(stats.mannwhitneyu(first, second).pvalue)


def _values(patients: Patients, name: str) -> list[float]:
    return [row[name] for _, row in patients if name in row]


def _overall(patients: Patients) -> Iterator[Cells]:
    for title, name in METRICS_TESTED.items():
        if len(values := _values(patients, name)) >= MIN_GROUP:
            yield title, str(len(values)), mean_with_interval(values)


def _subgroups(patients: Patients) -> Iterator[Cells]:
    for kind, keys in SUBGROUPS.items():
        groups = defaultdict(list)
        for columns, row in patients:
            if text := next((columns[key] for key in keys if key in columns), None):
                groups[diagnosis_named(text) or text.casefold()].append((columns, row))
        if len(groups) < 2:
            continue
        for group in sorted(groups):
            others = [patient for name in groups if name != group for patient in groups[name]]
            for title, name in METRICS_TESTED.items():
                if values := _values(groups[group], name):
                    summary = str(len(values)), mean_with_interval(values)
                    p = mann_whitney(values, _values(others, name))
                    yield f"{kind}: {group}", title, *summary, p


def _against_propagation(patients: Patients) -> Iterator[Cells]:
    for vessel, title in VESSEL_TITLES.items():
        names = f"{PROPAGATED}/{vessel}", f"dice/{vessel}"
        both = [(columns, row) for columns, row in patients if all(n in row for n in names)]
        if len(both) >= MIN_GROUP:
            before, after = (_values(both, name) for name in names)
            means = mean_with_interval(before), mean_with_interval(after)
            yield title, str(len(both)), *means, mann_whitney(before, after)
