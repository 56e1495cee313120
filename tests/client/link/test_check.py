"""`site check`: each fault is found under its own item, with its cause and remedy."""

import gzip
import json
import shutil
import socket
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
from starlette.responses import Response

from fedheart.core.process import free_port
from fedheart.tasks import get_task
from fedheart_client.check import check_site
from fedheart_server.link import web
from fedheart_server.link.listener import listening
from fedheart_server.link.register import Register
from tests.federation import Federation
from tests.middleboxes import InspectingProxy, Proxy


@pytest.fixture
def federation(tmp_path):
    federation = Federation(tmp_path)
    with listening(federation.server):
        federation.join("north")
        yield federation


def faults(federation, network_only=True, **network):
    if network:
        federation.configure("north", network=network)
    checks = check_site(federation.site("north"), network_only=network_only)
    return {c.item: f"{c.state}: {c.detail}" for c in checks if c.state in ("failed", "warning")}


def only(found, item):
    assert list(found) == [item], found
    return found[item]


def inspecting(federation, **certificate):
    authority = federation.site("north").enrolment().authority
    folder = federation.folder / "proxy"
    return closing(InspectingProxy(federation.settings.port, authority, folder, **certificate))


def test_a_sound_site_passes_every_item_and_stays_offline(federation, tmp_path):
    get_task("cmr").write_phantoms(tmp_path / "data", 0, 3)
    federation.configure("north", datasets={"local": {"path": "../../data"}})
    report = json.loads(federation.hospital("north", "check", "--json").stdout)
    assert report["ok"]
    assert [check["item"] for check in report["checks"]] == [
        *("configuration", "proxy", "dns", "connection", "certificate", "clock", "protocol"),
        *("enrolment", "disk", "device", "data (local)"),
    ]
    assert not federation.online()


def test_a_failure_ends_the_command_with_an_error(federation):
    federation.configure("north", policy={"min_patient": 3})
    done = federation.hospital("north", "check", ok=False)
    assert "did you mean 'min_patients'" in done.stdout
    assert "failed: configuration" in done.stderr


def test_configuration(federation):
    federation.site("north").key_file.chmod(0o644)
    assert "chmod go=" in only(faults(federation), "configuration")
    federation.configure("north", policy={"tasks": ["crm"]})
    assert "did you mean 'cmr'" in only(faults(federation), "configuration")


def test_swapped_label_values_fail_the_check(federation, tmp_path):
    get_task("cmr").write_phantoms(tmp_path / "data", 0, 2)
    dataset = {"path": str(tmp_path / "data"), "labels": {"lv": 1, "myo": 2, "rv": 3}}
    federation.configure("north", datasets={"cine": dataset})
    assert "Correct `labels` under" in only(faults(federation, network_only=False), "data (cine)")


def test_disk_device_and_data(federation, tmp_path, monkeypatch):
    assert "offers no data set" in only(faults(federation, network_only=False), "data")
    get_task("cmr").write_phantoms(tmp_path / "data", 0, 3)
    (tmp_path / "data" / "labels" / "phantom-0-001_es.nii.gz").write_bytes(b"cut short")
    datasets = {"good": {"path": str(tmp_path / "data")}, "gone": {"path": "nowhere"}}
    federation.configure("north", datasets=datasets, compute={"device": "cuda:99"}, policy={})
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2e8))
    found = faults(federation, network_only=False)
    assert "0.2 GB are free" in found["disk"]
    assert "no device 'cuda:99'" in found["device"]
    assert "is not a folder" in found["data (gone)"]
    assert found["data (good)"].startswith("warning")
    assert "phantom-0-001_es" in found["data (good)"]
    assert "asks for 5 training patients" in found["data (good)"]


def test_what_there_is_to_do_is_listed_by_patient(federation, tmp_path):
    get_task("cmr").write_phantoms(tmp_path / "data", 0, 2)
    (tmp_path / "data" / "labels" / "phantom-0-001_es.nii.gz").unlink()
    datasets = {"local": {"path": "../../data"}}
    federation.configure("north", datasets=datasets, policy={"min_training_patients": 1})
    data = json.loads(federation.hospital("north", "check", "--json").stdout)["checks"][-1]
    assert data["state"] == "warning"
    whole, patient = data["todo"]
    assert (whole["patient"], patient["patient"]) == (None, "phantom-0-001")
    assert "no test patients" in whole["problem"]
    assert "labels/phantom-0-001_es.nii.gz" in patient["paths"][0]


def test_dns(federation, monkeypatch):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    found = faults(federation, proxy="none", server="https://fed.invalid")
    assert "fed.invalid is not known here" in only(found, "dns")


def test_connection(federation):
    found = faults(federation, proxy="none", server=f"https://127.0.0.1:{free_port()}")
    assert "Check that the server is running" in only(found, "connection")


