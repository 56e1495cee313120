"""A site or a server that is put back from a backup, over the real listener."""

import base64
import json
import shutil
from contextlib import closing

import pytest

from fedheart.core.errors import FedheartError
from fedheart.core.store import write_record
from fedheart.federation.privacy_accounting import Steps
from fedheart.federation.transport import DEPOSIT_PATH
from fedheart.federation.transport.sealed import KEY_HEADER, Deposit, SignedDeposit
from fedheart_client import ledger
from fedheart_client.audit import AuditLog, Event
from fedheart_client.link.joining import join, read_key
from fedheart_client.link.route import Route
from fedheart_client.restore import withdrawals
from fedheart_client.site import Site
from fedheart_client.studies import Studies, StudyRecord, study_id
from fedheart_server.link import revocations
from fedheart_server.link.listener import listening
from fedheart_server.link.register import Register
from tests.consortium import tiny_study
from tests.federation import Federation


@pytest.fixture
def federation(tmp_path):
    federation = Federation(tmp_path)
    with listening(federation.server):
        federation.join("north")
        yield federation


@pytest.fixture
def site(federation):
    return Site(federation.site("north").path)


def back_up(folder):
    """Returns what restores it."""
    copy = shutil.copytree(folder, folder.with_name(f"{folder.name}.backup"))

    def restore():
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)

    return restore


def send(site, times=1):
    for _ in range(times):
        AuditLog(site.path).append(Event(kind="sent", reply={"code": "disk-full"}))


def arrive(site, study):
    record = StudyRecord(
        id=study_id(study), study=study, dataset="d", first_seen="2026-01-01T00:00Z"
    )
    Studies(site.path).approve(record)
    return record


def spend(site, count):
    steps = Steps(noise_multiplier=1, sample_rate=0.1, count=count)
    entry = ledger.Spending(run="r", study_id="s", dataset="d", folder="/data/cmr", steps=steps)
    write_record(site.path / ledger.LEDGER_NAME, ledger._Book(entries=[entry]))
    send(site)
    assert site.standing().held is None


def test_a_backup_of_the_latest_state_goes_on(site):
    site.opt_out("MRN7701")
    back_up(site.path)()
    send(site)
    assert dict(site.standing()) == {"held": None, "compared": True}
    with pytest.raises(FedheartError, match="nothing to recover"):
        site.recover()


def test_a_lost_opt_out_holds_the_site_until_it_is_entered_again(federation, site):
    restore = back_up(site.path)
    (site.path / "opt-out.txt").write_text("MRN7701\n")  # By hand.
    site.standing()
    restore()
    for command in (["status"], ["audit"], ["check", "--network-only"]):
        done = federation.hospital("north", *command, ok=command == ["status"])
        assert "fedheart site recover" in done.stdout + done.stderr
        assert "intact" not in done.stdout
    refused = federation.hospital("north", "recover", "--yes", ok=False)
    assert "had 1 on it, and has 0" in refused.stderr
    site.opt_out("MRN7701")
    assert "has another in its place" in site.standing().held, "a fork is no way out"
    assert "the list is as it was" in federation.hospital("north", "recover", "--yes").stdout
    assert site.standing().held is None
    assert [entry.kind for entry in site.audit()] == ["opted-out", "recovered"]
    restore()
    assert site.standing().held


def test_withdrawals_budget_and_joined_sums_come_back(site):
    known, later = tiny_study(name="known"), tiny_study(name="later")
    record = arrive(site, known)
    spend(site, 10)
    restore = back_up(site.path)
    joined = {"format": 1, "stage": 0, "round": 7, "session": "ab"}
    (site.path / "runs" / "r").mkdir(parents=True)
    (site.path / "runs" / "r" / "joined.json").write_text(json.dumps(joined))
    (site.path / "reported").mkdir()
    (site.path / "reported" / "0.json").write_text("{}")
    site.withdraw(record)
    site.withdraw(arrive(site, later))
    spend(site, 25)
    restore()
    told = "\n".join(site.describe_loss())
    assert "15 steps" in told and "'known'" in told and "Groups: " in told
    site.recover()
    withdrawals.honour(site.path, later, "d")
    assert [study.state for study in site.status().studies] == ["withdrawn", "withdrawn"]
    renamed = ledger.Ledger(site.path, "renamed", site.path / "/data/cmr")
    assert sum(steps.count for steps in renamed.history()) == 25
    assert json.loads((site.path / "runs" / "r" / "joined.json").read_text()) == joined


