"""Exams to predict on, and reading what comes of them."""

import csv

from tests import dicom_files
from tests.hearts import beating, image_of


def dicom_cine(labels=None, **tags):
    body = {"PatientSex": "F", "PatientSize": 1.8, "PatientWeight": 80}
    return dicom_files.cine(image_of(beating() if labels is None else labels), **body | tags)


def cohort(out):
    with (out / "cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
