"""A folder of vessel atlases, and the template to which scans are aligned."""

from functools import cached_property
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from fedheart.core.weights import TEMPLATE, Weights
from fedheart.tasks.fetal_mri import phantoms
from fedheart.tasks.fetal_mri.alignment import mean_template
from fedheart.tasks.fetal_mri.atlases import load_atlases


class VesselAtlases:
    write_phantoms = staticmethod(phantoms.write_atlases)

    def __init__(self, folder: Path) -> None:
        self.folder, atlases = folder, load_atlases(folder)
        self.sha256, self.structures = atlases.sha256, atlases.structures
        self.by_diagnosis, self.diagnoses = atlases.by_diagnosis, tuple(atlases.by_diagnosis)

    @cached_property
    def template(self) -> Weights:
        pairs = self.by_diagnosis.values()
        mean = mean_template(scan for scan, _ in pairs)
        points = np.vstack([apply_affine(scan.affine, np.argwhere(ids)) for scan, ids in pairs])
        region_mm = points.min(0), points.max(0)
        arrays = {"grey": mean.data, "affine": mean.affine, "region_mm": region_mm}
        return {TEMPLATE + name: np.array(a, np.float32, order="C") for name, a in arrays.items()}
