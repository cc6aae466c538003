"""The labeling page's files, and what the page must know about this server."""

from pathlib import Path
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel, Field
from starlette.staticfiles import StaticFiles

from fewlabel_service.api.access import cookie_of, is_key
from fewlabel_service.api.bodies import Body, Text, new_router
from fewlabel_service.api.errors import error_response
from fewlabel_service.api.replies import Count, json_response
from fewlabel_service.api.routes.jobs import can_train
from fewlabel_service.runtime import runtime_of

router = new_router("page")

_FILES = StaticFiles(directory=Path(__file__).parent / "static")
_COOKIE_SECONDS = 30 * 86_400
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; media-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # The browser refuses to parse any string as markup.
)


class Setup(BaseModel):
    project: str | None = Field(description="Tells projects apart; null with only a bundle")
    lease_seconds: float
    tasks: list[str]
    can_train: bool
    training: str | None = Field(description="The job that is training now")


class SignIn(Body):
    key: Text
    secure: bool = Field(False, description="Whether the page is on HTTPS")


@router.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
async def page(request: Request) -> Response:
    return await static_file("index.html", request)


@router.get("/static/{path:path}", include_in_schema=False)
async def static_file(path: str, request: Request) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update({"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"})
    return response


@router.get("/setup")
def setup(request: Request) -> Setup:
    """The page keeps unsent labels by project, so that another on this address never gets them."""
    runtime = runtime_of(request)
    training = runtime.jobs.running("train") if runtime.has_project else []
    return Setup(
        project=runtime.identity if runtime.has_project else None,
        lease_seconds=runtime.settings.lease_seconds,
        tasks=list(runtime.everyone()),
        can_train=can_train(),
        training=min(training, default=None),
    )


@router.post("/sign-in", response_model=Count)
def sign_in(body: SignIn, request: Request) -> Response:
    """Gives the browser a cookie that opens this project alone, and that does not hold the key."""
    runtime = runtime_of(request)
    if not is_key(body.key, runtime.settings):
        return error_response(401, "unauthorized", "That is not this server's key.")
    response, (name, token) = json_response({"count": 1}), cookie_of(runtime)
    # With no path of its own, it covers the folder that a proxy serves the page under.
    terms: dict[str, Any] = {"path": None, "httponly": True, "samesite": "strict"}
    response.set_cookie(name, token, _COOKIE_SECONDS, secure=body.secure, **terms)
    return response
