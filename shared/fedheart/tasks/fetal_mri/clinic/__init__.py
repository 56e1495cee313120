"""The aortic arch's topology and the vessels' diameters, from the labels of a fetal chest."""

from fedheart.study.clinic import Clinic, Question, on_demand
from fedheart.tasks.fetal_mri.clinic import assessment, checks, metrics
from fedheart.tasks.fetal_mri.names import DIAGNOSES, JOINED, STRUCTURES

_COLOURS = (
    "#4f8fe6", "#2fbfae", "#7fd6f0", "#e5484d", "#f2c230", "#f2884b",
    "#8a7be8", "#5fc45a", "#f08bc4", "#c4e05a", "#d45fe0", "#d9b08c",
)  # fmt: skip


class VesselClinic(Clinic):
    """Its diameters carry no interval: validation subjects have no per-vessel reference."""

    questions = (Question("diagnosis", "Recorded diagnosis", DIAGNOSES),)
    procedure = ("241620005", "SCT", "Cardiac MRI")
    colours = dict(zip(STRUCTURES, _COLOURS, strict=True)) | {JOINED: "#e5484d"}
    checks = checks.CHECKS
    descriptive_verdicts = frozenset({"topology"})

    assess = staticmethod(assessment.assess)
    metric_names = staticmethod(metrics.metric_names)
    metrics = staticmethod(metrics.metrics)
    tables = on_demand(f"{__name__}.tables:pooled_tables")
    agreements = on_demand(f"{__name__}.tables:agreements")
    local_tables = on_demand(f"{__name__}.local_tests:local_tables")


CLINIC = VesselClinic()
