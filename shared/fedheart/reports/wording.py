"""Findings as text, the same in the terminal, the case report and the review page."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedheart.study.clinic import Clinic, Columns
from fedheart.study.findings import Findings, Measure, Verdict
from fedheart.study.quality import Level

UNKNOWN = "–"
MAX_GROUPS_ACROSS = 4
OTHER_COLOURS = ("#ffd166", "#c792ea", "#4dd0e1", "#ff9f68", "#f78fb3", "#c6e377", "#9fa8da")
QUALITY: dict[Level | None, str] = {
    "pass": "Quality control: pass.",
    "check": "Quality control: check. The measures may be off, so there is no grade or diagnosis.",
    "fail": "Quality control: fail. There are labels for review, and no measures.",
    None: "This result was made without quality control.",
}


@dataclass(frozen=True)
class Cell:
    key: str = ""
    value: str = ""
    interval: str = ""


@dataclass(frozen=True)
class MeasureGrid:
    """Measures with a row for each name and a column for each group, or turned if too wide."""

    groups: list[str]
    rows: list[tuple[str, list[Cell]]]


def titled(measure: Measure) -> str:
    return f"{measure.name} ({measure.unit})" if measure.unit else measure.name


def grid_of(findings: Findings) -> MeasureGrid:
    """Rows in which nothing is known are left out."""
    measures = [measure for measure in findings.measures if measure.group]
    places = [(titled(measure), measure.group) for measure in measures]
    if len({group for _, group in places}) > MAX_GROUPS_ACROSS:
        places = [(group, title) for title, group in places]
    groups = list(dict.fromkeys(across for _, across in places))
    rows: dict[str, dict[str, Measure]] = {}
    for (down, across), measure in zip(places, measures, strict=True):
        rows.setdefault(down, {})[across] = measure
    return MeasureGrid(
        groups,
        [
            (name, [_cell(row[group]) if group in row else Cell() for group in groups])
            for name, row in rows.items()
            if any(measure.value is not None for measure in row.values())
        ],
    )


def _cell(measure: Measure) -> Cell:
    value = UNKNOWN if measure.value is None else f"{measure.value:.1f}"
    interval = "–".join(f"{limit:.0f}" for limit in measure.interval or ())
    return Cell(measure.key, value, interval)


def chances_of(verdict: Verdict) -> list[tuple[str, str]]:
    """The possible outcomes, if there are several, with chances that never read as certain."""

    def percent(chance: float) -> str:
        if not 0.01 <= chance <= 0.99:
            return "<1%" if chance < 0.5 else ">99%"
        return f"{chance:.0%}"

    possible = [(name, percent(p)) for name, p in (verdict.probabilities or {}).items() if p]
    return possible if len(possible) > 1 else []


def facts_of(clinic: Clinic, columns: Columns, findings: Findings) -> list[tuple[str, str]]:
    """What is recorded of the patient, and what follows from it alone."""
    facts = [(q.name, columns.get(q.column, "not recorded")) for q in clinic.questions]
    return facts + loose_measures(findings)


def loose_measures(findings: Findings) -> list[tuple[str, str]]:
    """Those of no one structure, which have no place in the grid."""
    return [
        (titled(measure), f"{measure.value:.2f}")
        for measure in findings.measures
        if not measure.group and measure.value is not None
    ]


def key_frames_text(findings: Findings) -> str:
    """Nothing for a pair of ED and ES frames, whose numbers here would not be their cine's."""
    if any(len(curve) <= 2 for curve in findings.curves_ml.values()):
        return ""
    return "; ".join(
        f"{structure.upper()}: "
        + ", ".join(f"{name.upper()} frame {frame + 1}" for name, frame in frames.items())
        for structure, frames in findings.key_frames.items()
    )


def colours_of(clinic: Clinic, structures: Sequence[str]) -> dict[str, str]:
    return {
        name: clinic.colours.get(name, OTHER_COLOURS[number % len(OTHER_COLOURS)])
        for number, name in enumerate(structures)
    }
