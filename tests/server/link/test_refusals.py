"""What the server's port refuses. Each site here is a real connection with a real key."""

import socket
import ssl
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Error, Message
from flwr.common.constant import ErrorCode
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.message_pb2 import PullObjectRequest, PushObjectRequest
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_TYPES

from fedheart.core.errors import FedheartError
from fedheart.federation.transport import ENROL_PATH, MAX_REQUEST_BYTES
from fedheart.federation.transport.chunks import pack
from fedheart.federation.transport.enrolment import trusting
from fedheart_client.home import NetworkSettings, SiteHome
from fedheart_client.link.flower import Connection, NotEnrolledError
from fedheart_client.link.joining import read_key
from fedheart_client.link.route import RefusedError, Route, UnreachableError
from fedheart_client.setup import set_up_site
from fedheart_server.link import connections
from fedheart_server.link.flower.fleet import PATHS
from fedheart_server.link.listener import listening
from fedheart_server.link.register import Register
from tests.echo import answer, array_of, ask, content, noise
from tests.federation import Federation

DIRECT = {"network": {"proxy": "none"}}
LARGE = 6_000_000


def once(request):
    return request()


class Server(Federation):
    def route(self):
        authority = (self.server.tls / "authority.pem").read_text()
        return Route(self.settings.urls[0], authority, NetworkSettings(proxy="none"))

    def connect(self, name):
        connection = Connection(self.route(), read_key(self.join(name).key_file))
        connection.heartbeat()
        return connection

    def refusal(self, call, request):
        with pytest.raises(RefusedError) as refused, self.route().explained():
            call(request)
        return refused.value.code


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    with listening(server.server) as link, link.open_run({}) as (server.grid, _):
        yield server


def test_flowers_control_and_runtime_routes_do_not_exist(server):
    route = server.route()
    others = [path for _, path in PROTOBUF_REQUEST_TYPES if path not in PATHS]
    wanted = {"/v1/control/start-run", "/v1/runtime/acquire-task", "/v1/fleet/register-node"}
    assert wanted <= set(others)
    statuses = {path: route.http.post(route.url + path).status_code for path in others[:95]}
    assert set(statuses.values()) == {404}
    assert len(statuses) == len(others)


def test_no_key_and_an_unknown_key_are_refused(server):
    route = server.route()
    assert {route.http.post(route.url + path).status_code for path in PATHS} == {403}
    with pytest.raises(NotEnrolledError):
        Connection(route, ec.generate_private_key(ec.SECP384R1())).activate()


def test_plain_http_gets_no_answer(server):
    with pytest.raises(httpx.TransportError):
        httpx.get(f"http://127.0.0.1:{server.settings.port}/v1/hello", trust_env=False)


def test_a_sites_public_key_is_no_use_without_its_private_key(server):
    north = server.connect("north")
    north.client._interceptors[0]._private_key = ec.generate_private_key(ec.SECP384R1())
    request = fleet.PullMessagesRequest(node=north.node)
    assert server.refusal(north.client.PullMessages, request) == "signature"


def test_a_clock_that_is_ahead_is_named_as_the_cause(server, monkeypatch):
    north = server.connect("north")
    later = datetime.now(UTC) + timedelta(minutes=10)
    monkeypatch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: later)
    with pytest.raises(UnreachableError, match="clock"):
        north.heartbeat()


def test_a_revoked_key_is_refused_from_the_next_request(server):
    north = server.connect("north")
    sent = ask(server.grid, "north", noise(10))
    reply = pack(Message(content(noise(1)), reply_to=north.receive(once)))
    Register(server.server.register_file).revoke("north")
    with pytest.raises(NotEnrolledError):
        north.send(reply, once)
    assert answer(server.grid, sent).has_error()
    assert not list(server.grid.get_nodes())


def test_a_used_or_expired_invitation_is_refused_and_leaves_nothing(server, tmp_path):
    invitation = server.invite("north")
    set_up_site(server.site("north"), invitation, DIRECT)
    key = server.site("north").key_file.read_bytes()
    for home in (SiteHome(tmp_path / "second"), server.site("north")):
        with pytest.raises(FedheartError, match="has been used"):
            set_up_site(home, invitation, DIRECT)
    with pytest.raises(FedheartError, match="expired on"):
        set_up_site(SiteHome(tmp_path / "second"), server.invite("late", timedelta(0)), DIRECT)
    assert not list((tmp_path / "second").iterdir())
    assert server.site("north").key_file.read_bytes() == key


def test_an_invitation_is_not_shown_to_another_server(server, tmp_path):
    elsewhere = Federation(tmp_path / "elsewhere").invite("north")
    misdirected = elsewhere.model_copy(update={"urls": server.settings.urls})
    with pytest.raises(UnreachableError, match="not from the authority in the invitation"):
        set_up_site(server.site("north"), misdirected, DIRECT)


def test_one_site_cannot_take_or_answer_anothers_request(server):
    north, south = server.connect("north"), server.connect("south")
    sent = ask(server.grid, "north", noise(10))
    as_north = fleet.PullMessagesRequest(node=north.node)
    assert server.refusal(south.client.PullMessages, as_north) == "signature"
    leave = fleet.DeactivateNodeRequest(node_id=north.node.node_id)
    assert server.refusal(south.client.DeactivateNode, leave) == "signature"

    request = north.receive(once)
    forged = pack(Message(content(noise(1)), reply_to=request))
    assert server.refusal(lambda reply: south.send(reply, once), forged) == "not-yours"
    forged.envelope.metadata.__dict__["_src_node_id"] = south.node.node_id
    assert server.refusal(lambda reply: south.send(reply, once), forged) == "stale"
    assert not server.grid.pull_messages([sent])

    north.send(pack(Message(content(noise(2)), reply_to=request)), once)
    assert array_of(answer(server.grid, sent)).size == 2


