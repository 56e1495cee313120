"""Which way the slices of a short-axis stack lie in its array."""

from collections.abc import Sequence

THICK_SLICE_RATIO = 1.5


def slice_axis(spacing_mm: Sequence[float | None]) -> int:
    """The axis that is much coarser than both others; z where none is."""
    known = [step for step in spacing_mm if step]
    if len(known) == 3 and max(known) > THICK_SLICE_RATIO * sorted(known)[1]:
        return known.index(max(known))
    return 2
