"""The outermost layer of our own: access, load and size are settled before any route runs."""

import asyncio
import time

from anyio.to_thread import current_default_thread_limiter
from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewlabel_models.errors import FewlabelError, TooLarge
from fewlabel_service.api.access import PROBES, is_for_another_project, refusal
from fewlabel_service.api.errors import error_response, response_to
from fewlabel_service.settings import ServiceSettings

_SLOWEST_BYTES = 10_000  # A second.
_SMALL_BYTES = 2**18  # A body of this size gets in beside any others.
_BODY_TYPES = ("application/json", "multipart/form-data")
_SAFETY_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Overloaded(FewlabelError):
    status, code = 429, "overloaded"


class Gate:
    """Sends the probes on to BentoML and all else straight to its route, and answers any failure.

    BentoML's own pages and parsers are never reached: they load scripts from other sites, fetch
    URLs and log inputs.
    """

    def __init__(self, app: ASGIApp, routes: FastAPI, settings: ServiceSettings) -> None:
        self._bentoml, self._routes, self._settings = app, routes, settings
        self._paths = {*routes.openapi()["paths"], routes.openapi_url}
        # The router tries each route in turn, which adds several percent to a prediction.
        self._posts = {
            route.path: route.app
            for route in routes.routes
            if isinstance(route, APIRoute) and route.methods == {"POST"}
        }
        self._pending = 0
        self._held_bytes = 0  # Of the bodies that are being read or answered.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            # A thread for each request, so that those waiting on a lock hold up no other.
            current_default_thread_limiter().total_tokens = self._settings.max_pending + 8
            return await self._bentoml(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        request = Request(scope, receive)
        if scope["path"] not in PROBES:
            return await self._serve(request, send)
        response = refusal(request, runtime := self._routes.state.runtime)
        if response is None and scope["method"] not in ("GET", "HEAD"):
            response = response_to(HTTPException(405, headers={"Allow": "GET, HEAD"}))
        if response is None and scope["path"] == "/readyz" and not runtime.has_model:
            response = error_response(503, "unavailable", "There is no model to serve yet.")
        await (response or self._bentoml)(scope, receive, send)

    async def _serve(self, request: Request, send: Send) -> None:
        scope, receive, began = request.scope, request.receive, time.perf_counter()
        unread: list[Message] = []
        answered = False

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def reply(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                message["headers"] = [*message["headers"], *_SAFETY_HEADERS]
                instruments = self._routes.state.runtime.instruments
                instruments.answered(self._route(scope), message["status"], began)
            await send(message)

        if response := self._refusal(request) or self._overload(scope["path"]):
            return await response(scope, receive, reply)
        held: list[int] = []
        try:
            unread.append({"type": "http.request", "body": await self._read(request, held)})
            scope["app"] = self._routes
            route = self._posts.get(scope["path"]) if scope["method"] == "POST" else None
            self._pending += 1  # Only now, so that a sender who stalls takes nobody's place.
            try:
                await (route or self._routes.router)(scope, replay, reply)
            finally:
                self._pending -= 1
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # The time for draining has run out.
            if answered:
                raise
            message = "The server stopped before it could answer. Retry."
            await error_response(503, "unavailable", message)(scope, receive, reply)
        except Exception as error:
            response = response_to(error)
            if not answered:
                await response(scope, receive, reply)
        finally:
            self._held_bytes -= sum(held)

    def _refusal(self, request: Request) -> Response | None:
        runtime = self._routes.state.runtime
        try:
            if is_for_another_project(request, runtime):
                message = "Another project is being served at this address now."
                return error_response(409, "other_project", message)
            return refusal(request, runtime)
        except FewlabelError as error:  # The database is away, and has not been read yet.
            return response_to(error)

    def _route(self, scope: Scope) -> str:
        """A label from a fixed set, whatever path was asked for."""
        if scope["path"] in self._paths:
            return scope["path"]
        return getattr(scope.get("route"), "path", "other")

    def _overload(self, path: str) -> Response | None:
        if self._pending < self._settings.max_pending or path == "/metrics":
            return None
        message = f"This worker has {self._pending} requests in progress. Retry shortly."
        return error_response(429, "overloaded", message)

    async def _read(self, request: Request, held: list[int]) -> bytes:
        """Counts the bytes in `held` as they come, since a chunked body declares no length."""
        limit, patience = self._settings.max_body_bytes, self._settings.body_seconds
        chunks, size, more, loop = [], 0, True, asyncio.get_running_loop()
        declared, deadline = request.headers.get("content-length", ""), loop.time() + patience
        too_large = declared.isdecimal() and int(declared) > limit
        while more and not too_large:
            try:
                async with asyncio.timeout_at(deadline):
                    message = await request.receive()
            except TimeoutError:
                raise HTTPException(
                    408, "The body came too slowly", {"Connection": "close"}
                ) from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(chunk := message.get("body", b""))
            held.append(len(chunk))
            self._held_bytes += len(chunk)
            too_large, more = (size := size + len(chunk)) > limit, message.get("more_body", False)
            deadline = min(deadline + len(chunk) / _SLOWEST_BYTES, loop.time() + patience)
            if size > _SMALL_BYTES and self._held_bytes > limit and not too_large:
                raise Overloaded(
                    "This worker holds as many large requests as it can. Retry shortly."
                )
        if too_large:
            raise TooLarge(
                f"The body is over {self._settings.max_body_mb:g} MB. Split the request, "
                "or raise FEWLABEL_MAX_BODY_MB."
            )
        if size and not request.headers.get("content-type", "").lower().startswith(_BODY_TYPES):
            raise HTTPException(415, "Send the body with `Content-Type: application/json`")
        return b"".join(chunks)
