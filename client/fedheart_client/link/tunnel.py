"""Reaching the server through an HTTP proxy, below the connection pool.

httpcore's own tunnel sets no socket options, and keeps its place in the pool for ever if the TLS
handshake fails. Here the pool sees an ordinary connection, and treats it as one.
"""

import base64
import ssl
from collections.abc import Iterable

import httpcore
import httpx

_IDLE_S = 5


class ProxyUnreachable(httpcore.ConnectError):
    """The proxy itself did not answer, as opposed to the server behind it."""


class TunnelTransport(httpx.HTTPTransport):
    def __init__(
        self,
        *,
        verify: ssl.SSLContext,
        proxy: httpx.URL,
        socket_options: Iterable[httpcore.SOCKET_OPTION],
    ) -> None:
        # httpx takes no network backend, and all that its own constructor makes is this pool.
        self._pool = httpcore.ConnectionPool(
            ssl_context=verify,
            keepalive_expiry=_IDLE_S,
            socket_options=socket_options,
            network_backend=_Tunnels(httpx.Proxy(proxy)),
        )


class _Tunnels(httpcore.NetworkBackend):
    def __init__(self, proxy: httpx.Proxy) -> None:
        self._url, self._headers = proxy.url, []
        if proxy.raw_auth:
            secret = base64.b64encode(b":".join(proxy.raw_auth))
            self._headers.append((b"Proxy-Authorization", b"Basic " + secret))

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.NetworkStream:
        target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode()
        url = httpcore.URL(
            scheme=self._url.raw_scheme, host=self._url.raw_host, port=self._url.port, target=target
        )
        request = httpcore.Request(
            "CONNECT",
            url,
            headers=[(b"Host", target), *self._headers],
            extensions={"timeout": dict.fromkeys(("connect", "read", "write"), timeout)},
        )
        proxy = httpcore.HTTPConnection(url.origin, socket_options=socket_options)
        try:
            answer = proxy.handle_request(request)
        except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
            raise ProxyUnreachable(str(error) or "timed out") from error
        if not httpx.codes.is_success(answer.status):
            proxy.close()
            reason = answer.extensions.get("reason_phrase", b"").decode("ascii", "ignore")
            raise httpcore.ProxyError(f"{answer.status} {reason}")
        return answer.extensions["network_stream"]
