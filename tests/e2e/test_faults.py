"""What can go wrong in a run, with a server and three sites as real processes over TLS."""

import random
import resource
import shutil
import sys
import time

import numpy as np
import pytest

from fedheart.data.scans import read_scan, write_labels
from fedheart.federation.protocol.codes import Code
from fedheart_server.queue import Queue
from fedheart_server.run_folder import RunFolder
from tests import dicom_files
from tests.consortium import fates, phantom_data, summary_of, tiny_study, weights_hash
from tests.federation import OPEN_POLICY, Federation, wait_until

MARK = "Zwaluwstaart"
ROUNDS = 8
# No validation metric leaves, so the last round is kept, and it shows any difference.
POLICY = OPEN_POLICY | {"min_patients": 2}


class Rig(Federation):
    """East is the site with the faults."""

    @property
    def fault(self):
        return self.folder / "fault"

    def start_east(self):
        command = [sys.executable, "-m", "tests.faulty_site"]
        self.start_site("east", command, env={"FAULT_FILE": str(self.fault)})

    def begin(self, fault="", rounds=ROUNDS, **federation):
        self.fault.write_text(fault)
        self.fault.with_suffix(".hanging").unlink(missing_ok=True)
        return self.start_run(tiny_study(rounds, **federation).model_dump())

    def hanging_in_round(self, number, **study):
        run = self.begin(f"hang {number}", **study)
        wait_until(self.fault.with_suffix(".hanging").exists)
        return run

    def heal(self):
        self.fault.write_text("")


def ended(run):
    wait_until(lambda: run.status().state in ("finished", "failed", "stopped"))
    return run


def final_weights(run):
    summary_of(ended(run))
    return weights_hash(run.model)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("faults")) as rig:
        rig.heal()
        rig.start_server()
        for name, data in phantom_data(tmp_path_factory).items():
            rig.join(name, data=data, policy=POLICY, compute={"device": "cpu"})
            rig.start_east() if name == "east" else rig.start_site(name)
        rig.wait_online("east", "north", "west")
        yield rig


@pytest.fixture(autouse=True)
def empty_queue(rig):
    """A test that fails must not leave its run in the way of the next."""
    yield
    rig.heal()
    for run in map(RunFolder, Queue(rig.server).folders()):
        if run.status().state in ("queued", "running"):
            run.request_stop()


@pytest.fixture(scope="module")
def unbroken(rig):
    return final_weights(rig.begin())


@pytest.fixture(scope="module")
def raising(rig):
    """Two rounds, and no change from east in the second."""
    return ended(rig.begin("raise 2", rounds=2))


def test_a_server_killed_at_random_moments_ends_on_the_same_weights(rig, unbroken):
    chance = random.Random(0)
    # East holds the last round back, so that the run cannot end before it is killed.
    run = rig.begin(f"hang {ROUNDS}")
    for rounds_done in (1, 4):
        wait_until(lambda done=rounds_done: run.status().round >= done)
        time.sleep(chance.uniform(0, 0.3))
        rig.kill("server")
        rig.start_server()
    rig.heal()
    assert final_weights(run) == unbroken


def test_a_round_that_needs_a_killed_site_waits_and_loses_nothing(rig, unbroken):
    run = rig.hanging_in_round(3, quorum=3, round_deadline_s=0.5)
    rig.kill("east")
    wait_until(lambda: run.status().waiting_for == ("east",) and run.status().round == 2)
    rig.heal()
    rig.start_east()
    assert final_weights(run) == unbroken


def test_rounds_close_on_a_quorum_without_a_killed_site_until_it_is_back(rig):
    run = rig.hanging_in_round(2, rounds=5000, quorum=2, round_deadline_s=3)
    rig.kill("east")
    wait_until(lambda: run.status().round >= 3)
    run.request_stop()
    assert "east did not answer before the deadline" in ended(run).log.read_text()
    before = len(run.log.read_text())
    rig.heal()
    rig.start_east()
    run.requeue()
    wait_until(lambda: "of 5000: east, north, west" in run.log.read_text()[before:])
    run.request_stop()
    assert ended(run).status().state == "stopped"


def test_a_site_that_raises_gives_a_code_and_keeps_the_detail(rig, raising):
    assert fates(raising, "east") == ["accepted", Code.SITE_ERROR]
    assert "KeyError" in rig.site("east").log_file.read_text()
    assert "KeyError" not in raising.log.read_text() + rig.output("server")


@pytest.mark.parametrize(("fault", "code"), [("memory", "out-of-memory"), ("nan", "not-finite")])
def test_no_memory_or_a_nan_update_gives_the_result_without_that_message(rig, raising, fault, code):
    run = rig.begin(f"{fault} 2", rounds=2)
    assert final_weights(run) == final_weights(raising)
    assert fates(run, "east") == ["accepted", code]


