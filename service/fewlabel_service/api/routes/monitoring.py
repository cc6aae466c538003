"""`/metrics` for Prometheus and `/drift` for people."""

from dataclasses import dataclass

from fastapi import Request, Response
from prometheus_client import Metric, generate_latest
from starlette.concurrency import run_in_threadpool

from fewlabel_models.replies import Drift
from fewlabel_service.api.bodies import TaskQuery, new_router
from fewlabel_service.monitoring import gauges
from fewlabel_service.runtime import Answering, Runtime, runtime_of

router = new_router("monitoring")


@dataclass(frozen=True)
class _Scrape:
    runtime: Runtime
    tasks: dict[str, Answering]

    def collect(self) -> list[Metric]:
        runtime, names = self.runtime, {each.id: name for name, each in self.tasks.items()}
        found = list(runtime.instruments.collect())
        for task_id, bundle in self.tasks.values():
            recent = runtime.traffic(task_id).window.read()
            report = runtime.traffic(task_id).report(recent, bundle)
            found += gauges.of_task(
                task_id, gauges.model_and_traffic(bundle, recent.scores, report)
            )
        found += gauges.store(runtime.project if runtime.has_project else None, names)
        return gauges.named(found, names)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """Prometheus metrics. Each is one value for the whole service, whichever worker answers."""
    runtime = runtime_of(request)
    tasks = runtime.everyone()
    for each in tasks.values():
        runtime.traffic(each.id).flush()
    text = await run_in_threadpool(generate_latest, _Scrape(runtime, tasks))
    return Response(text, media_type="text/plain; version=0.0.4")


@router.get("/drift")
async def drift(request: Request, task: TaskQuery = None) -> Drift:
    """Whether the latest predictions look like the inputs that the model was made for."""
    runtime = runtime_of(request)
    asked = runtime.answering(task)
    runtime.traffic(asked.id).flush()
    return await run_in_threadpool(runtime.drift, asked)
