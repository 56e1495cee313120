"""Matching what a case table records to a study's classes."""

from collections.abc import Mapping, Sequence


def diagnosis_of(columns: Mapping[str, str], classes: Sequence[str]) -> str | None:
    """The class that `columns` record, in any letter case; None for any other diagnosis."""
    recorded = columns.get("diagnosis", "").strip().casefold()
    return next((name for name in classes if name.casefold() == recorded), None)