def test_a_deleted_ledger_holds_the_site(site):
    spend(site, 10)
    (site.path / ledger.LEDGER_NAME).unlink()
    assert "lacks privacy budget" in site.standing().held
    site.recover()
    assert [entry.steps.count for entry in ledger.totals(site.path)] == [10]


def test_a_head_outlasts_a_new_key_and_a_new_folder(federation, site):
    restore, home = back_up(site.path), federation.site("north")
    site.opt_out("MRN7701")
    restore()
    Register(federation.server.register_file).revoke("north")
    join(home, federation.invite("north"), home.settings().network)
    assert "is behind" in site.standing().held
    Register(federation.server.register_file).revoke("north")
    shutil.rmtree(site.path)
    federation.join("north")
    assert "An earlier folder" in site.standing().held
    site.recover()
    assert site.standing().held is None


def test_the_server_can_neither_read_nor_alter_a_head(tmp_path):
    federation = Federation(tmp_path)
    with listening(federation.server):
        site = Site(federation.join("north").path)
        send(site)
        site.opt_out("MRN7701")
    (file,) = federation.server.heads.iterdir()
    kept = json.loads(file.read_text())
    sealed = base64.b64decode(kept["head"]["sealed"])
    assert len(sealed) == 2048 + 16 and site.audit()[-1].hash.encode() not in sealed
    kept["head"]["sealed"] = base64.b64encode(sealed[::-1]).decode()
    file.write_text(json.dumps(kept))
    with listening(federation.server):
        assert dict(site.standing()) == {"held": None, "compared": True}
    assert base64.b64decode(json.loads(file.read_text())["head"]["sealed"]) == sealed


def test_a_site_cannot_deposit_for_another(federation):
    home = federation.join("south")
    north = Register(federation.server.register_file).sites()["north"].public_key
    deposit = Deposit(head=None, replaces=None, revocations=None)
    route = Route(home.enrolment().url, home.enrolment().authority, home.settings().network)
    with closing(route.http):
        response = route.http.post(
            route.url + DEPOSIT_PATH,
            content=SignedDeposit.of(deposit, read_key(home.key_file)).model_dump_json(),
            headers={KEY_HEADER: base64.b64encode(north.encode()).decode()},
        )
    assert response.json() == {"code": "signature"}


def test_a_restored_server_revokes_again(tmp_path, caplog):
    federation = Federation(tmp_path)
    register = Register(federation.server.register_file)
    with listening(federation.server):
        north, south = (Site(federation.join(name).path) for name in ("north", "south"))
        federation.invite("west")
        restore = back_up(federation.server.path)
        federation.join("west")  # On a second invitation, so the backup's first is void.
        register.revoke("south")
        north.standing()
    restore()
    with listening(federation.server):
        assert south.standing().compared
        assert north.standing().compared
        assert not south.standing().compared
        federation.join("south")
        north.standing()
    states = {name: entry.state for name, entry in register.sites().items()}
    assert states == {"north": "joined", "south": "joined", "west": "revoked"}
    assert caplog.text.count("Since then south was revoked") == 1


@pytest.mark.parametrize("restored", [False, True])
def test_no_work_goes_out_before_the_sites_have_had_their_say(tmp_path, monkeypatch, restored):
    federation = Federation(tmp_path)
    with listening(federation.server):
        for name in ("north", "south", "west"):
            federation.join(name)
    if restored:
        back_up(federation.server.path)()
    home = federation.server
    started = revocations.Revocations(Register(home.register_file), home.heads.parent, home.tls)
    started.exchange("south", None)
    assert not started.settled()
    later = revocations.time.monotonic() + revocations.GRACE_S
    monkeypatch.setattr(revocations.time, "monotonic", lambda: later)
    assert started.settled() != restored, "one site may be the very one that was revoked"
    started.exchange("north", None)
    assert started.settled()
