"""`/metrics` for Prometheus and `/drift` for people."""

from dataclasses import dataclass

import numpy as np
from fastapi import Request, Response
from prometheus_client import Metric, generate_latest
from starlette.concurrency import run_in_threadpool

from fewlabel_service.bodies import new_router
from fewlabel_service.monitoring import gauges
from fewlabel_service.monitoring.traffic import DriftReport
from fewlabel_service.runtime import Runtime, runtime_of

router = new_router("monitoring")


@dataclass(frozen=True)
class _Scrape:
    runtime: Runtime
    records: np.ndarray

    def collect(self) -> list[Metric]:
        runtime, bundle = self.runtime, self.runtime.bundle()
        project = runtime.project if runtime.has_project else None
        report = runtime.traffic.report(self.records, bundle)
        return [
            *runtime.instruments.collect(),
            *gauges.model_and_traffic(bundle, self.records, report),
            *gauges.reviews(project),
            *(gauges.labeling(project) if project else ()),
        ]


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Prometheus metrics. Each is one value for the whole service, whichever worker answers."""
    runtime = runtime_of(request)
    text = await run_in_threadpool(generate_latest, _Scrape(runtime, runtime.traffic.latest()))
    return Response(text, media_type="text/plain; version=0.0.4")


@router.get("/drift")
async def drift(request: Request) -> DriftReport:
    """Whether the latest predictions look like the inputs that the model was made for."""
    runtime = runtime_of(request)
    return runtime.traffic.report(runtime.traffic.latest(), runtime.bundle())
