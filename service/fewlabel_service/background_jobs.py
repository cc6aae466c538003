"""The background work of a worker: following new versions, refitting, embedding, indexing.

Every worker runs it. File locks let one at a time do each job, so any can take over.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from fewlabel_learning.embedding.engines import Threads
from fewlabel_learning.fitting.workspace import Workspace
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.chunks import chunks_of
from fewlabel_models.errors import FewlabelError
from fewlabel_service.api.errors import log_unexpected, logger
from fewlabel_service.monitoring.capture import Capture
from fewlabel_service.monitoring.shadow import Shadowing
from fewlabel_service.runtime import Runtime, at_hand
from fewlabel_store.database.connections import Busy
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import arrivals, catalog
from fewlabel_store.items.erasure import finish_erasing

_TICK_SECONDS = 0.5
_RETRY_SECONDS = 3
_CAPTURE_SECONDS = 3
_QUIET_SECONDS = 3


class Keeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._stopped = threading.Event()
        spawner = multiprocessing.parent_process()  # Known even if it has died already.
        self._parent = spawner.pid if spawner else os.getppid()
        self._embedded_up_to: dict[str, int] = {}
        self._arrived = range(0)

    def start(self) -> None:
        jobs: list[Callable[[], object]] = []
        if self._runtime.has_project:
            jobs += [self._follow_versions, self._refit, self._embed_new_items, self._index]
            jobs += [self._admit_arrivals, self._run_shadows]
        if self._runtime.capture:
            jobs.append(partial(self._store_captured, self._runtime.capture))
        jobs = [partial(self._with_a_model, each) for each in jobs]
        jobs += [self._finish_erasing] * self._runtime.has_project
        for job in [*jobs, self._follow_parent]:
            threading.Thread(target=self._repeat, args=[job], daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if self._runtime.has_project:
            self._runtime.jobs.stop_own()

    def _with_a_model(self, job: Callable[[], object]) -> None:
        if self._runtime.has_model:
            job()

    def _repeat(self, job: Callable[[], object]) -> None:
        while not self._stopped.wait(_TICK_SECONDS):
            if not _attempt(job):
                self._stopped.wait(_RETRY_SECONDS)

    def _for_each(self, tasks: list[ServedModel], job: Callable[[ServedModel], object]) -> None:
        """One task's failure holds up no other."""
        outcomes = [_attempt(partial(job, each)) for each in tasks]
        if not all(outcomes):
            self._stopped.wait(_RETRY_SECONDS)

    def _follow_versions(self) -> None:
        """Loads new encoders, off the event loop."""
        self._for_each(self._runtime.tasks.with_versions(), ServedModel.current)

    def _run_shadows(self) -> None:
        def catch_up(served: ServedModel) -> None:
            self._runtime.shadows.setdefault(served.task.id, Shadowing()).catch_up(served)

        self._for_each(self._runtime.tasks.with_versions(), catch_up)

    def _refit(self) -> None:
        self._for_each(self._runtime.tasks.every(), self._refit_if_due)

    def _refit_if_due(self, served: ServedModel) -> None:
        state = served.registry.serving()
        if state.current:
            if state.names is None or state.task != served.task.name:
                served.registry.record_names()
            if state.revision == served.task.revision:
                return
            # Rest as long as the last fit took, so that steady labeling leaves cores for requests.
            model = at_hand(served)
            rested = time.time() - model.bundle.manifest.created_at.timestamp()
            if 0 <= rested < model.provenance.seconds:
                return
        self._runtime.refit(served, wait=False)

    def _workspaces(self) -> list[Workspace]:
        """Of every encoder that some task may read, the one for search first."""
        models = map(at_hand, self._runtime.tasks.with_versions())
        return list(dict.fromkeys(each for model in models for each in model.lineup.all))

    def _embed_new_items(self) -> None:
        project, spaces = self._runtime.project, self._workspaces()
        if self._runtime.model().provenance.origin.early:
            with project.lock("train", wait=False):  # A run that is under way embeds them.
                pass
        for embedded in (each.embedded for each in spaces):
            version = embedded.encoder.spec.version
            start, end = self._embedded_up_to.get(version, 0), project.facts().next_row
            if start == end:
                continue
            with project.lock("embed", wait=False):
                new = catalog.rows_in(project, SEARCHABLE, start=start)
                for rows in chunks_of(
                    new[~embedded.file.has(new)], embedded.encoder.modality.chunk
                ):
                    if self._workspaces() != spaces or self._stopped.is_set():
                        return
                    embedded.fill(rows, engine=Threads(1))
            self._embedded_up_to[version] = end

    def _admit_arrivals(self) -> None:
        """Once they are embedded and no more are coming, or else each time the project doubles."""
        project, spaces = self._runtime.project, self._workspaces()
        earlier, self._arrived = self._arrived, arrivals.waiting(project)
        done = (self._embedded_up_to.get(each.encoder.spec.version, 0) for each in spaces)
        end = min(self._arrived.stop, *done)
        ready = range(self._arrived.start, end)
        if earlier == self._arrived == ready or len(ready) >= ready.start:
            arrivals.admit(project, ready)
        self._stopped.wait(_QUIET_SECONDS)

    def _index(self) -> None:
        self._runtime.model().lineup.update_indexes(wait=False)
        self._stopped.wait(_RETRY_SECONDS)

    def _store_captured(self, capture: Capture) -> None:
        runtime = self._runtime
        decode = runtime.bundle().encoder.modality.from_wire
        states = [runtime.drift(each).state for each in runtime.everyone().values()]
        capture.store(runtime.project, decode, drifting="drifting" in states)
        self._stopped.wait(_CAPTURE_SECONDS)

    def _finish_erasing(self) -> None:
        finish_erasing(self._runtime.project)
        self._runtime.jobs.forget_old()
        self._stopped.wait(_RETRY_SECONDS)

    def _follow_parent(self) -> None:
        """A killed supervisor cannot end its workers, and they would keep the port."""
        if os.getppid() != self._parent:
            self.stop()
            os.kill(os.getpid(), signal.SIGTERM)


def _attempt(job: Callable[[], object]) -> bool:
    """Whether it went without a failure."""
    try:
        with suppress(Busy):
            job()
    except (FewlabelError, OSError) as error:
        logger.error("Background work failed and will be retried: %s", error)
    except Exception as error:
        log_unexpected(error)
    else:
        return True
    return False
