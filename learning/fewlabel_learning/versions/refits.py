"""Turning a fit into a model version, and deciding whether it is served. No torch."""

import operator
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from fewlabel_learning.fitting.candidate import Candidate, fit
from fewlabel_learning.versions.promotion import judge
from fewlabel_learning.versions.registry import FITTING, Registry, Serving, Verdict
from fewlabel_learning.versions.served import Model, ServedModel
from fewlabel_models.heads.learner import LearnSettings
from fewlabel_models.replies import Outcome
from fewlabel_models.runtime.bundle import write_bundle
from fewlabel_models.runtime.manifest import Manifest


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
    with project.lock(FITTING, wait=wait):
        state = served.registry.serving()
        if state.current is None and not served.task.is_first:
            return watch(lambda: _first_head(served))
        if wait:
            served.current().lineup.admit_arrivals()
        revision = served.task.revision
        # An old version promoted by hand stays until labels change, or someone waits for a refit.
        outdated = wait and state.promoted and served.current().provenance.revision != revision
        if state.revision == revision and not outdated:
            return state.outcome
        return watch(lambda: _new_head(served.current()))


def refit_with(served: ServedModel, learn: dict[str, Any]) -> Outcome:
    """Fit a head on the served encoder, with the settings that `learn` changes."""
    with served.project.lock(FITTING):
        return _new_head(served.current(), learn)


def _first_head(served: ServedModel) -> Outcome:
    """A new task starts on the encoders that the first task has."""
    lineup = ServedModel(served.project, shelf=served.shelf).current().lineup
    settings = lineup.origin.settings.model_copy(update={"learn": LearnSettings()})
    candidate = fit(lineup, served.task, settings, "refit")
    return publish(candidate, judge(candidate, None), None).outcome


def _new_head(model: Model, learn: dict[str, Any] | None = None) -> Outcome:
    settings = model.provenance.origin.settings
    if learn:
        settings = settings.model_copy(update={"learn": settings.updated({"learn": learn}).learn})
    trigger: Literal["train", "refit"] = "train" if learn else "refit"
    candidate = fit(model.lineup, model.task, settings, trigger, model.workspace)
    return publish(candidate, judge(candidate, model), model.bundle.folder.name).outcome


def publish(candidate: Candidate, verdict: Verdict, instead_of: str | None) -> Serving:
    """`verdict` compares the candidate with version `instead_of`. The caller holds `FITTING`."""
    workspace, learned, made = candidate.material.workspace, candidate.learned, candidate.provenance
    lineup, cascaded = candidate.lineup, candidate.cascaded
    files = {each.encoder.spec.version: lineup.files(each) for each in (lineup.first, workspace)}

    def write(folder: Path) -> None:
        manifest = Manifest(
            model_version=folder.name,
            task=candidate.task.name,
            task_kind=candidate.material.known.kind,
            encoder_version=lineup.first.encoder.spec.version,
            head_encoder_version=workspace.encoder.spec.version,
            created_at=datetime.now(UTC),
            classes=candidate.material.known.classes if learned else [],
            threshold=learned.thresholds.min() if learned else 1.0,
            class_thresholds=learned.thresholds.tolist() if learned else [],
            vector_columns=workspace.project.facts().vector_columns or [],
            cascade=cascaded.cascade.gate if cascaded else None,
            provenance=made.model_dump(mode="json"),
        )
        head = learned.head if learned else None
        student = cascaded.student_file if cascaded else None
        write_bundle(folder, manifest, files, head, candidate.reference, student)

    # A rejected `train` had other settings, so the served ones are still to be tried on the labels.
    revision = made.revision if verdict.promote or made.trigger == "refit" else None
    registry = Registry(workspace.project, candidate.task)
    return registry.publish(write, verdict, instead_of=instead_of, revision=revision)
