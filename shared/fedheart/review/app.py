"""The review page over HTTP. Everything lies under one secret path, the token."""

import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedheart.core.errors import FedheartError
from fedheart.review.edits import EDITS
from fedheart.review.session import ReviewSession

MAX_EDIT_BYTES = 16 << 20
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; "
    "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def review_app(session: ReviewSession, token: str) -> ASGIApp:
    # Handlers call the session on the event loop itself, which is what keeps edits in order.
    async def queue(request: Request) -> Response:
        return JSONResponse(session.queue())

    async def exam(request: Request) -> Response:
        return JSONResponse(session.exam(**request.path_params))

    async def frame(request: Request) -> Response:
        return Response(session.frame(**request.path_params), media_type="application/octet-stream")

    async def edit(request: Request) -> Response:
        if int(request.headers.get("content-length", MAX_EDIT_BYTES + 1)) > MAX_EDIT_BYTES:
            return PlainTextResponse("An edit must state its length, of at most 16 MiB.", 413)
        sent = EDITS.validate_json(await request.body())
        return JSONResponse(session.edit(request.path_params["name"], sent))

    async def accept(request: Request) -> Response:
        return JSONResponse(session.accept(**request.path_params))

    async def reopen(request: Request) -> Response:
        return JSONResponse(session.reopen(**request.path_params))

    async def report(request: Request) -> Response:
        return HTMLResponse(session.report(**request.path_params))

    routes = [
        Route("/exams", queue),
        Route("/exams/{name}", exam),
        Route("/exams/{name}/frames/{frame:int}", frame),
        Route("/exams/{name}/report", report),
        Route("/exams/{name}/edits", edit, methods=["POST"]),
        Route("/exams/{name}/accept/{revision:int}", accept, methods=["POST"]),
        Route("/exams/{name}/reopen", reopen, methods=["POST"]),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    app = Starlette(
        routes=[Mount(f"/{token}", routes=routes)],
        exception_handlers={
            FedheartError: _answering(409),
            ValidationError: _answering(400),
            OSError: _answering(507),  # The page keeps the edit, and tries again.
        },
    )
    return TrustedHostMiddleware(_guarded(app, token), ["127.0.0.1", "localhost"])


def _answering(status: int) -> Callable[[Request, Exception], Awaitable[Response]]:
    async def answer(request: Request, error: Exception) -> Response:
        return PlainTextResponse(str(error)[:1000], status)

    return answer


def _guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        given = scope["path"].removeprefix("/").partition("/")[0]
        refusal = PlainTextResponse("Open the whole address that `fedheart review` printed.", 403)
        allowed = secrets.compare_digest(given.encode(), token.encode())
        await (app if allowed else refusal)(scope, receive, send_with_headers)

    return guard
