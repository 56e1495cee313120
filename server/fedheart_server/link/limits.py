"""Refusals, and the limits on the size and rate of requests."""

import asyncio
from collections import OrderedDict
from time import monotonic

from starlette.requests import ClientDisconnect, Request

from fedheart.federation.transport.enrolment import EnrolmentRefusal

_STATUS = {
    "malformed": 400,
    "signature": 401,
    "not-enrolled": 403,
    "invitation": 403,
    "not-yours": 403,
    "not-found": 404,
    "stale": 409,
    "too-large": 413,
    "too-many-requests": 429,
}
_BODY_SILENCE_S = 120
_MAX_CALLERS = 10_000


class LimitExceeded(Exception):
    def __init__(self, code: str) -> None:
        self.refusal = EnrolmentRefusal.model_validate({"code": code})
        self.status = _STATUS[code]


class RateLimit:
    """A token bucket for each caller."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = burst
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def charge(self, caller: str) -> None:
        now = monotonic()
        tokens, then = self._buckets.pop(caller, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._per_second)
        self._buckets[caller] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > _MAX_CALLERS:
            self._buckets.popitem(last=False)
        if tokens < 1:
            raise LimitExceeded("too-many-requests")


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Read a body, however slowly it comes, as long as it keeps coming."""
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise LimitExceeded("too-large")
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SILENCE_S) as silence:
            async for piece in request.stream():
                body += piece
                if len(body) > max_bytes:
                    raise LimitExceeded("too-large")
                silence.reschedule(asyncio.get_running_loop().time() + _BODY_SILENCE_S)
    except (TimeoutError, ClientDisconnect):
        raise LimitExceeded("malformed") from None
    return bytes(body)
