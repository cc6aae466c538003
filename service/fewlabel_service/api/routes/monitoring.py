"""`/metrics` for Prometheus and `/drift` for people."""

from dataclasses import dataclass

from fastapi import Request, Response
from prometheus_client import Metric, generate_latest
from starlette.concurrency import run_in_threadpool

from fewlabel_models.replies import Drift
from fewlabel_service.api.bodies import new_router
from fewlabel_service.monitoring import gauges
from fewlabel_service.runtime import Runtime, runtime_of

router = new_router("monitoring")


@dataclass(frozen=True)
class _Scrape:
    runtime: Runtime

    def collect(self) -> list[Metric]:
        runtime, bundle = self.runtime, self.runtime.bundle()
        project = runtime.project if runtime.has_project else None
        recent = runtime.traffic.window.read()
        report = runtime.traffic.report(recent, bundle)
        return [
            *runtime.instruments.collect(),
            *gauges.model_and_traffic(bundle, recent.scores, report),
            *gauges.store(project),
        ]


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Prometheus metrics. Each is one value for the whole service, whichever worker answers."""
    runtime = runtime_of(request)
    runtime.traffic.flush()
    text = await run_in_threadpool(generate_latest, _Scrape(runtime))
    return Response(text, media_type="text/plain; version=0.0.4")


@router.get("/drift")
async def drift(request: Request) -> Drift:
    """Whether the latest predictions look like the inputs that the model was made for."""
    runtime = runtime_of(request)
    runtime.traffic.flush()
    return await run_in_threadpool(runtime.drift)
