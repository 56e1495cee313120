"""Write the inputs that `benchmarks.commands` times, at their usual size and at ten times that."""

import json
import shutil
import sys
import tempfile
from datetime import timedelta
from itertools import cycle, islice, product
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from pydicom.uid import generate_uid

from benchmarks.inputs import cmr_model, sunnybrook_dicom
from benchmarks.side_by_side import Bench
from benchmarks.simulation import simulate
from fedheart import load_model, read_scan
from fedheart.core.process import free_port
from fedheart.data.scans.nifti import write_nifti
from fedheart_client.audit import AuditLog, Event
from fedheart_server import administration
from fedheart_server.home import ServerSettings

PATIENTS, SITES, RUNS, ROUNDS, AUDIT_ENTRIES = 7, 20, 10, 100, 1000
SCALES = {"usual": (1, 1), "large": (2, 5)}
"""How many times a cine's slices and its frames are multiplied. All else grows by their product."""


def write_inputs(bench: Bench, root: Path) -> None:
    model, dicom = cmr_model(bench), sunnybrook_dicom(bench)
    patients = sorted(path for path in bench.real("cmr/acdc").iterdir() if path.is_dir())
    labels = load_model(model).predict(dicom, samples=1).labels
    for size, (slices, frames) in SCALES.items():
        folder, times = root / size, slices * frames
        for patient in patients[: PATIENTS * times]:
            shutil.copytree(patient, folder / "patients" / patient.name)
        shutil.copyfile(model, folder / "model.safetensors")
        _write_cine(dicom, folder / "cine", slices, frames)
        scan = read_scan(folder / "cine")
        grown = labels.repeat(slices, 2).repeat(frames, 3)
        write_nifti(folder / "labels.nii.gz", scan, grown)
        write_nifti(folder / "moved.nii.gz", scan, np.roll(grown, 2, 0))
        _write_outlined_cine(dicom, grown[:, :, ::slices, ::frames], folder / "outlined", times)

    run = bench.scratch / "short"
    study = {"task": "cmr", "rounds": 2, "training": {"steps_per_round": 2, "samples": 1}}
    simulate(study, root / "usual" / "patients", "--sites", 1, out=run)
    for size, (slices, frames) in SCALES.items():
        _write_server(run, root / size, slices * frames)
        _write_site(run / "sites" / "site-1", root / size / "old-site", slices * frames)


def _write_cine(dicom: Path, folder: Path, slices: int, frames: int) -> None:
    """Each image again and again, between its neighbours in space and in time."""
    folder.mkdir()
    scan = read_scan(dicom)
    assert scan.affine is not None
    step_mm = scan.affine[:3, 2] * [-1, -1, 1] / slices
    for path in dicom.glob("*.dcm"):
        image = pydicom.dcmread(path)
        position_mm, time_ms = np.array(image.ImagePositionPatient), float(image.TriggerTime)
        image.CardiacNumberOfImages *= frames
        for z, t in product(range(slices), range(frames)):
            image.ImagePositionPatient = (position_mm + z * step_mm).round(4).tolist()
            image.TriggerTime = round(time_ms + t * (scan.frame_interval_ms or 0) / frames, 2)
            image.SOPInstanceUID = generate_uid()
            image.save_as(folder / f"{path.stem}-{z}-{t}.dcm")


def _write_outlined_cine(dicom: Path, labels: np.ndarray, folder: Path, times: int) -> None:
    """One cine, with two of its frames outlined, or ten times as many."""
    folder.mkdir()
    scan = read_scan(dicom)
    outlined = labels * (np.arange(scan.frames) % (scan.frames // (2 * times)) == 0)
    for name, voxels in (("cine.nii.gz", scan.data), ("cine_gt.nii.gz", outlined)):
        nibabel.save(nibabel.Nifti1Image(voxels, scan.affine), folder / name)


def _write_server(run: Path, folder: Path, times: int) -> None:
    port = free_port()
    settings = ServerSettings(names=("127.0.0.1",), port=port, listen=f"127.0.0.1:{port}")
    home = administration.create_server(folder / "server", settings)
    for number in range(SITES * times):
        invitation = administration.invite(home, f"site-{number}", timedelta(days=30))
        (folder / f"invitation-{number}").write_text(invitation.encode())
    summary = json.loads((run / "summary.json").read_bytes())
    summary["history"] = list(islice(cycle(summary["history"]), ROUNDS * times))
    for number in range(1, RUNS * times + 1):
        (copy := home.runs / f"{number}-study").mkdir()
        for name in ("run.json", "status.json"):
            shutil.copy(run / name, copy)
    (copy / "summary.json").write_text(json.dumps(summary))


def _write_site(site: Path, folder: Path, times: int) -> None:
    shutil.copytree(site, folder, ignore=shutil.ignore_patterns("cache", "*.safetensors"))
    (run,) = (folder / "runs").iterdir()
    for number in range(1, RUNS * times):
        shutil.copytree(run, f"{run}-{number}")
    log = AuditLog(folder)
    entries = log.entries()
    for entry in islice(cycle(entries), AUDIT_ENTRIES * times - len(entries)):
        log.append(Event(**entry.model_dump(include=set(Event.model_fields))))


if __name__ == "__main__":
    inputs, data, *given = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Bench(data, Path(scratch), model=next(iter(given), None)), inputs)
