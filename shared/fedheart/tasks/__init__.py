"""The three tasks, which are independent of each other, and the names that a new task needs."""

from fedheart.study.clinic import Clinic, Segmentation
from fedheart.study.findings import Findings, Measure, Verdict
from fedheart.study.quality import Concern, Evidence
from fedheart.study.task import Options, Task, get_task

__all__ = [
    "Clinic",
    "Concern",
    "Evidence",
    "Findings",
    "Measure",
    "Options",
    "Segmentation",
    "Task",
    "Verdict",
    "get_task",
]
