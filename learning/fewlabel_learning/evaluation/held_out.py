"""Scoring a model on a labeled file, or on the project's test labels."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from fewlabel_learning.embedding.embedded_source import embed_source
from fewlabel_learning.evaluation.audit_results import accepted_among, audited_sample
from fewlabel_learning.fitting.provenance import Provenance
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.atomic import write_text
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.replies import Promise
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.statistics.promise import check_promise
from fewlabel_models.statistics.sample import sample_of
from fewlabel_models.statistics.scores import Scores, score
from fewlabel_store.files.sources.records import Record, Source
from fewlabel_store.items.copies import count_fitted_copies
from fewlabel_store.labels.classes import canonical_names, current_names
from fewlabel_store.labels.snapshot import final_labels
from fewlabel_store.labels.tasks import Task


@dataclass(frozen=True)
class Evaluation:
    model_version: str
    scores: Scores
    promise: Promise
    notes: list[str]
    scored_before: int | None = None  # For the test labels: how often they were scored already.


def evaluate_source(
    bundle: Bundle, source: Source, task: Task | None, progress: Progress = SILENT
) -> Evaluation:
    bundle.require_head()
    truth: list[Answer] = []
    found, left_out, copies = [], 0, 0
    for chunk in embed_source(bundle.reader, source, progress):
        records = [each for each in chunk.entries if isinstance(each, Record)]
        answered = {at: each.answer for at, each in enumerate(records) if each.answer is not None}
        found.append(bundle.classify(chunk.vectors[list(answered)]))
        truth += answered.values()
        left_out += len(chunk.entries) - len(answered)
        if task is not None:
            copies += count_fitted_copies(task.project, [records[at].input for at in answered])
    if not truth:
        raise InvalidInput(
            "No item has a label to score against. Name the column with --label-column, "
            "or put images in one subfolder per class."
        )
    classes, target = bundle.manifest.classes, Provenance.of(bundle.manifest).target_precision
    given = list(dict.fromkeys(name for each in truth for name in sorted(each.classes)))
    if task is not None:
        target = task.target_precision
    spelt = canonical_names(current_names(task, given) if task else given, classes)
    names = dict(zip(given, spelt, strict=True))
    notes = []
    if left_out:
        notes.append(f"{left_out} rows were unreadable or had no label, and are not scored.")
    if unknown := sorted(set(spelt) - set(classes)):
        notes.append(f"The model lacks {len(unknown)} of these classes, such as {unknown[0]!r}.")
    if copies:
        notes.append(f"{copies} of these items are also in the training pool, which flatters it.")
    notes += source.notes
    truth = [replace(each, classes=frozenset(names[n] for n in each.classes)) for each in truth]
    sample = sample_of(truth, Classified.joined(found), classes)
    return Evaluation(bundle.version, score(sample, target), check_promise(sample, target), notes)


def evaluate_final(model: Model) -> Evaluation:
    """Score the test labels, and keep count: each look makes them less of a test."""
    project, final, target = model.project, final_labels(model.task), model.task.target_precision
    model.workspace.embedded.fill(rows := np.array(list(final.answers), np.int64))
    truth = list(final.answers.values())
    sample = audited_sample(model, rows, truth, np.array([final.chances[row] for row in rows]))
    if not len(sample.truth):
        raise Conflict(
            'There are no test labels. Label items from /next-to-label with purpose "audit", '
            "or run `fewlabel add FILE --split test`."
        )
    scores = score(sample, target)
    promise = check_promise(sample, target, skipped=accepted_among(model, final.skipped))
    home = project.folder if model.task.is_first else model.task.folder(project.versions)
    log = home / "final-evaluations.json"
    with project.lock("evaluate"):
        earlier = json.loads(log.read_text()) if log.exists() else []
        now = {"at": datetime.now(UTC).isoformat(), "model_version": model.bundle.version}
        write_text(log, json.dumps([*earlier, now | {"accuracy": scores.accuracy}], indent=2))
    notes = model.provenance.origin.caveats(project.facts().recalled)
    if earlier:
        notes.append(
            f"The test labels were scored before ({len(earlier)}×, last with "
            f"{earlier[-1]['model_version']}). If that guided any choice, this score is optimistic."
        )
    return Evaluation(model.bundle.version, scores, promise, notes, len(earlier))
