"""Phantom hospitals, each with its own scanner."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from fedheart.tasks.fetal_echo.anatomy import OWN_STRUCTURES, STRUCTURES
from fedheart.tasks.fetal_echo.phantoms.chest import DEFECTS, Fetus
from fedheart.tasks.fetal_echo.phantoms.scanner import EchoScanner, phantom_loop
from fedheart.tasks.phantom_folder import admit, describe

SCANNERS = (
    EchoScanner((320, 240), half_angle_deg=17, grain=1.2, speckle=0.5, gamma=1.0, shadow=0.06),
    EchoScanner((304, 256), half_angle_deg=16, grain=1.6, speckle=0.4, gamma=1.3, shadow=0.04),
    EchoScanner((352, 224), half_angle_deg=18, grain=0.9, speckle=0.65, gamma=0.8, shadow=0.08),
)
SPLITS = ("train", "validation", "test", *["train"] * 4, "test", "train", "train")
"""70/10/20, dealt in turn. Every third heart is abnormal, so each 30 patients are stratified."""


def write_hospital(
    folder: Path, site: int, patients: int, seed: int, views: Sequence[str] = (*OWN_STRUCTURES,)
) -> None:
    """A key frame in systole of each of `views`, for each patient."""
    rows = []
    for number, (patient, split, rng) in enumerate(admit(folder, site, patients, seed, SPLITS)):
        defect = DEFECTS[(site + number // 3) % len(DEFECTS)] if (site + number) % 3 == 0 else None
        fetus = Fetus.drawn(defect, rng)
        for view in views:
            scanner, case = SCANNERS[site % len(SCANNERS)], f"{patient}_{view}"
            pair = phantom_loop(fetus, view, scanner, [rng.uniform(0.3, 1)], rng)
            for kind, pixels in zip(("images", "labels"), pair, strict=True):
                Image.fromarray(pixels[..., 0].T).save(
                    folder / kind / f"{case}.png", compress_level=1
                )
            rows.append(
                {
                    "case": case,
                    "patient": patient,
                    "view": view,
                    "diagnosis": "abnormal" if defect else "normal",
                    "defect": defect,
                    "split": split,
                }
            )
    describe(folder, STRUCTURES, rows)
