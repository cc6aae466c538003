"""Turning a fit into a model version, and deciding whether it is served. No torch."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from fewlabel_learning.fitting.candidate import Candidate, fit
from fewlabel_learning.versions import pointer
from fewlabel_learning.versions.promotion import Verdict, judge
from fewlabel_learning.versions.registry import prune
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.runtime.bundle import write_bundle
from fewlabel_models.runtime.manifest import Manifest


@dataclass(frozen=True)
class Outcome:
    """`model_version` is the version being served; `promoted` is about the latest candidate."""

    model_version: str
    promoted: bool
    reason: str

    @classmethod
    def of(cls, state: pointer.Serving) -> "Outcome":
        return cls(state.require_current(), state.promoted, state.reason)


def refit(
    served: ServedModel,
    *,
    wait: bool = True,
    watch: Callable[[Callable[[], Outcome]], Outcome] = operator.call,
) -> Outcome:
    """Fit a head on every stored label, unless that has been done already.

    `watch` is given the work to run, if there is any, so that it can time it.
    """
    project = served.project
    with project.lock(pointer.LOCK, wait=wait):
        state = pointer.serving(project)
        revision = project.facts().revision
        # An old version promoted by hand stays until labels change, or someone waits for a refit.
        outdated = wait and state.promoted and served.current().provenance.revision != revision
        if state.revision == revision and not outdated:
            return Outcome.of(state)
        return watch(lambda: _fit_and_publish(served.current()))


def _fit_and_publish(model: Model) -> Outcome:
    candidate = fit(model.workspace, model.provenance.origin, "refit")
    return Outcome.of(publish(candidate, model.bundle.encoder_files, model))


def publish(
    candidate: Candidate,
    encoder_files: list[Path],
    served: Model | None,
    verdict: Verdict | None = None,
) -> pointer.Serving:
    """Store the candidate, and serve it if it passes, or if a given `verdict` says so.

    The caller holds `pointer.LOCK`.
    """
    workspace, learned = candidate.material.workspace, candidate.learned
    project = workspace.project
    state, name = pointer.serving(project), pointer.next_name(project)
    verdict = verdict or judge(candidate, served)
    if state.held:
        verdict = Verdict(False, pointer.hold_reason(state.current))
    manifest = Manifest(
        model_version=name,
        encoder_version=workspace.encoder.spec.version,
        created_at=datetime.now(UTC),
        classes=candidate.material.known.classes if learned else [],
        threshold=learned.threshold if learned else 1.0,
        vector_columns=project.facts().vector_columns or [],
        provenance=candidate.provenance.model_dump(mode="json"),
    )
    head = learned.head if learned else None
    project.confirm_lock(pointer.LOCK)  # A fit is long enough to lose it.
    write_bundle(project.versions / name, manifest, encoder_files, head, candidate.reference)
    state = replace(state, promoted=verdict.promote, reason=verdict.reason)
    if verdict.promote:
        state = replace(state, history=[*state.history, name])
    else:
        override = f"To serve it anyway: `fewlabel models promote {name}`."
        state = replace(state, reason=f"{verdict.reason} {override}")
    # A rejected `train` had other settings, so the served ones are still to be tried on the labels.
    if verdict.promote or candidate.provenance.trigger == "refit":
        state = replace(state, revision=candidate.provenance.revision)
    pointer.save(project, state)
    prune(project)
    return state
