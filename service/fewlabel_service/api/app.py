"""Every route in one table, with its OpenAPI document."""

from importlib.metadata import PackageNotFoundError, version

from fastapi import FastAPI

from fewlabel_service.api.routes import (
    classes,
    collection,
    feedback,
    inference,
    jobs,
    labeling,
    monitoring,
    overview,
    review,
    search,
    tasks,
    versions,
)
from fewlabel_service.integrations import openai
from fewlabel_service.integrations.label_studio import routes as label_studio
from fewlabel_service.page import routes as page

ROUTERS = [
    inference.router,
    search.router,
    labeling.router,
    collection.router,
    classes.router,
    feedback.router,
    jobs.router,
    tasks.router,
    versions.router,
    monitoring.router,
    openai.router,
    label_studio.router,
    review.router,
    overview.router,
    page.router,
]


def create_app() -> FastAPI:
    """Served through a `Gate`. The caller sets `state.runtime` before the first request."""
    app = FastAPI(
        title="fewlabel",
        version=_version(),
        openapi_url="/docs.json",
        docs_url=None,  # Swagger's page loads its scripts from another site.
        redoc_url=None,
        redirect_slashes=False,
    )
    app.router.routes += [route for router in ROUTERS for route in router.routes]
    return app


def _version() -> str:
    try:
        return version("fewlabel")
    except PackageNotFoundError:  # A bento holds the source without installing it.
        return "source"
