"""The BentoML service. `fewlabel serve` and `bentoml serve` both run this."""

from typing import Any

import bentoml
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from fewlabel_models.cores import usable_cores
from fewlabel_service.api.app import create_app
from fewlabel_service.api.bodies import JsonRoute
from fewlabel_service.api.gate import Gate
from fewlabel_service.api.replies import json_response
from fewlabel_service.background_jobs import Keeper
from fewlabel_service.runtime import Runtime
from fewlabel_service.settings import ServiceSettings
from fewlabel_service.tuning import tune_worker

settings = ServiceSettings()
routes = create_app()


def _api(path: str) -> Any:
    """The route at `path` as a BentoML API. Over HTTP, the gate calls the same route directly."""
    (route,) = (each for each in routes.routes if isinstance(each, JsonRoute) and each.path == path)

    async def method(_service: object, **fields: Any) -> Any:
        response = await route.answer(Request({"type": "http", "app": routes}), fields)
        return route.response_model.model_validate_json(response.body)

    method.__name__, method.__doc__ = route.name, route.description
    return bentoml.api(route=path, input_spec=route.body_model, output_spec=route.response_model)(
        method
    )


@bentoml.service(
    name="fewlabel",
    workers=settings.workers or usable_cores(),
    traffic={"timeout": 3600},  # `/refit` may wait for a training run to publish.
    metrics={"enabled": False},  # Ours are whole-service values with bounded labels.
    logging={"access": {"enabled": False}},
    tracing={"excluded_urls": ".*"},
)
@bentoml.asgi_app(routes)
class Fewlabel:
    predict = _api("/predict")
    embed = _api("/embed")
    next_to_label = _api("/next-to-label")

    def __init__(self) -> None:
        routes.state.runtime = Runtime(settings)
        self._keeper = Keeper(routes.state.runtime)
        tune_worker()
        self._keeper.start()

    @bentoml.on_shutdown
    def stop(self) -> None:
        self._keeper.stop()


async def _schema(_request: Request) -> Response:
    """What BentoML's client reads to learn the APIs."""
    return json_response(Fewlabel.schema())  # type: ignore[attr-defined]


routes.add_route("/schema.json", _schema, include_in_schema=False)
Fewlabel.add_asgi_middleware(Gate, routes=routes, settings=settings)  # type: ignore[attr-defined]


def asgi_app() -> ASGIApp:
    """With a gate outside BentoML's middleware too, which then sees only start, stop and probes."""
    return Gate(Fewlabel.to_asgi(), routes, settings)  # type: ignore[attr-defined]
