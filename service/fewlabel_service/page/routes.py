"""The labeling page's files, and what the page must know about this server."""

import hashlib
from pathlib import Path

from fastapi import Request, Response
from pydantic import BaseModel, Field
from starlette.staticfiles import StaticFiles

from fewlabel_service.api.bodies import new_router
from fewlabel_service.runtime import runtime_of

router = new_router("page")

_FILES = StaticFiles(directory=Path(__file__).parent / "static")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # The browser refuses to parse any string as markup.
)


class Setup(BaseModel):
    project: str | None = Field(description="Tells projects apart; null with only a bundle")
    lease_seconds: float
    tasks: list[str]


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
    runtime, project = runtime_of(request), None
    if runtime.has_project:
        project = hashlib.sha256(bytes(runtime.project.folder)).hexdigest()[:12]
    tasks = list(runtime.everyone())
    return Setup(project=project, lease_seconds=runtime.settings.lease_seconds, tasks=tasks)
