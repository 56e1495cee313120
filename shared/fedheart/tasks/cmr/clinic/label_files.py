"""An exam from label files: one cine, or its ED and ES frames."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fedheart.cases.label_values import structure_values
from fedheart.errors import FedheartError
from fedheart.scans import read_labels
from fedheart.scans.scan import reading
from fedheart.tasks.clinic import Segmentation
from fedheart.tasks.cmr.clinic.anatomy import PHASES, VENTRICLE_OF, VENTRICLES
from fedheart.tasks.cmr.clinic.measures import volumes_of, voxel_ml

STRUCTURES = tuple(VENTRICLE_OF)


def read_exam(paths: Sequence[Path], label_values: Mapping[str, int]) -> list[Segmentation]:
    """Of two files, the one with the fuller ventricles is ED, in whichever order they come."""
    if len(paths) > 2:
        raise FedheartError(
            f"Got {len(paths)} label files. Give one patient's: a 4D file, or ED and ES files."
        )
    exam = [_read(path, label_values) for path in paths]
    if len(exam) == 1:
        return exam
    first, second = paths
    if first.samefile(second):
        raise FedheartError(f"{first} is given twice. Give the ED file and the ES file.")
    for path, scan in zip(paths, exam, strict=True):
        if (frames := scan.labels.shape[3]) > 1:
            raise FedheartError(f"{path} holds {frames} frames. Give a 4D file on its own.")
    if not all(map(voxel_ml, exam)) and (
        any(map(voxel_ml, exam)) or exam[0].labels.shape != exam[1].labels.shape
    ):
        raise FedheartError(
            f"{first} and {second} lie on different grids, and a voxel size is unknown. Export "
            "both with their spacing."
        )
    curves = [curve for v, curve in volumes_of(exam).curves.items() if v in VENTRICLES]
    ejected = sum(curve[0] - curve[1] for curve in curves if curve.all())
    phases = PHASES if ejected >= 0 else PHASES[::-1]
    return [replace(scan, phase=phase) for scan, phase in zip(exam, phases, strict=True)]


def _read(path: Path, label_values: Mapping[str, int]) -> Segmentation:
    labels = read_labels(path)
    with reading(path):
        painted = labels.paint(structure_values(labels, label_values, STRUCTURES))
    return Segmentation(painted, STRUCTURES, labels.grid.spacing_mm)
