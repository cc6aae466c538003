"""Request bodies, and the route that reads one: JSON, or an upload as the JSON it stands for."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import pybase64
from fastapi import APIRouter, Query
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.routing import APIRoute
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.modalities.inputs import WireInput, checked_text
from fewlabel_service.api.errors import ErrorReply, InvalidJson
from fewlabel_service.runtime import runtime_of
from fewlabel_store.files.sources.records import label_text

MAX_ENTRIES = 10_000
_VALUES = {b",": 1, b":": 1, b"[": 2, b"{": 4}  # What each takes once parsed, in about 40 bytes.
_MAX_VALUES = 6_000_000


class Body(BaseModel, extra="forbid", allow_inf_nan=False):
    """A misspelt field is refused, not ignored."""


def _checked(check: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Let pydantic say which field a check refused."""

    def validate(value: Any) -> Any:
        try:
            return check(value)
        except InvalidInput as error:
            raise ValueError(str(error).rstrip(".")) from None

    return validate


def _name(value: object) -> str:
    if (name := label_text(value)) is None:
        raise InvalidInput("It is blank")
    return name


def _wire_input(value: object) -> WireInput:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and set(map(type, value)) <= {int, float}:
        return value
    raise ValueError("An input is a string (a text, or an image as base64) or a list of numbers")


Name = Annotated[
    str,
    Field(max_length=1100),
    BeforeValidator(_checked(_name)),
    WithJsonSchema({"type": ["string", "number"]}),
]
"""An id, a label or an annotator. The number 1 and the string "1" are the same name."""
Text = Annotated[str, Field(max_length=10_000), AfterValidator(_checked(checked_text))]
OneInput = Annotated[WireInput, BeforeValidator(_wire_input)]
Inputs = Annotated[list[OneInput], Field(min_length=1)]
Ids = Annotated[list[Name], Field(min_length=1, max_length=MAX_ENTRIES)]
Scalar = Text | bool | int | float
GivenLabel = Name | Annotated[list[Name], Field(max_length=1000)] | None
TaskQuery = Annotated[Name | None, Query(description="The first task by default")]


class OfTask(Body):
    task: Name | None = Field(None, description="The first task by default")


class JsonRoute(APIRoute):
    """An endpoint with a body takes that and `request`, and is called by `answer`.

    FastAPI documents it but does not call it: that would cost half as much as the encoder does.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        super().__init__(path, endpoint, **options)
        if self.body_field is None:
            serve: Callable[..., Any] = AsyncExitStackMiddleware(self.app)
        else:
            parameters = inspect.signature(endpoint).parameters
            (self._argument,) = parameters.keys() - {"request"}
            self.body_model = parameters[self._argument].annotation
            self._body, self._reply = TypeAdapter(self.body_model), TypeAdapter(self.response_model)
            waits = inspect.iscoroutinefunction(endpoint)
            self._call = endpoint if waits else partial(run_in_threadpool, endpoint)
            serve = self._serve
        # A task that waits for a thread ignores the end of a drain, so it is not the request's own.
        # Inference saves that task, and shields its threads itself.
        self.app = serve if "inference" in self.tags else lambda *asgi: asyncio.shield(serve(*asgi))

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        response = await self.answer(request, await _fields(request))
        await response(scope, receive, send)

    async def answer(self, request: Request, fields: object) -> Response:
        _check_counts(fields, runtime_of(request).settings.max_inputs)
        try:
            body = self._body.validate_python({} if fields is None else fields)
        except ValidationError as error:
            first = error.errors()[0]
            raise RequestValidationError([{**first, "loc": ("body", *first["loc"])}]) from None
        reply = await self._call(request=request, **{self._argument: body})
        if isinstance(reply, Response):
            return reply
        content = self._reply.dump_json(
            self._reply.validate_python(reply), exclude_none=self.response_model_exclude_none
        )
        return Response(content, self.status_code or 200, media_type="application/json")


async def _fields(request: Request) -> object:
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        return await _uploaded(request)
    body = await request.body() or b"{}"
    if (
        len(body) > _MAX_VALUES / 4
        and sum(n * body.count(c) for c, n in _VALUES.items()) > _MAX_VALUES
    ):
        raise TooLarge("The body holds too many values. Split the request.")
    try:  # It also refuses broken surrogates and endless nesting, and needs little memory.
        return from_json(body, allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise InvalidJson(f"The body is not valid JSON: {error}.") from None


def _check_counts(fields: object, limit: int) -> None:
    """Count first: checking each entry of a huge list would hold up the worker for seconds."""
    if not isinstance(fields, dict):
        return
    for name in ("inputs", "input", "items", "texts"):
        entries = fields.get(name)
        if not isinstance(entries, list) or len(entries) <= limit:
            continue
        if name == "input" and type(entries[0]) in (int, float):  # OpenAI's may be one vector.
            continue
        raise TooLarge(f"Got {len(entries)} inputs; the limit is {limit}. Split the request.")


async def _uploaded(request: Request) -> dict[str, Any]:
    """Files become `inputs` (or `items`), in order; the other fields stay as they are."""
    runtime = runtime_of(request)
    if not runtime.bundle().encoder.modality.is_file:
        raise InvalidInput("Only a model of images or sounds takes uploads. Send JSON.")
    fields, files = {}, []
    async with request.form(max_files=runtime.settings.max_inputs) as form:
        for name, value in form.multi_items():
            if isinstance(value, str):
                fields[name] = value
            else:
                files.append(pybase64.b64encode_as_string(await value.read()))
    if request.scope["path"] == "/items":
        label = fields.pop("label", None)
        return fields | {"items": [{"input": file, "label": label} for file in files]}
    return fields | {"inputs": files}


def new_router(tag: str) -> APIRouter:
    errors: dict[int | str, Any] = {"4XX": {"model": ErrorReply}, 503: {"model": ErrorReply}}
    return APIRouter(route_class=JsonRoute, tags=[tag], responses=errors)
