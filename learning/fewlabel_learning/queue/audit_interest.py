"""Which reserved items tell most about the promise. The audit's weights undo this preference."""

import numpy as np

from fewlabel_learning.versions.served import Model
from fewlabel_models.heads.linear import LinearHead
from fewlabel_store.labels import audit

_LEAST = 0.15  # Even a sure "none" is asked about, to find the items that the model misses.
_TEST_HALF = 0.5  # Its answers settle nothing until `evaluate --final`.


def audit_interest(model: Model) -> audit.Interest:
    """An item counts fully from an even chance of belonging to a class."""
    with model.task.read() as connection:
        reserved = audit.reserved(connection, model.task.id)
    rows, file = np.array([each.row for each in reserved], np.int64), model.workspace.embedded.file
    interest = np.array([_TEST_HALF if each.split == "test" else 1.0 for each in reserved])
    if isinstance(head := model.bundle.head, LinearHead) and head.parts:
        embedded = file.has(rows)
        none = head.answers(file.read(rows[embedded]))[:, -1]
        interest[embedded] *= np.clip(2 * (1 - none), _LEAST, 1)
    return dict(zip(rows.tolist(), interest.tolist(), strict=True))
