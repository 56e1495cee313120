"""Phantom hospitals, which differ in scanner, diagnoses and labels, and the phantom atlases."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import nibabel
import numpy as np

from fedheart.data.scans import Scan
from fedheart.tasks.fetal_mri.atlases import MANIFEST
from fedheart.tasks.fetal_mri.names import COA, DIAGNOSES, JOINED, RAA, STRUCTURES
from fedheart.tasks.fetal_mri.phantoms.subject import FetalScanner, atlas, subject
from fedheart.tasks.phantom_folder import SPLITS, admit, describe


class Hospital(NamedTuple):
    scanner: FetalScanner
    diagnoses: tuple[str, ...]
    masks: float
    """The share of training and validation subjects that have a binary mask."""


HOSPITALS = (
    Hospital(FetalScanner(0.5, 0.03, 0.12, 1.0, 1000, deformable=0.5, masked=True), DIAGNOSES, 0.9),
    Hospital(
        FetalScanner(0.6, 0.04, 0.2, 0.85, 4000, deformable=0.2, masked=False), (COA, RAA), 0.9
    ),
    Hospital(FetalScanner(0.45, 0.05, 0.16, 1.15, 600, deformable=0.3, masked=True), DIAGNOSES, 0),
)


def write_hospital(folder: Path, site: int, patients: int, seed: int) -> None:
    hospital = HOSPITALS[site % len(HOSPITALS)]
    diagnoses = {
        split: _shuffled(hospital.diagnoses, np.random.default_rng([seed, site, number, 1]))
        for number, split in enumerate(dict.fromkeys(SPLITS))
    }
    values = {name: value for value, name in enumerate((*STRUCTURES, JOINED), 1)}
    rows = []
    for name, split, rng in admit(folder, site, patients, seed):
        diagnosis = next(diagnoses[split])
        phantom = subject(diagnosis, hospital.scanner, rng)
        row = {"case": name, "patient": name, "image": f"images/{name}.nii.gz", "label": ""}
        _save(folder / row["image"], phantom.scan.data[..., 0], phantom.scan)
        if split == "test" or rng.random() < hospital.masks:
            row["label"] = f"labels/{name}.nii.gz"
            labels = phantom.labels if split == "test" else phantom.mask * np.uint8(values[JOINED])
            _save(folder / row["label"], labels, phantom.scan)
        rows.append({**row, "diagnosis": diagnosis, "split": split, **phantom.columns})
    describe(folder, list(values), rows)


def write_atlases(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    names = ", ".join(f"{name} = {value}" for value, name in enumerate(STRUCTURES, 1))
    entries = []
    for diagnosis in DIAGNOSES:
        phantom = atlas(diagnosis)
        image, labels = f"{diagnosis}.nii.gz", f"{diagnosis}-labels.nii.gz"
        _save(folder / image, phantom.scan.data[..., 0], phantom.scan)
        _save(folder / labels, phantom.labels, phantom.scan)
        entries.append(
            f'[[atlas]]\ndiagnosis = "{diagnosis}"\nimage = "{image}"\nlabels = "{labels}"\n'
            f"names = {{ {names} }}\n"
        )
    (folder / MANIFEST).write_text("\n".join(entries))


def _shuffled(diagnoses: Sequence[str], rng: np.random.Generator) -> Iterator[str]:
    """Each diagnosis equally often, in an order that a patient's number does not give away."""
    while True:
        yield from rng.permutation(diagnoses).tolist()


def _save(path: Path, voxels: np.ndarray, scan: Scan) -> None:
    nibabel.save(nibabel.Nifti1Image(voxels, scan.affine), path)
