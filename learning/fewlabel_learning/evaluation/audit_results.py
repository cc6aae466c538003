"""What the audit's answers say about a model: its sample, and the verdict on the promise."""

import numpy as np

from fewlabel_learning.queue.audit_interest import audit_interest
from fewlabel_learning.versions.served import Model
from fewlabel_models.answers import Answer
from fewlabel_models.replies import Promise
from fewlabel_models.runtime.classified import Classified
from fewlabel_models.statistics.intervals import audit_weights
from fewlabel_models.statistics.promise import Outlook, check_promise
from fewlabel_models.statistics.sample import Sample, sample_of
from fewlabel_store.labels import audit
from fewlabel_store.labels.snapshot import Snapshot


def audited_sample(
    model: Model, rows: np.ndarray, truth: list[Answer], chances: np.ndarray
) -> Sample:
    """The model's answers for stored items, beside people's."""
    usable, found = _classified(model, rows)
    said = [truth[at] for at in np.flatnonzero(usable)]
    return sample_of(said, found, model.class_names(), audit_weights(chances[usable]))


def validation_sample(model: Model, known: Snapshot) -> Sample:
    audited = known.validation
    return audited_sample(model, audited.rows, known.said(audited), audited.chances)


def accepted_among(model: Model, rows: np.ndarray) -> np.ndarray:
    usable, found = _classified(model, rows)
    usable[usable] = found.accepted
    return usable


def validation_promise(model: Model, known: Snapshot) -> Promise | None:
    if model.bundle.head is None:
        return None
    interest = audit_interest(model)
    with model.task.read() as connection:
        waiting = np.array(audit.order(connection, model.task, interest), np.int64)
        reserved = audit.reserved(connection, model.task.id)
    counting = np.isin(waiting, [each.row for each in reserved if each.split == "validation"])
    counting[counting] = accepted_among(model, waiting[counting])
    pool = model.provenance.pool
    return check_promise(
        validation_sample(model, known),
        known.target_precision,
        skipped=accepted_among(model, known.skipped),
        outlook=Outlook(counting, pool.accepted / pool.unlabeled if pool and pool.unlabeled else 1),
    )


def _classified(model: Model, rows: np.ndarray) -> tuple[np.ndarray, Classified]:
    """Which of `rows` have a vector, and the model's answers for those."""
    usable = model.workspace.embedded.file.has(rows)
    return usable, model.bundle.classify(model.as_served(rows[usable]))
