"""Which patients a figure may cover, so that subtracting two figures singles no one out.

A total over 20 patients, and the same total after one opts out, differ by that patient's value.
So patients are dealt, once, into groups of at least the site's minimum, and a figure covers
whole groups only. New patients wait until they fill a group; one who leaves takes theirs along.
"""

import hashlib
from collections.abc import Collection, Mapping
from pathlib import Path

from pydantic import Field

from fedheart.protocol.store import Stored, read_record, write_record
from fedheart.tally import Row, Tally, tally_of


class Reported(Stored):
    groups: list[list[str]] = Field(default_factory=list)
    figures: dict[str, list[tuple[str, str]]] = Field(default_factory=dict)
    """For each figure, every way in which it has left: who was covered, and who had a value.

    Both are hexadecimal bit masks over the patients of `groups`, in order.
    """


class Disclosure:
    """The ledger for one split of one data folder. It spans studies, as subtraction could."""

    def __init__(self, site: Path, data: Path, split: str, minimum: int) -> None:
        name = hashlib.sha256(bytes(data.resolve())).hexdigest()[:16]
        self._path = site / "reported" / f"{name}-{split}.json"
        self._minimum = minimum
        self._ledger = read_record(Reported, self._path) if self._path.exists() else Reported()

    def covered(self, patients: Collection[str]) -> list[str]:
        """Those of `patients` on whom figures may leave."""
        if self._minimum == 1:
            return sorted(patients)
        present, groups = set(patients), self._ledger.groups
        new = sorted(present.difference(*groups))
        if count := len(new) // self._minimum:
            groups.extend(new[start::count] for start in range(count))
            write_record(self._path, self._ledger)
        covered = sorted(p for group in groups if present.issuperset(group) for p in group)
        return covered if len(covered) >= self._minimum else []

    def tally(self, rows: Mapping[str, Row]) -> Tally:
        """The figures that may leave, from each patient's own."""
        covered = self.covered(rows)
        tally = tally_of(rows[patient] for patient in covered)
        if self._minimum == 1:
            return tally
        everyone = (patient for group in self._ledger.groups for patient in group)
        bits = {patient: 1 << index for index, patient in enumerate(everyone)}
        scope = f"{sum(bits[patient] for patient in covered):x}"
        released, news = {}, False
        for name, moments in tally.items():
            # A figure that only some patients have can change by less than a whole group.
            behind = sum(bits[patient] for patient in covered if name in rows[patient])
            earlier = self._ledger.figures.setdefault(name, [])
            if moments.n < self._minimum or any(
                other != scope and 0 < (int(mask, 16) ^ behind).bit_count() < self._minimum
                for other, mask in earlier
            ):
                continue
            released[name] = moments
            if (scope, f"{behind:x}") not in earlier:
                earlier.append((scope, f"{behind:x}"))
                news = True
        if news:
            write_record(self._path, self._ledger)
        return released
