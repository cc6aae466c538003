"""Request bodies: JSON, or a multipart upload read as the JSON that it stands for."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any

import orjson
import pybase64
from fastapi import APIRouter
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response

from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_service.inference.wire import WireInput
from fewlabel_service.runtime import runtime_of
from fewlabel_store.files.sources.records import checked_text, label_text

MAX_ENTRIES = 10_000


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


class _JsonRequest(Request):
    parsed: Any = None

    async def json(self) -> Any:
        """orjson also refuses NaN, broken surrogates and endless nesting."""
        if self.parsed is None:
            self.parsed = orjson.loads(await self.body())
        return self.parsed


class JsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handler(request: Request) -> Response:
            request = _JsonRequest(request.scope, request.receive)
            if request.headers.get("content-type", "").lower().startswith("multipart/"):
                request = await _as_json(request)
            with suppress(orjson.JSONDecodeError):  # FastAPI reports that.
                check_counts(request, await request.json())
            return await handle(request)

        return handler


def check_counts(request: Request, fields: object) -> None:
    """Count first: checking each entry of a huge list would hold up the worker for seconds."""
    if not isinstance(fields, dict):
        return
    limit = runtime_of(request).settings.max_inputs
    for name in ("inputs", "input", "items"):
        entries = fields.get(name)
        if not isinstance(entries, list) or len(entries) <= limit:
            continue
        if name == "input" and type(entries[0]) in (int, float):  # OpenAI's may be one vector.
            continue
        raise TooLarge(f"Got {len(entries)} inputs; the limit is {limit}. Split the request.")


async def _as_json(request: Request) -> Request:
    """Files become `inputs` (or `items`), in order; the other fields stay as they are."""
    runtime = runtime_of(request)
    if runtime.bundle().kind != "image":
        raise InvalidInput("Only an image model takes uploads. Send JSON.")
    body, fields, files = await request.body(), {}, []
    async with request.form(max_files=runtime.settings.max_inputs) as form:
        for name, value in form.multi_items():
            if isinstance(value, str):
                fields[name] = value
            else:
                files.append(pybase64.b64encode_as_string(await value.read()))
    scope = dict(request.scope)
    MutableHeaders(scope=scope)["content-type"] = "application/json"
    converted = _JsonRequest(scope, request.receive)
    converted._body = body
    if request.scope["path"] == "/items":
        label = fields.pop("label", None)
        converted.parsed = fields | {"items": [{"input": file, "label": label} for file in files]}
    else:
        converted.parsed = fields | {"inputs": files}
    return converted


def new_router(tag: str) -> APIRouter:
    return APIRouter(route_class=JsonRoute, tags=[tag])
