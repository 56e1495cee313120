"""`Coordinator`, and the arguments of `simulate`, with no run carried out."""

import math
import socket

import pytest

import fedheart
from fedheart.core.errors import FedheartError
from fedheart_server.run import UnreadableRun

NORTH = {"sites": ["north"]}


@pytest.fixture
def coordinator(tmp_path):
    coordinator = fedheart.Coordinator.init(tmp_path / "server", names="127.0.0.1")
    coordinator.invite("north")
    return coordinator


def test_every_public_name_loads():
    assert [getattr(fedheart, name).__name__ for name in fedheart.__all__] == fedheart.__all__


def test_it_lists_sites_and_opens_the_commands_folder_by_default(coordinator, monkeypatch, capfd):
    monkeypatch.setenv("FEDHEART_SERVER_DIR", str(coordinator.path))
    coordinator.invite("east", hours=0)
    coordinator.invite("west")
    coordinator.revoke("west")
    states = {site.name: site.state for site in fedheart.Coordinator().sites()}
    assert states == {"east": "expired", "north": "invited", "west": "revoked"}
    assert capfd.readouterr() == ("", "")


def test_a_study_is_the_same_as_a_file_a_mapping_a_record_or_keywords(coordinator, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text('task = "cmr"\nrounds = 9\nfederation = { sites = ["north"], quorum = 1 }')
    values = {"task": "cmr", "rounds": 4, "federation": NORTH | {"quorum": 1, "join_wait_s": 5}}
    study = coordinator.start_run(values).study
    assert (study.rounds, study.federation.sites) == (4, ("north",))
    assert coordinator.start_run(**values).study == study
    assert coordinator.start_run(study).study == study
    assert coordinator.start_run(str(file), rounds=4, federation={"join_wait_s": 5}).study == study


def test_a_run_is_stopped_and_resumed_while_the_server_is_down(coordinator):
    run = coordinator.start_run(task="cmr", federation=NORTH)
    assert coordinator.holds_up(run)
    coordinator.run(1).stop()
    assert [status.state for status in run.follow()] == ["stopped"]
    assert not coordinator.holds_up(run)
    with pytest.raises(FedheartError, match="has no report"):
        run.summary()
    assert run.resume().status().state == "queued"


def test_a_damaged_run_hides_no_other(coordinator):
    first, _ = (coordinator.start_run(task="cmr", federation=NORTH) for _ in range(2))
    (first.path / "status.json").write_text("{")
    damaged, whole = coordinator.runs()
    assert isinstance(damaged, UnreadableRun) and "damaged" in damaged.message
    assert whole.name == "2-study"


def test_a_server_that_cannot_start_says_why(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        coordinator = fedheart.Coordinator.init(tmp_path / "s", names="127.0.0.1", listen=listen)
        with pytest.raises(FedheartError, match=r"Could not start the server\..* in use"):
            coordinator.start()


@pytest.mark.parametrize("hours", [-1, math.nan, 1e9])
def test_an_invitation_has_a_sensible_life(coordinator, hours):
    with pytest.raises(FedheartError, match="Give 0 to 2160"):
        coordinator.invite("south", hours=hours)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"round": 3}, "did you mean 'rounds'"),
        ({"task": None}, "Say what to train"),
        ({"study": ["cmr"]}, "TOML file or a mapping"),
        ({"data": []}, "No data folder"),
        ({"data": {"north": "scans"}}, "as a list"),
        ({"sites": 0}, "from 1 to 64"),
        ({"sites": "2"}, "from 1 to 64"),
        ({"labels": {"rv": 1, "lv": 1}}, "Labels"),
        ({"device": "gpu"}, "Use auto, cpu"),
        ({"federation": {"rule": "fedavgg"}}, "did you mean"),
    ],
)
def test_a_mistake_in_a_simulation_is_raised_at_once_and_makes_no_folder(tmp_path, keywords, words):
    (tmp_path / "scans").mkdir()
    usual = {"data": tmp_path / "scans", "task": "cmr", "out": tmp_path / "run"}
    with pytest.raises(FedheartError, match=words):
        fedheart.simulate(**usual | keywords)
    assert not (tmp_path / "run").exists()
