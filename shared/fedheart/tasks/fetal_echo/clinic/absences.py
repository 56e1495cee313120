"""Which missing structures a heart defect can account for."""

from collections.abc import Mapping, Sequence

from fedheart.data.scans.anatomy import identity
from fedheart.tasks.fetal_echo.clinic.measures import Shape

SEPTA = ("interatrial_septum", "interventricular_septum")
ARTERIES = ("pulmonary_artery", "aorta")
INLETS = (("mitral_valve", "lv", "rv"), ("tricuspid_valve", "rv", "lv"))
"""Each valve, the ventricle that it fills, and the other one."""
MAX_SMALL_VENTRICLE = 0.7
"""Of the other's area. A ventricle with no inlet does not grow."""


def unexplained(expected: Sequence[str], shapes: Mapping[str, Shape]) -> list[str]:
    """Those of the `expected` structures that are not among `shapes`, and that no defect lacks.

    A heart can lack a septum, one of the two arteries, or a valve whose ventricle is small or
    missing too. No heart lacks a spine or a trachea: there the plane or the labels are wrong.
    """
    areas = {identity(name): shape.area for name, shape in shapes.items()}
    missing = {identity(name): name for name in expected if name not in shapes}
    explained = {identity(name) for name in SEPTA}
    if any(artery in areas for artery in ARTERIES):
        explained.update(ARTERIES)
    for valve, ventricle, other in INLETS:
        if valve not in areas and areas.get(ventricle, 0) < MAX_SMALL_VENTRICLE * areas.get(
            other, 0
        ):
            explained.update([valve, ventricle])
    return [name for key, name in missing.items() if key not in explained]
