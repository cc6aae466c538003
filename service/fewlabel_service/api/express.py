"""A short way to the inference routes. FastAPI's own way costs half as much as the encoder does.

It takes only well-formed JSON requests. Any other goes the long way, and is refused there.
"""

from typing import get_type_hints

import orjson
from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response

from fewlabel_service.api.bodies import check_counts
from fewlabel_service.api.routes import inference, search
from fewlabel_service.integrations import openai

_ENDPOINTS = {
    "/predict": inference.predict,
    "/embed": inference.embed,
    "/search": search.search_items,
    "/v1/embeddings": openai.embeddings,
}
_BODIES = {path: get_type_hints(endpoint)["body"] for path, endpoint in _ENDPOINTS.items()}


async def express(routes: FastAPI, request: Request, content: bytes) -> Response | None:
    """The reply that `routes` would give, or None if this request must go through them."""
    path, kind = request.scope["path"], request.headers.get("content-type", "").partition(";")[0]
    if path not in _BODIES or request.method != "POST" or kind != "application/json":
        return None
    request.scope["app"] = routes
    try:
        try:
            check_counts(request, fields := orjson.loads(content))
            body = _BODIES[path].model_validate(fields)
        except ValueError:
            return None
        return await _ENDPOINTS[path](body, request)  # type: ignore[operator]
    except Exception as error:
        for kind_of_error in type(error).__mro__[: type(error).__mro__.index(Exception)]:
            if handle := routes.exception_handlers.get(kind_of_error):
                return await handle(request, error)  # type: ignore[misc]
        raise
