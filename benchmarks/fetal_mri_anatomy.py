"""The topology score and the alignment on fetal MRI phantoms.

From the repository's root: python -m benchmarks.fetal_mri_anatomy
"""

import argparse
import time
from collections import Counter
from dataclasses import replace

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation

from fedheart.tasks.fetal_mri.alignment import align, mean_template
from fedheart.tasks.fetal_mri.clinic import CLINIC
from fedheart.tasks.fetal_mri.names import DAA, DIAGNOSES
from fedheart.tasks.fetal_mri.phantoms import atlas
from tests.arch_errors import ERRORS, damaged, phantom, segmentation


def topology(seeds: range) -> None:
    scores = {error: Counter[str]() for error in ("true labels", *ERRORS)}
    for seed in seeds:
        diagnosis = DIAGNOSES[seed // 3 % 3]
        subject = phantom(diagnosis, seed)
        for error, counts in scores.items():
            if error not in ERRORS or diagnosis in ERRORS[error][1]:
                labels = damaged(subject, error) if error in ERRORS else subject.labels
                findings = CLINIC.assess([segmentation(labels)], {"diagnosis": diagnosis}, {})
                counts[findings.verdicts[0].value] += 1
    for error, counts in scores.items():
        wanted = ERRORS[error][2] if error in ERRORS else 1
        print(f"{error:30} should score {wanted}: {counts[str(wanted)]} of {counts.total()}")


def alignment(seeds: range) -> None:
    template = mean_template(atlas(diagnosis).scan for diagnosis in DIAGNOSES)
    vessels = apply_affine(template.affine, np.argwhere(atlas(DAA).labels))
    for kind in ("upright", "any pose"):
        errors, seconds = [], []
        for seed in seeds:
            subject = phantom(DIAGNOSES[seed // 3 % 3], seed)
            turn = np.eye(3) if kind == "upright" else Rotation.random(rng=seed).as_matrix()
            scan = replace(subject.scan, affine=from_matvec(turn) @ subject.scan.affine)
            start = time.process_time()
            found = align(scan, template)
            seconds.append(time.process_time() - start)
            true = apply_affine(from_matvec(turn) @ subject.pose, vessels)
            errors.append(np.linalg.norm(apply_affine(found, vessels) - true, axis=1).mean())
        print(
            f"Alignment, {kind}: {np.mean(errors):.1f} mm from the pose before the warp (worst "
            f"{max(errors):.1f} mm), {np.mean(seconds):.2f} CPU seconds"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=45)
    parser.add_argument("--first-seed", type=int, default=9000)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.subjects)
    topology(seeds)
    alignment(seeds)
