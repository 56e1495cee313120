"""What the diagnosis classifier sees of a patient."""

import math
from collections.abc import Sequence

import numpy as np

from fedheart.study.clinic import Columns, Segmentation
from fedheart.tasks.cmr.clinic.anatomy import PHASES, frames_of
from fedheart.tasks.cmr.clinic.measures import Volumes, body_surface_m2, function_of, volumes_of
from fedheart.tasks.cmr.clinic.walls import wall_thickness_mm

TYPICAL_SURFACE_M2 = 1.9
LIMIT = 3.0
"""In scaled units, so that one wild feature cannot decide the class."""

# A typical value and a typical change: a factor on the log scale, and a step on the linear one.
# They are fixed, so every site scales alike and no statistic of the patients is needed.
LOG_SCALES = {
    "lv_edvi_ml_m2": (85, 1.5),
    "lv_esvi_ml_m2": (40, 2.0),
    "rv_edvi_ml_m2": (80, 1.4),
    "rv_esvi_ml_m2": (40, 1.8),
    "lv_massi_g_m2": (65, 1.5),
    "rv_to_lv_volume": (1.0, 1.5),
    "lv_mass_to_volume_g_ml": (0.8, 1.4),
    "thickest_wall_ed_mm": (11, 1.3),
    "thinnest_wall_es_mm": (8, 1.4),
}
LINEAR_SCALES = {
    "lv_ef_pct": (45, 15),
    "rv_ef_pct": (50, 15),
    "wall_sd_es_mm": (2.0, 0.7),
    "wall_variation_es": (0.18, 0.06),
    "thickening_sd_mm": (2.5, 1.0),
}
NAMES = (*LOG_SCALES, *LINEAR_SCALES)


def features(exam: Sequence[Segmentation], columns: Columns) -> np.ndarray | None:
    """None without the LV at both phases. Whatever else is missing takes its typical value, 0."""
    volumes = volumes_of(exam)
    values = function_of(volumes, body_surface_m2(columns) or TYPICAL_SURFACE_M2)
    if not (lv_ml := values["lv_edv_ml"]) or values["lv_ef_pct"] is None:
        return None
    if rv_ml := values["rv_edv_ml"]:
        values["rv_to_lv_volume"] = rv_ml / lv_ml
    if mass_g := values["lv_mass_g"]:
        values["lv_mass_to_volume_g_ml"] = mass_g / lv_ml
        values |= _wall(exam, volumes)
    scaled = dict.fromkeys(NAMES, 0.0)
    for name, (typical, factor) in LOG_SCALES.items():
        if value := values.get(name):
            scaled[name] = math.log(value / typical, factor)
    for name, (middle, step) in LINEAR_SCALES.items():
        if (value := values.get(name)) is not None:
            scaled[name] = (value - middle) / step
    return np.clip(list(scaled.values()), -LIMIT, LIMIT).astype(np.float32)


def _wall(exam: Sequence[Segmentation], volumes: Volumes) -> dict[str, float]:
    """An infarct shows as a wall that is thin in places and thickens unevenly."""
    frames = frames_of(exam)
    ed, es = (wall_thickness_mm(*frames[volumes.phases["lv"][phase]]) for phase in PHASES)
    ringed = ~np.isnan(ed + es).any(axis=1) if ed.shape == es.shape else np.array(False)
    if not ringed.any():
        return {}
    rings = es[~np.isnan(es).any(axis=1)]
    return {
        "thickest_wall_ed_mm": float(np.nanpercentile(ed, 95)),
        "thinnest_wall_es_mm": float(np.percentile(rings, 10)),
        "wall_sd_es_mm": rings.std(axis=1).mean(),
        "wall_variation_es": (rings.std(axis=1) / rings.mean(axis=1)).mean(),
        "thickening_sd_mm": (es - ed)[ringed].std(),
    }