def test_proxy(federation):
    dead = f"http://me:secret@127.0.0.1:{free_port()}"
    assert "cannot be reached" in (detail := only(faults(federation, proxy=dead), "proxy"))
    assert "secret" not in detail
    with closing(Proxy(federation.settings.port, password="me:secret")) as proxy:
        assert "407" in only(faults(federation, proxy=proxy.url), "proxy")
        assert not faults(federation, proxy=proxy.url.replace("//", "//me:secret@"))


def test_an_inspecting_proxy_is_trusted_only_by_choice(federation):
    with inspecting(federation) as proxy:
        assert "also_trust" in only(faults(federation, proxy=proxy.url), "certificate")
        assert not faults(federation, proxy=proxy.url, also_trust="../../proxy/authority.pem")


@pytest.mark.parametrize(
    ("certificate", "words"),
    [
        ({"name": "elsewhere.invalid"}, "failed: The server's certificate does not name 127.0.0.1"),
        ({"life": timedelta(days=-1)}, "certificate has expired"),
        ({"life": timedelta(days=3)}, "warning: It names 127.0.0.1, and is valid until"),
    ],
)
def test_certificate(federation, certificate, words):
    with inspecting(federation, **certificate) as proxy:
        found = faults(federation, proxy=proxy.url, also_trust="../../proxy/authority.pem")
    assert words in only(found, "certificate")


@pytest.mark.parametrize(("offset_s", "words"), [(-60, "ahead of"), (900, "behind")])
def test_clock(federation, monkeypatch, offset_s, words):
    shifted = SimpleNamespace(now=lambda _: datetime.now(UTC) + timedelta(seconds=offset_s))
    monkeypatch.setattr(web, "datetime", shifted)
    assert f"s {words} the server's" in only(faults(federation), "clock")


def test_protocol(federation, monkeypatch):
    monkeypatch.setattr(web, "__version__", "9.0")
    assert not faults(federation)
    monkeypatch.setattr(web, "PROTOCOL_VERSION", 99)
    assert "Install 9.0 here" in only(faults(federation), "protocol")


def test_enrolment(federation):
    Register(federation.server.register_file).revoke("north")
    assert "has been revoked" in only(faults(federation), "enrolment")
    federation.join("north")
    assert not faults(federation)


def test_a_patient_who_opted_out_is_not_copied_into_the_data_report(federation, tmp_path):
    get_task("cmr").write_phantoms(tmp_path / "data", 0, 3)
    federation.configure("north", datasets={"local": {"path": "../../data"}})
    federation.hospital("north", "opt-out", "phantom-0-001")
    faults(federation, network_only=False)
    report = (federation.site("north").path / "cache" / "data-local.html").read_text()
    assert "phantom-0-002" in report
    assert "phantom-0-001" not in report


def test_atlases_are_named_by_their_hash_and_stand_in_for_labels(federation, tmp_path):
    task = get_task("fetal-mri")
    task.write_phantoms(tmp_path / "data", 0, 2)
    shutil.rmtree(tmp_path / "data" / "labels")
    table = "patient,diagnosis,split\nphantom-0-000,{},train\nphantom-0-001,,test\n"
    (tmp_path / "data" / "cases.csv").write_text(table.format("RAA"))
    resolve_name(task.atlases).write_phantoms(tmp_path / "atlases")
    datasets = {"local": {"path": "../../data", "atlases": "../../atlases"}}
    federation.configure("north", datasets=datasets, policy={"min_training_patients": 1})
    checks = {check.item: check for check in check_site(federation.site("north"))}
    assert (
        resolve_name(task.atlases)(tmp_path / "atlases").sha256 in checks["atlases (local)"].detail
    )
    assert checks["data (local)"].state == "ok", checks["data (local)"].detail
    assert checks["data (local)"].detail.startswith("2 usable cases")
    (tmp_path / "data" / "cases.csv").write_text(table.format("TGA"))
    detail = faults(federation, network_only=False)["data (local)"]
    assert detail.startswith("failed") and "'TGA', has no atlas" in detail
    shutil.rmtree(tmp_path / "atlases")
    assert "failed" in faults(federation, network_only=False)["atlases (local)"]


@pytest.mark.parametrize(
    ("body", "headers", "words"),
    [
        (b" " * (9 << 20), {}, "over 8 MiB"),
        (gzip.compress(b" " * (9 << 20)), {"content-encoding": "gzip"}, "a compressed body"),
    ],
    ids=["large", "compressed"],
)
def test_an_answer_that_could_fill_the_memory(federation, monkeypatch, body, headers, words):
    monkeypatch.setattr(web, "_json", lambda *_: Response(body, headers=headers))
    assert words in only(faults(federation), "connection")
