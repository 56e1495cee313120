"""Behind a proxy, a site outlasts any outage, and its connections are kept alive."""

import socket
import sys
from contextlib import closing

import pytest

from fedheart_client.home import NetworkSettings
from fedheart_client.link.route import Route, UnreachableError
from fedheart_server.link.certificates import ServerCertificate
from fedheart_server.link.listener import listening
from tests.federation import Federation
from tests.middleboxes import Line, Proxy, Squid, needs_squid

ATTEMPTS = 120
"""More than httpx's pool has places, and than a site makes in five minutes."""


@pytest.fixture
def federation(tmp_path):
    return Federation(tmp_path)


@pytest.fixture(params=["plain", pytest.param("squid", marks=needs_squid)])
def proxy_to(request, tmp_path):
    return lambda port: closing(Squid(port, tmp_path) if request.param == "squid" else Proxy(port))


def route_to(federation, port, proxy):
    authority = ServerCertificate(federation.server, federation.settings).authority_pem()
    return Route(f"https://127.0.0.1:{port}", authority, NetworkSettings(proxy=proxy))


def fail_often(route, words):
    for _ in range(ATTEMPTS):
        with pytest.raises(UnreachableError, match=words):
            route.hello()


def test_a_site_outlasts_tunnels_that_open_and_lead_nowhere(federation, proxy_to):
    """The line takes each connection and then hangs up, as a load balancer does."""
    with closing(Line(federation.settings.port)) as line, proxy_to(line.port) as proxy:
        route = route_to(federation, line.port, proxy.url)
        with route.http:
            fail_often(route, "would not connect")
            assert not route.http._transport._pool.connections
            with listening(federation.server):
                assert route.hello()[0].version


@needs_squid
def test_a_site_outlasts_the_server_and_squid_being_down(federation, tmp_path):
    port = federation.settings.port
    with closing(Squid(port, tmp_path)) as squid:
        route = route_to(federation, port, squid.url)
        fail_often(route, r"would not connect .*\(503")
        with listening(federation.server), closing(route.http):
            assert route.hello()[0].version
            squid.close()
            fail_often(route, "cannot be reached")
            squid.start()
            assert route.hello()[0].version


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's socket options")
def test_a_tunnel_is_kept_alive_and_used_again(federation, proxy_to):
    port = federation.settings.port

    def socket_of(route):
        with route.http.stream("GET", f"{route.url}/v1/hello") as answer:
            line = answer.extensions["network_stream"].get_extra_info("socket")
            answer.read()
            return line

    with listening(federation.server), proxy_to(port) as proxy:
        route = route_to(federation, port, proxy.url)
        with route.http:
            line = socket_of(route)
            assert line.getpeername()[1] == proxy.port
            assert line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE) == 1
            assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 10
            assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT) == 20_000
            assert socket_of(route) is line
