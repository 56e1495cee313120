"""Reading every case of a folder once, and reporting on them."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from fedheart.cases import CaseIndex, LeftOut, Split, index_cases, load_case
from fedheart.cli.output import tracked
from fedheart.datacheck.findings import Examined, Finding, between_cases, examine
from fedheart.datacheck.thumbnail import thumbnail
from fedheart.errors import FedheartError
from fedheart.files import write_atomically
from fedheart.report.page import render
from fedheart.scans.anatomy import identity

MAX_THUMBNAILS = 500
"""Of cases with findings, and as many again of the others."""
_LINES_SHOWN = 10
_COLOURS = ("#2f8fe8", "#35c26b", "#f0483e", "#f2c811", "#b064e0", "#f58a1f", "#22c7cf", "#ee6fb0")


@dataclass(frozen=True)
class DataCheck:
    usable: int
    """Labelled cases that can be read."""
    unlabelled: int
    patients: dict[str, int]
    """With a usable case, by split."""
    left_out: list[LeftOut]
    findings: list[Finding]
    report: Path

    def summary(self) -> list[str]:
        """A few lines for the terminal."""
        splits = ", ".join(f"{count} {split}" for split, count in self.patients.items())
        lines = [
            f"{self.usable} usable cases of {sum(self.patients.values())} patients ({splits})."
        ]
        if self.unlabelled:
            lines.append(f"{self.unlabelled} cases have no labels.")
        lines += _first([f"Left out {name}: {reason}" for name, reason in self.left_out])
        by_kind = defaultdict(list)
        for finding in self.findings:
            by_kind[finding.kind].append(f"{finding.case}: {finding.message}")
        for messages in by_kind.values():
            lines += _first(messages)
        return [*lines, f"Report, for this site's eyes only: {self.report}"]


def _first(lines: list[str]) -> list[str]:
    more = [f"... and {len(lines) - _LINES_SHOWN} more"] if len(lines) > _LINES_SHOWN else []
    return [line.removesuffix(".") + "." for line in lines[:_LINES_SHOWN] + more]


def check_data(
    folder: Path,
    label_values: Mapping[str, int] | None,
    report: Path,
    cache_dir: Path | None = None,
    exclude: Container[str] = (),
) -> DataCheck:
    """Check a data folder, holding one case in memory at a time, and write the HTML `report`.

    The patients in `exclude` are not read.
    """
    index = index_cases(folder, label_values, cache_dir)
    index = index.only({case.patient for case in index.cases if case.patient not in exclude})
    left_out, examined = list(index.left_out), []
    colours: dict[str, str] = {}
    pictures: dict[str, str] = {}
    shown = Counter[bool]()
    for case in tracked(index.cases, "Checking"):
        try:
            loaded = load_case(case, None)
        except FedheartError as error:
            left_out.append(LeftOut(case.name, str(error)))
            continue
        examined.append(one := examine(case, loaded))
        for name in loaded.structures:
            colours.setdefault(identity(name), _COLOURS[len(colours) % len(_COLOURS)])
        shown[bool(one.findings)] += 1
        if shown[bool(one.findings)] <= MAX_THUMBNAILS:
            pictures[case.name] = thumbnail(
                loaded, [colours[identity(n)] for n in loaded.structures]
            )

    usable = [one.case for one in examined if one.case.labelled]
    check = DataCheck(
        usable=len(usable),
        unlabelled=len(examined) - len(usable),
        patients={s: len({c.patient for c in usable if c.split == s}) for s in get_args(Split)},
        left_out=left_out,
        findings=[*(f for one in examined for f in one.findings), *between_cases(examined)],
        report=report,
    )
    write_atomically(report, _page(check, index, examined, colours, pictures), private=True)
    return check


def _page(
    check: DataCheck,
    index: CaseIndex,
    examined: Sequence[Examined],
    colours: Mapping[str, str],
    pictures: Mapping[str, str],
) -> bytes:
    flagged = defaultdict[str, set[str]](set)
    for finding in check.findings:
        flagged[finding.case].add(finding.kind)
    values = {identity(name): value for name, value in index.label_values.items()}
    structures = [
        {
            "name": name,
            "colour": colour,
            "value": values.get(name, "by name"),
            "cases": sum(name in one.volumes_ml for one in examined),
            "volume_ml": _spread([one.volumes_ml.get(name) for one in examined]),
        }
        for name, colour in colours.items()
    ]
    axes = {
        axis: (
            _spread([e.shape[i] for e in examined]),
            _spread([e.spacing_mm[i] for e in examined]),
        )
        for i, axis in enumerate("xyz")
    }
    page = render(
        "fedheart.datacheck",
        "data.html",
        check=check,
        index=index,
        structures=structures,
        axes=axes,
        gallery=sorted(
            (e for e in examined if e.case.name in pictures),
            key=lambda e: e.case.name not in flagged,
        ),
        pictures=pictures,
        flagged=dict(flagged),
    )
    return page.encode(errors="replace")  # File names need not be valid UTF-8.


def _spread(values: Sequence[float | None]) -> str:
    known = [value for value in values if value]
    if not known:
        return "unknown"
    middle, low, high = (
        f"{value:.0f}" if value >= 100 else f"{value:.3g}"
        for value in (statistics.median(known), min(known), max(known))
    )
    return middle if low == high else f"{middle} ({low} to {high})"
