"""Phantom hospitals, each with its own scanner and its own mix of diseases."""

from pathlib import Path

import nibabel
import numpy as np

from fedheart.tasks.cmr.phantoms import Scanner, phantom_cine
from fedheart.tasks.phantom_folder import admit, describe

HOSPITALS = (
    (Scanner((1.6, 1.6, 10), blood=0.9, muscle=0.22, fat=1.0, noise=0.03), "NOR DCM MINF"),
    (Scanner((2.0, 2.0, 8), blood=0.7, muscle=0.3, fat=0.6, noise=0.05), "HCM RV NOR"),
    (Scanner((1.8, 1.5, 9), blood=1.0, muscle=0.15, fat=0.8, noise=0.07), "MINF HCM DCM RV"),
)


def write_hospital(folder: Path, site: int, patients: int, seed: int) -> None:
    scanner, mix = HOSPITALS[site % len(HOSPITALS)]
    diagnoses, rows = mix.split(), []
    for number, (name, split, rng) in enumerate(admit(folder, site, patients, seed)):
        patient = {
            "patient": name,
            "split": split,
            "diagnosis": diagnoses[number % len(diagnoses)],
            "sex": rng.choice(["female", "male"]),
            "height_cm": rng.integers(162, 182),
            "weight_kg": rng.integers(62, 85),
        }
        cine = phantom_cine(str(patient["diagnosis"]), scanner, [0, 1], rng)
        for frame, phase in enumerate(("ed", "es")):
            case = f"{name}_{phase}"
            files = {"image": f"images/{case}.nii.gz", "label": f"labels/{case}.nii.gz"}
            for file, voxels in zip(files.values(), cine, strict=True):
                affine = np.diag([*scanner.spacing_mm, 1])
                nibabel.save(nibabel.Nifti1Image(voxels[..., frame], affine), folder / file)
            rows.append({"case": case, "phase": phase, **files, **patient})
    describe(folder, ("rv", "myo", "lv"), rows)
