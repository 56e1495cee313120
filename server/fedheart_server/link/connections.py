"""Limits on connections, which a stranger can open before any request is judged."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_FROM_ONE_ADDRESS = 200
IDLE_S = 60


class GuardedProtocol(H11Protocol):
    """On h11 because it limits the size of headers, which httptools does not."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        address = self.client and self.client[0]
        same = [other for other in self.connections if other.client and other.client[0] == address]
        self._watch = self.loop.call_later(IDLE_S, self._close_if_idle, None)
        if len(same) > MAX_FROM_ONE_ADDRESS:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self, last_seen: object) -> None:
        """Uvicorn would wait for ever for a request that is never begun, or never completed."""
        answered = self.cycle is None or self.cycle.response_complete
        if answered and self.cycle is last_seen:
            self.transport.close()  # What is still being sent goes out first.
        else:
            self._watch = self.loop.call_later(IDLE_S, self._close_if_idle, self.cycle)
