"""All that the server's port answers: a greeting, enrolment, deposits, and the fleet routes."""

import asyncio
import base64
import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from fedheart import __version__
from fedheart.core.config import Record
from fedheart.federation.protocol import PROTOCOL_VERSION
from fedheart.federation.transport import DEPOSIT_PATH, ENROL_PATH, HELLO_PATH
from fedheart.federation.transport.enrolment import EnrolRequest, Hello
from fedheart.federation.transport.sealed import KEY_HEADER, MAX_DEPOSIT_BYTES, Kept, SignedDeposit
from fedheart_server.link.flower.fleet import PATHS, Fleet
from fedheart_server.link.heads import Heads
from fedheart_server.link.limits import LimitExceeded, RateLimit, read_body
from fedheart_server.link.register import Register
from fedheart_server.link.revocations import Revocations

log = logging.getLogger(__name__)

_MAX_ENROL_BYTES = 4096


def build_app(
    fleet: Fleet, register: Register, heads: Heads, revocations: Revocations
) -> Starlette:
    # Sites that prove their key are counted apart, so a stranger at their address, as behind
    # one proxy, cannot use up their allowance.
    strangers = RateLimit(per_second=5, burst=100)
    depositors = RateLimit(per_second=200, burst=1000)

    def charge(request: Request) -> None:
        strangers.charge(request.client.host if request.client else "")

    async def hello(request: Request) -> Response:
        charge(request)
        return _json(
            Hello(version=__version__, protocols=(PROTOCOL_VERSION,), time=datetime.now(UTC))
        )

    async def enrol(request: Request) -> Response:
        charge(request)
        try:
            asked = EnrolRequest.model_validate_json(await read_body(request, _MAX_ENROL_BYTES))
            name = register.enrol(asked.token, _canonical(asked.public_key))
        except (ValueError, UnsupportedAlgorithm):
            raise LimitExceeded("malformed") from None
        if name is None:
            log.warning("Refused an invitation that is unknown, used, expired or revoked.")
            raise LimitExceeded("invitation")
        log.info("%s has joined.", name)
        return Response(status_code=204)

    async def deposit(request: Request) -> Response:
        try:
            key = base64.b64decode(request.headers[KEY_HEADER])
            site = fleet.sync()[key]
        except (KeyError, ValueError):
            raise LimitExceeded("not-enrolled") from None
        body = await read_body(request, MAX_DEPOSIT_BYTES)
        try:
            asked = SignedDeposit.model_validate_json(body).verified(key)
        except InvalidSignature:
            raise LimitExceeded("signature") from None
        except ValueError:
            raise LimitExceeded("malformed") from None
        if key not in fleet.sync():  # The body may have taken minutes.
            raise LimitExceeded("not-enrolled")
        request.state.site = site
        depositors.charge(site)
        sealed = revocations.exchange(site, asked.revocations)
        head = await asyncio.to_thread(heads.exchange, site, asked)
        return _json(Kept(head=head, revocations=sealed))

    async def for_sites(
        respond: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Response:
        try:
            return await respond(request)
        except LimitExceeded:
            if not hasattr(request.state, "site"):
                charge(request)
            raise

    async def refuse(request: Request, error: Exception) -> Response:
        if not isinstance(error, LimitExceeded):
            try:
                charge(request)
                error = LimitExceeded("not-found")
            except LimitExceeded as too_many:
                error = too_many
        return _json(error.refusal, error.status)

    app = Starlette(
        routes=[
            *(Route(path, partial(for_sites, fleet.respond), methods=["POST"]) for path in PATHS),
            Route(DEPOSIT_PATH, partial(for_sites, deposit), methods=["POST"]),
            Route(HELLO_PATH, hello),
            Route(ENROL_PATH, enrol, methods=["POST"]),
        ],
        exception_handlers={LimitExceeded: refuse, 404: refuse, 405: refuse},
    )
    app.router.redirect_slashes = False
    return app


def _canonical(public_key_pem: str) -> str:
    """The key as Flower writes it, so that no other spelling can bring back a revoked one."""
    key = serialization.load_pem_public_key(public_key_pem.encode())
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP384R1)):
        raise ValueError("not a P-384 key")
    pem = serialization.Encoding.PEM
    return key.public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def _json(body: Record, status: int = 200) -> Response:
    return Response(body.model_dump_json(), status, media_type="application/json")
