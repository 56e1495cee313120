"""Synthetic fetal chests with the three arch anatomies, for the demo, tests and benchmarks."""

from fedheart.tasks.fetal_mri.phantoms.hospitals import HOSPITALS, write_atlases, write_hospital
from fedheart.tasks.fetal_mri.phantoms.subject import FetalScanner, Phantom, atlas, subject

__all__ = [
    "HOSPITALS",
    "FetalScanner",
    "Phantom",
    "atlas",
    "subject",
    "write_atlases",
    "write_hospital",
]
