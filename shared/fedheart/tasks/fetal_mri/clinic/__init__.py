"""The aortic arch's topology and the vessels' diameters, from the labels of a fetal chest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fedheart.tasks.clinic import (
    Agreement,
    Clinic,
    Code,
    Columns,
    Concept,
    Findings,
    Part,
    Question,
    Segmentation,
    Spacing,
    Table,
)
from fedheart.tasks.fetal_mri.clinic import assessment, figures
from fedheart.tasks.fetal_mri.names import DIAGNOSES, JOINED, STRUCTURES

if TYPE_CHECKING:
    from fedheart.tally import Tally

_COLOURS = (
    "#4f8fe6", "#2fbfae", "#7fd6f0", "#e5484d", "#f2c230", "#f2884b",
    "#8a7be8", "#5fc45a", "#f08bc4", "#c4e05a", "#d45fe0", "#d9b08c",
)  # fmt: skip


class VesselClinic:
    questions: tuple[Question, ...] = (Question("diagnosis", "Recorded diagnosis", DIAGNOSES),)
    parts: tuple[Part, ...] = ()
    joins_scans = False
    concepts: Mapping[str, Concept] = {}
    procedure: Code = ("241620005", "SCT", "Cardiac MRI")
    colours: Mapping[str, str] = dict(zip(STRUCTURES, _COLOURS, strict=True)) | {JOINED: "#e5484d"}
    feature_names: tuple[str, ...] = ()

    assess = staticmethod(assessment.assess)
    figure_names = staticmethod(figures.figure_names)
    figures = staticmethod(figures.figures)

    def slice_axis(self, spacing_mm: Spacing) -> int:
        return assessment.SLICE_AXIS

    def training_frames(self, findings: Findings) -> dict[int, str | None]:
        return {0: None}

    def features(self, exam: Sequence[Segmentation], columns: Columns) -> None:
        """The classifier is a network on the segmenter's output, and takes no features."""

    def calibrate(self, tally: Tally) -> dict[str, float]:
        """Diameters carry no interval: validation subjects have no per-vessel reference."""
        return {}

    # Tables need scipy.stats, whose import would slow every command by half a second.

    def tables(self, tally: Tally) -> list[Table]:
        from fedheart.tasks.fetal_mri.clinic.tables import pooled_tables

        return pooled_tables(tally)

    def agreements(self) -> list[Agreement]:
        from fedheart.tasks.fetal_mri.clinic.tables import MEASURE_TITLES

        return [
            Agreement(title, f"{figures.PREFIX}{key}/error", f"{figures.PREFIX}{key}/reference")
            for key, title in MEASURE_TITLES.items()
        ]

    def local_tables(self, patients: Sequence[tuple[Columns, Mapping[str, float]]]) -> list[Table]:
        from fedheart.tasks.fetal_mri.clinic.local_tests import local_tables

        return local_tables(patients)


CLINIC: Clinic = VesselClinic()
