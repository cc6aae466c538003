"""The BentoML service. `fewlabel serve` and `bentoml serve` both run this."""

import bentoml
from starlette.types import ASGIApp

from fewlabel_models.cores import usable_cores
from fewlabel_service.api.app import create_app
from fewlabel_service.api.gate import Gate
from fewlabel_service.background_jobs import Keeper
from fewlabel_service.runtime import Runtime
from fewlabel_service.settings import ServiceSettings
from fewlabel_service.tuning import tune_worker

settings = ServiceSettings()
routes = create_app()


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
    def __init__(self) -> None:
        routes.state.runtime = Runtime(settings)
        self._keeper = Keeper(routes.state.runtime)
        tune_worker()
        self._keeper.start()

    @bentoml.on_shutdown
    def stop(self) -> None:
        self._keeper.stop()


Fewlabel.add_asgi_middleware(Gate, routes=routes, settings=settings)  # type: ignore[attr-defined]


def asgi_app() -> ASGIApp:
    """With a gate outside BentoML's middleware too, which then sees only start, stop and probes."""
    return Gate(Fewlabel.to_asgi(), routes, settings)  # type: ignore[attr-defined]