def test_a_slow_sites_late_reply_gives_the_result_without_that_message(rig, raising):
    run = rig.hanging_in_round(2, rounds=2, round_deadline_s=10)
    wait_until(lambda: run.status().round == 2)
    rig.heal()
    assert final_weights(run) == final_weights(raising)
    assert fates(run, "east") == ["accepted", Code.TOO_SLOW]
    assert "Dropped what east sent for an earlier round" in run.log.read_text()


def test_duplicate_replies_change_nothing(rig, unbroken):
    assert final_weights(rig.begin("twice")) == unbroken


def test_a_truncated_checkpoint_costs_one_round(rig, unbroken):
    run = rig.hanging_in_round(5)
    run.request_stop()
    newest = max(ended(run).checkpoints.glob("*.npz"))
    newest.write_bytes(newest.read_bytes()[:1000])
    rig.heal()
    run.requeue()
    assert final_weights(run) == unbroken
    assert f"{newest} is missing or damaged" in run.status().message
    assert "last good round, 3" in run.status().message


def test_a_disk_that_takes_no_more_keeps_the_last_good_round(rig, unbroken):
    """A limit on the server's file sizes stands in for a full disk: writes fail part way."""
    run, server = rig.hanging_in_round(5), rig.processes["server"].pid
    limits = resource.prlimit(server, resource.RLIMIT_FSIZE)
    resource.prlimit(server, resource.RLIMIT_FSIZE, (4096, limits[1]))
    rig.heal()
    status = ended(run).status()
    resource.prlimit(server, resource.RLIMIT_FSIZE, limits)
    assert status.state == "failed" and "The last good round is kept" in status.message
    assert not list(run.path.rglob(".draft-*"))
    run.requeue()
    assert final_weights(run) == unbroken


def marked_data(source, folder):
    """Phantoms and a DICOM patient, with the mark in every name, tag and cell that takes text."""
    shutil.copytree(source, folder)
    for file in list(folder.glob("*/*.nii.gz")):
        file.rename(file.with_name(file.name.replace("phantom", MARK)))
    header, *rows = (folder / "cases.csv").read_text().replace("phantom", MARK).splitlines()
    tags = dict.fromkeys(["PatientName", "PatientID", "Manufacturer", "SeriesDescription"], MARK)
    voxels = dicom_files.voxels((32, 32, 3, 1))
    scan = read_scan(dicom_files.export(dicom_files.cine(voxels, **tags), folder / f"{MARK}-dicom"))
    labels = np.zeros(voxels.shape, np.uint8)
    labels[8:20, 8:20] = 3
    outline = write_labels(scan, labels, ["rv", "myo", "lv"], folder / "outlines")[0]
    (folder / f"{MARK}-cut.nii.gz").write_bytes(b"\x1f\x8b")
    more = [
        {"case": f"{MARK}-a", "image": f"{MARK}-dicom", "label": outline.relative_to(folder)},
        {"case": f"{MARK}-b", "image": f"{MARK}-cut.nii.gz", "label": f"{MARK}-cut.nii.gz"},
    ]
    for row in more:
        row |= {"patient": row["case"], "split": "test", "diagnosis": MARK}
        rows.append(",".join(str(row.get(column, "")) for column in header.split(",")))
    lines = [f"{header},{MARK}", *(f"{row},{MARK}" for row in rows)]
    (folder / "cases.csv").write_text("\n".join(lines))
    return folder


def test_marked_names_are_in_no_message_and_no_file_of_the_coordinator(rig, tmp_path):
    east = rig.site("east")
    settings = east.settings_file.read_text()
    data = marked_data(east.settings().datasets["local"].path, tmp_path / MARK)
    rig.configure("east", datasets={MARK: {"path": str(data)}}, policy=OPEN_POLICY)
    try:
        run = ended(rig.begin("raise 2", rounds=3))
    finally:
        east.settings_file.write_text(settings)
    report = summary_of(run).sites["east"]
    assert (report.test.patients, report.fingerprint.left_out) == (2, 1)
    assert fates(run, "east") == ["accepted", Code.SITE_ERROR, "accepted"]
    assert f"Left out {MARK}-b" in east.log_file.read_text()
    assert f"of {MARK}-" in east.log_file.read_text()
    files = [path for path in rig.server.path.rglob("*") if path.is_file()]
    assert run.report in files
    for path in [*files, rig.folder / "server.out", rig.fault.with_suffix(".sent")]:
        assert MARK.lower().encode() not in path.read_bytes().lower(), path
