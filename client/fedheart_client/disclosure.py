"""Which patients a metric may cover, so that subtracting metrics singles no one out.

A total over 20 patients, and the same total after one opts out, differ by that patient's value.
So the site keeps its patients in groups of at least its minimum, which split but never merge,
and a metric covers whole groups only. Any difference of metrics is then made of whole groups.
"""

import hashlib
from collections.abc import Collection
from functools import cache
from pathlib import Path

from fedheart.core.metric_sums import MetricSums, Rows, sums_of
from fedheart.core.store import Stored, read_record, write_record
from fedheart.metrics.names import SUBGROUP


class Reported(Stored):
    groups: list[list[str]]


class Disclosure:
    """The groups of one data folder. They span splits and studies, as subtraction could."""

    def __init__(self, site: Path, data: Path, minimum: int) -> None:
        name = hashlib.sha256(bytes(data.resolve())).hexdigest()[:16]
        self._path = site / "reported" / f"{name}.json"
        self._minimum = minimum
        self._groups = read_record(Reported, self._path).groups if self._path.exists() else []

    def covered(self, patients: Collection[str]) -> list[str]:
        """Those of `patients` on whom a metric may leave: all, where nothing has changed."""
        present, minimum = set(patients), self._minimum
        if minimum == 1:
            return sorted(present)
        # Newcomers wait until they are enough for a group of their own.
        new = sorted(present.difference(*self._groups))
        groups = [new] if len(new) >= minimum else []
        for group in self._groups:
            kept = [patient for patient in group if patient in present]
            # Those who are missing take others with them, until they too make a group.
            kept = kept[: max(len(group) - minimum, 0)] if kept != group else []
            groups += [kept, sorted(set(group) - set(kept))] if len(kept) >= minimum else [group]
        if groups != self._groups:
            write_record(self._path, Reported(groups=groups))
            self._groups = groups
        covered = sorted(p for group in groups if present.issuperset(group) for p in group)
        return covered if len(covered) >= minimum else []

    def sums(self, rows: Rows) -> MetricSums:
        """The metrics that may leave, from each patient's own."""
        names = {name for row in rows.values() for name in row}
        holders = {name: [patient for patient in rows if name in rows[patient]] for name in names}

        def turn(name: str) -> tuple[str, int, str]:
            """Earlier metrics split the groups, so subgroups wait, and come a column at a time."""
            column = name.split("/")[1] if name.startswith(SUBGROUP) else ""
            return column, -len(holders[name]), name

        # Metrics of the same patients, such as a table's row, must also cover the same.
        covered = cache(self.covered)
        sums: MetricSums = {}
        for name in sorted(names, key=turn):
            sums |= sums_of({name: rows[p][name]} for p in covered(tuple(holders[name])))
        return sums
