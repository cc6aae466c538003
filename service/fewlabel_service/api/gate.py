"""The outermost layer of our own: access, load and size are settled before any route runs."""

import asyncio
import time

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewlabel_service.api.access import PROBES, refusal
from fewlabel_service.api.errors import error_response, log_unexpected, unexpected_failure
from fewlabel_service.api.express import express
from fewlabel_service.settings import ServiceSettings

_BODY_TYPES = ("application/json", "multipart/form-data")
_SAFETY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Gate:
    """Sends the probes on to BentoML and everything else to `routes`.

    BentoML's own pages are never reached: they load scripts from other sites.
    """

    def __init__(self, app: ASGIApp, routes: FastAPI, settings: ServiceSettings) -> None:
        self._bentoml, self._routes, self._settings = app, routes, settings
        self._paths = {*routes.openapi()["paths"], routes.openapi_url}
        self._pending = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            # A thread for each request, so that those waiting on a lock hold up no other.
            current_default_thread_limiter().total_tokens = self._settings.max_pending + 8
            return await self._bentoml(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        if scope["path"] in PROBES:
            return await self._serve(scope, receive, send)
        started = time.perf_counter()

        async def send_counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                instruments = self._routes.state.runtime.instruments
                instruments.answered(self._route(scope), message["status"], started)
            await send(message)

        await self._serve(scope, receive, send_counted)

    def _route(self, scope: Scope) -> str:
        """A label from a fixed set, whatever path was asked for."""
        if scope["path"] in self._paths:
            return scope["path"]
        return getattr(scope.get("route"), "path", "other")

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if response := refusal(request, self._settings) or self._overload(scope["path"]):
            return await response(scope, receive, send)
        if scope["path"] in PROBES:
            if scope["method"] not in ("GET", "HEAD"):
                response = error_response(405, "method_not_allowed", "Ask a probe with GET.")
                response.headers["Allow"] = "GET, HEAD"
            return await (response or self._bentoml)(scope, receive, send)
        self._pending += 1
        try:
            await self._admit(request, send)
        finally:
            self._pending -= 1

    def _overload(self, path: str) -> Response | None:
        if self._pending < self._settings.max_pending or path in PROBES or path == "/metrics":
            return None
        message = f"This worker has {self._pending} requests in progress. Retry shortly."
        return error_response(429, "overloaded", message)

    async def _admit(self, request: Request, send: Send) -> None:
        unread: list[Message] = []
        started = False

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        async def send_safely(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
            await send(message)

        try:
            if isinstance(body := await self._read(request), Response):
                return await body(request.scope, replay, send_safely)
            unread.append({"type": "http.request", "body": body})
            if reply := await express(self._routes, request, body):
                await reply(request.scope, replay, send_safely)
            else:  # In a task of its own: one that waits for a thread ignores being cancelled.
                await asyncio.shield(self._routes(request.scope, replay, send_safely))
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # The time for draining has run out.
            if started:
                raise
            message = "The server stopped before it could answer. Retry."
            await error_response(503, "unavailable", message)(request.scope, replay, send)
        except Exception as error:
            log_unexpected(error)
            if not started:
                response = await unexpected_failure(request, error)
                await response(request.scope, replay, send)

    async def _read(self, request: Request) -> bytes | Response:
        """Counts the bytes as they come, since a chunked body declares no length."""
        limit = self._settings.max_body_bytes
        chunks, size = [], 0
        declared = request.headers.get("content-length", "")
        too_large = declared.isdecimal() and int(declared) > limit
        if not too_large:
            async for chunk in request.stream():
                chunks.append(chunk)
                if too_large := (size := size + len(chunk)) > limit:
                    break
        if too_large:
            return error_response(
                413,
                "too_large",
                f"The body is over {self._settings.max_body_mb:g} MB. Split the request, "
                "or raise FEWLABEL_MAX_BODY_MB.",
            )
        if size and not request.headers.get("content-type", "").lower().startswith(_BODY_TYPES):
            message = "Send the body with `Content-Type: application/json`."
            return error_response(415, "unsupported_media_type", message)
        return b"".join(chunks)
