"""The BentoML service. `fewlabel serve` and `bentoml serve` both run this."""

import gc
import sys

import bentoml
from starlette.types import ASGIApp
from threadpoolctl import threadpool_limits

from fewlabel_models.cores import usable_cores
from fewlabel_service.app import create_app
from fewlabel_service.gate import Gate
from fewlabel_service.keeper import Keeper
from fewlabel_service.runtime import Runtime
from fewlabel_service.settings import ServiceSettings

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
        threadpool_limits(1)  # There is a worker for each core already.
        routes.state.runtime = Runtime(settings)
        self._keeper = Keeper(routes.state.runtime)
        self._keeper.start()
        # Neither a thread's Python code nor a full collection may hold up a request for long.
        sys.setswitchinterval(0.0002)
        gc.freeze()

    @bentoml.on_shutdown
    def stop(self) -> None:
        self._keeper.stop()


Fewlabel.add_asgi_middleware(Gate, routes=routes, settings=settings)  # type: ignore[attr-defined]


def asgi_app() -> ASGIApp:
    """With a gate outside BentoML's middleware too, which then sees only start, stop and probes."""
    return Gate(Fewlabel.to_asgi(), routes, settings)  # type: ignore[attr-defined]
