"""The contract between our two Flower adapters: a real node process, on a line that fails."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from flwr.common.constant import ErrorCode

from fedheart.core.process import free_port
from fedheart_server.link import limits
from fedheart_server.link.listener import listening
from tests import echo
from tests.echo import answer, array_of, ask, noise
from tests.federation import Federation, wait_until
from tests.middleboxes import Line, Proxy


@pytest.fixture
def federation(tmp_path):
    with Federation(tmp_path) as federation, closing(Line(federation.settings.port)) as line:
        federation.line = line
        yield federation


@pytest.fixture
def grid(federation):
    with listening(federation.server) as link, link.open_run({}) as (grid, _):
        start_north(federation)
        yield grid


def start_north(federation):
    network = {"proxy": "none", "server": f"https://127.0.0.1:{federation.line.port}"}
    federation.join("north", network=network)
    federation.start_site("north", echo.COMMAND)


def hold(federation, grid, array):
    """Send a request, and wait until the site is at work on it. Touch "go" to let it answer."""
    sent = ask(grid, "north", array, hold=str(federation.folder / "go"))
    wait_until((federation.site("north").path / "holding").exists)
    return sent


def test_messages_of_any_size_come_back_from_the_named_site(federation, grid):
    for size in (0, 1000, 4_100_000, 4_300_000, 12_000_000):
        reply = answer(grid, ask(grid, "north", noise(size)))
        assert np.array_equal(array_of(reply), noise(size))
        assert reply.metadata.src_node_id == echo.node_of(grid, "north")
        assert reply.content["orders"]["site"] == "north"
    assert grid.state.num_message_ins() == 0


def test_an_exception_stays_at_the_site_which_goes_on(federation, grid):
    reply = answer(grid, ask(grid, "north", noise(1), fail="patient MARKED"))
    assert reply.error.code == ErrorCode.CLIENT_APP_RAISED_EXCEPTION
    assert "MARKED" in federation.site("north").log_file.read_text()
    assert answer(grid, ask(grid, "north", noise(1))).has_content()


def test_a_connection_dropped_during_a_round_loses_nothing(federation, grid):
    sent = hold(federation, grid, noise(100))
    federation.line.cut()
    (federation.folder / "go").touch()
    assert np.array_equal(array_of(answer(grid, sent)), noise(100))


def test_an_upload_that_is_cut_repeats_one_chunk_at_most(federation, grid):
    federation.line.cut_after_bytes_up = 13_000_000
    reply = answer(grid, ask(grid, "north", noise(21_000_000)))
    assert np.array_equal(array_of(reply), noise(21_000_000))
    assert federation.line.cuts == 1
    assert federation.line.bytes_up < 21_000_000 + 5_500_000


def test_a_slow_upload_outlasts_the_limit_on_silence_and_holds_up_no_one(
    federation, grid, monkeypatch
):
    monkeypatch.setattr(limits, "_BODY_SILENCE_S", 2)
    federation.join("south")
    federation.start_site("south", echo.COMMAND)
    echo.node_of(grid, "south")
    federation.line.bytes_per_second_up = 300_000
    slow = ask(grid, "north", noise(6_000_000))
    wait_until(lambda: federation.line.bytes_up > 900_000)
    assert answer(grid, ask(grid, "south", noise(6_000_000))).has_content()
    assert not grid.pull_messages([slow])
    federation.line.bytes_per_second_up = None
    assert np.array_equal(array_of(answer(grid, slow)), noise(6_000_000))
    assert federation.line.bytes_up < 6_200_000


def test_a_killed_site_gets_its_request_again_without_being_timed_out(federation, grid):
    sent = hold(federation, grid, noise(100))
    federation.kill("north")
    (federation.folder / "go").touch()
    federation.start_site("north", echo.COMMAND)
    assert np.array_equal(array_of(answer(grid, sent)), noise(100))


def test_a_site_outlives_its_server(federation):
    with listening(federation.server) as link, link.open_run({}) as (grid, _):
        start_north(federation)
        hold(federation, grid, noise(100))
    (federation.folder / "go").touch()
    wait_until(lambda: "keeps trying" in federation.output("north"))
    with listening(federation.server) as link, link.open_run({}) as (grid, _):
        assert array_of(answer(grid, ask(grid, "north", noise(7)))).size == 7


def test_a_revoked_site_ends_with_one_message(federation, grid):
    echo.node_of(grid, "north")
    federation.coordinator("server", "revoke", "north")
    assert federation.processes["north"].wait(120) == 1
    assert federation.output("north").splitlines()[-1].startswith("Error: The server does not")


def test_a_site_that_is_stopped_says_so(federation, grid):
    sent = hold(federation, grid, noise(1))
    federation.processes["north"].send_signal(signal.SIGINT)
    federation.processes["north"].wait(120)
    assert not list(grid.get_nodes())
    assert answer(grid, sent).error.code == ErrorCode.NODE_UNAVAILABLE


def test_a_site_works_through_the_proxy_of_its_environment(tmp_path):
    # The public name and port lead nowhere: only the proxy knows where the server listens.
    port = free_port()
    public = {"names": ["fed.invalid"], "port": 443, "listen": f"127.0.0.1:{port}"}
    with (
        Federation(tmp_path, **public) as federation,
        listening(federation.server) as link,
        link.open_run({}) as (grid, _),
        closing(Proxy(port, password="me:secret")) as proxy,
    ):
        url = proxy.url.replace("//", "//me:secret@")
        env = {"https_proxy": url, "HTTPS_PROXY": url, "no_proxy": "", "NO_PROXY": ""}
        federation.hospital(
            "north", "join", federation.invite("north").encode(), env=os.environ | env
        )
        federation.start_site("north", echo.COMMAND, env)
        assert array_of(answer(grid, ask(grid, "north", noise(6_000_000)))).size == 6_000_000
        assert set(proxy.asked_for) == {"CONNECT fed.invalid:443"}


@pytest.mark.parametrize(
    "module", ["fedheart_server.link.flower.superlink", "fedheart_client.link.node"]
)
def test_flower_does_not_call_home_whatever_the_environment_says(module):
    script = (
        f"import os, {module}, flwr.supercore.telemetry as telemetry;"
        "print(telemetry.FLWR_TELEMETRY_ENABLED, os.environ['FLWR_DISABLE_UPDATE_CHECK'])"
    )
    env = os.environ | {"FLWR_TELEMETRY_ENABLED": "1", "FLWR_DISABLE_UPDATE_CHECK": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == [b"0", b"1"]