def test_one_site_cannot_read_or_supply_anothers_objects(server):
    north, south = server.connect("north"), server.connect("south")
    sent = ask(server.grid, "north", noise(LARGE))
    ask(server.grid, "south", noise(LARGE, seed=1))
    request = north.receive(once)
    reply = pack(Message(content(noise(LARGE, seed=2)), reply_to=request))
    missing = north._push_message(reply)
    north._push_part(missing[0], reply.parts[missing[0]].deflate())
    for object_id in (request.content.object_id, missing[0]):
        pull = PullObjectRequest(node=south.node, object_id=object_id)
        assert server.refusal(south.client.PullObject, pull) == "not-yours"
    part = {"object_id": missing[1], "object_content": reply.parts[missing[1]].deflate()}
    push = PushObjectRequest(node=south.node, **part)
    assert server.refusal(south.client.PushObject, push) == "stale"
    assert north._push_message(reply) == missing[1:]
    assert not server.grid.pull_messages([sent])


def test_a_late_or_second_reply_changes_nothing(server):
    north = server.connect("north")
    ask(server.grid, "north", noise(1))
    late = pack(Message(content(noise(1)), reply_to=north.receive(once)))
    sent = ask(server.grid, "north", noise(2))
    assert server.refusal(lambda reply: north.send(reply, once), late) == "stale"
    request = north.receive(once)
    for size in (3, 4):
        north.send(pack(Message(content(noise(size)), reply_to=request)), once)
    assert array_of(answer(server.grid, sent)).size == 3


def test_a_whole_reply_outlives_its_site_and_half_of_one_is_an_error(server):
    north, south = server.connect("north"), server.connect("south")
    whole, half = ask(server.grid, "north", noise(1)), ask(server.grid, "south", noise(1))
    north.send(pack(Message(content(noise(5)), reply_to=north.receive(once))), once)
    south._push_message(pack(Message(content(noise(LARGE)), reply_to=south.receive(once))))
    north.leave()
    south.leave()
    assert array_of(answer(server.grid, whole)).size == 5
    assert answer(server.grid, half).error.code == ErrorCode.NODE_UNAVAILABLE


def test_the_text_of_a_sites_error_is_dropped(server):
    north = server.connect("north")
    sent = ask(server.grid, "north", noise(1))
    north.send(pack(Message(Error(2, "patient MARKED"), reply_to=north.receive(once))), once)
    assert "MARKED" not in repr(answer(server.grid, sent))


def test_oversized_and_malformed_requests_are_refused(server):
    north, route = server.connect("north"), server.route()
    large = PushObjectRequest(node=north.node, object_content=bytes(MAX_REQUEST_BYTES))
    assert server.refusal(north.client.PushObject, large) == "too-large"
    empty = fleet.PushMessagesRequest(node=north.node)
    assert server.refusal(north.client.PushMessages, empty) == "malformed"
    unannounced = iter([bytes(3000)] * 2)
    assert route.http.post(route.url + ENROL_PATH, content=unannounced).status_code == 413
    token = server.invite("south").token
    for body in ([], {"token": token}, {"token": token, "public_key": "x"}):
        assert route.http.post(route.url + ENROL_PATH, json=body).status_code == 400
    north.heartbeat()


def test_a_stranger_who_asks_too_often_is_slowed_and_a_site_at_that_address_is_not(server):
    north, route = server.connect("north"), server.route()
    statuses = [route.http.post(route.url + PATHS[0]).status_code for _ in range(300)]
    assert statuses[0] == 403
    assert 429 in statuses
    for _ in range(20):
        north.heartbeat()


def test_connections_that_say_nothing_too_much_or_are_too_many_are_closed(server, monkeypatch):
    context = trusting((server.server.tls / "authority.pem").read_text())

    def dial():
        plain = socket.create_connection(server.settings.listen_address, timeout=30)
        return context.wrap_socket(plain, server_hostname="127.0.0.1")

    def heard(connection, request):
        with suppress(ConnectionError, ssl.SSLError):
            connection.sendall(request)
            return connection.recv(12)
        return b""

    greeting = b"GET /v1/hello HTTP/1.1\r\nHost: here\r\n"
    with dial() as wordy:
        assert heard(wordy, greeting + b"Long: " + b"x" * 200_000) in (b"", b"HTTP/1.1 400")
    monkeypatch.setattr(connections, "IDLE_S", 0.2)
    with dial() as silent:
        assert heard(silent, greeting) == b""
    monkeypatch.undo()
    with ExitStack() as stack:
        for _ in range(connections.MAX_FROM_ONE_ADDRESS - 5):
            held = stack.enter_context(dial())
        assert heard(held, greeting + b"\r\n") == b"HTTP/1.1 200"
        with suppress(ConnectionError, ssl.SSLError):
            for _ in range(10):
                held = stack.enter_context(dial())
            assert heard(held, greeting + b"\r\n") == b""
