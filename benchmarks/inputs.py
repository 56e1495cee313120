"""Real inputs that several benchmarks share."""

import tarfile
from pathlib import Path

from benchmarks.side_by_side import Bench
from benchmarks.simulation import CLEAR, simulate

SHORT_ROUNDS = 30


def sunnybrook_dicom(bench: Bench) -> Path:
    """A folder of 200 files: 10 slices of 256 × 256 pixels, in 20 phases."""
    with tarfile.open(bench.real("cmr/sunnybrook/SCD0000301_dicom.tar.bz2")) as archive:
        archive.extractall(bench.scratch, filter="data")
    return bench.scratch / "SCD0000301" / "dicom"


def cmr_model(bench: Bench) -> Path:
    """The one that was given, or one trained briefly on ACDC."""
    if bench.model:
        return bench.model
    run = bench.scratch / "run"
    study = {"task": "cmr", "rounds": SHORT_ROUNDS, **CLEAR}
    simulate(study, bench.real("cmr/acdc"), "--sites", 3, out=run)
    return run / "model.safetensors"
