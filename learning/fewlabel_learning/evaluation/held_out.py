"""Scoring a model on a labeled file, or on the project's test labels."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from fewlabel_learning.embedding.embedded_source import embed_source
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.atomic import write_text
from fewlabel_models.errors import Conflict, InvalidInput
from fewlabel_models.progress import SILENT, Progress
from fewlabel_models.runtime.bundle import Bundle
from fewlabel_models.statistics.scores import Scores, score
from fewlabel_store.files.sources.records import Record, Source
from fewlabel_store.items.copies import count_fitted_copies
from fewlabel_store.labels.classes import canonical_names, current_names
from fewlabel_store.labels.snapshot import final_labels
from fewlabel_store.project import Project


@dataclass(frozen=True)
class Evaluation:
    model_version: str
    scores: Scores
    notes: list[str]
    scored_before: int | None = None  # For the test labels: how often they were scored already.


def evaluate_source(
    bundle: Bundle, source: Source, project: Project | None, progress: Progress = SILENT
) -> Evaluation:
    bundle.require_head()
    truth: list[str] = []
    top, confidence, left_out, copies, none = [], [], 0, 0, 0
    for chunk in embed_source(bundle.encoder, source, progress):
        records = [each for each in chunk.entries if isinstance(each, Record)]
        answered = {at: each.answer for at, each in enumerate(records) if each.answer is not None}
        labeled = _in_a_class(answered)
        found = bundle.classify(chunk.vectors[list(labeled)])
        truth += labeled.values()
        top.append(found.top)
        confidence.append(found.confidence)
        left_out += len(chunk.entries) - len(answered)
        none += len(answered) - len(labeled)
        if project is not None:
            copies += count_fitted_copies(project, [records[at].input for at in labeled])
    if not truth:
        raise InvalidInput(
            "No item has a label to score against. Name the column with --label-column, "
            "or put images in one subfolder per class."
        )
    classes = bundle.manifest.classes
    if project is not None:
        truth = current_names(project.task(), truth)
    truth = canonical_names(truth, classes)
    notes = []
    if left_out:
        notes.append(f"{left_out} rows were unreadable or had no label, and are not scored.")
    if none:
        notes.append(f'{none} items are answered "none of these", and are not scored.')
    if unknown := sorted(set(truth) - set(classes)):
        notes.append(f"The model lacks {len(unknown)} of these classes, such as {unknown[0]!r}.")
    if copies:
        notes.append(f"{copies} of these items are also in the training pool, which flatters it.")
    predicted = [classes[at] for at in np.concatenate(top)]
    return Evaluation(bundle.version, score(truth, predicted, np.concatenate(confidence)), notes)


def _in_a_class(answers: dict[int, Answer]) -> dict[int, str]:
    return {key: each.label for key, each in answers.items() if each.label is not None}


def score_rows(model: Model, labels: dict[int, str]) -> Scores | None:
    """The model's scores on stored items, given their labels by row."""
    rows = np.array(list(labels), np.int64)
    rows = rows[model.workspace.embedded.fill(rows)]
    if not len(rows):
        return None
    found = model.bundle.classify(model.workspace.embedded.file.read(rows))
    classes = model.class_names()
    return score([labels[row] for row in rows], [classes[at] for at in found.top], found.confidence)


def evaluate_final(model: Model) -> Evaluation:
    """Score the test labels, and keep count: each look makes them less of a test."""
    project = model.project
    scores = score_rows(model, _in_a_class(final_labels(model.task).answers))
    if scores is None:
        raise Conflict(
            'There are no test labels. Label items from /next-to-label with purpose "audit", '
            "or run `fewlabel add FILE --split test`."
        )
    log = project.folder / "final-evaluations.json"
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
    return Evaluation(model.bundle.version, scores, notes, len(earlier))
