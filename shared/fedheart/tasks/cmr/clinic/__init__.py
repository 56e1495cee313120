"""Ventricular function and the ARVC criteria, from the labels of a short-axis cine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fedheart.tasks.clinic import Agreement, Clinic, Columns, Part, Question, Table
from fedheart.tasks.cmr import axes
from fedheart.tasks.cmr.clinic import assessment, codes, features, figures, intervals

if TYPE_CHECKING:
    from fedheart.tally import Tally


class CmrClinic:
    joins_scans = True
    questions: tuple[Question, ...] = (
        Question("rv_wall_motion", "RV wall motion", ("normal", "abnormal")),
        Question("sex", "Sex", ("female", "male")),
        Question("height_cm", "Height (cm)"),
        Question("weight_kg", "Weight (kg)"),
    )
    parts: tuple[Part, ...] = (Part("RV", "r", ("rv",)), Part("LV", "l", ("lv", "myo")))
    concepts = codes.CONCEPTS
    procedure = codes.CARDIAC_MRI
    colours: Mapping[str, str] = codes.COLOURS
    feature_names = features.NAMES

    slice_axis = staticmethod(axes.slice_axis)
    assess = staticmethod(assessment.assess)
    training_frames = staticmethod(assessment.training_frames)
    features = staticmethod(features.features)
    figure_names = staticmethod(figures.figure_names)
    figures = staticmethod(figures.figures)
    calibrate = staticmethod(intervals.calibrate)

    # Tables need scipy.stats, whose import would slow every command by half a second.

    def tables(self, tally: Tally) -> list[Table]:
        from fedheart.tasks.cmr.clinic.tables import pooled_tables

        return pooled_tables(tally)

    def agreements(self) -> list[Agreement]:
        from fedheart.tasks.cmr.clinic.tables import measure_name

        return [
            Agreement(measure_name(key), f"cmr/{key}/auto/error", f"cmr/{key}/reference")
            for key in ("lv_edv_ml", "rv_edv_ml", "lv_ef_pct", "rv_ef_pct", "lv_mass_g")
        ]

    def local_tables(self, patients: Sequence[tuple[Columns, Mapping[str, float]]]) -> list[Table]:
        from fedheart.tasks.cmr.clinic.local_tests import local_tables

        return local_tables(patients)


CLINIC: Clinic = CmrClinic()
