"""From what a notebook holds to inputs, and between its labels and class names."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from fewlabel.client.inputs import blaming
from fewlabel_models.answers import Answer
from fewlabel_models.modalities.inputs import Input, Kind, modality_of
from fewlabel_models.modalities.modality import file_modalities
from fewlabel_store.labels.classes import tidy

_SETS = (list, tuple, set, frozenset, np.ndarray)


def rows_of(X: Any) -> list[Any] | None:
    """Each row's text, path or image. None if X is a matrix, which scikit-learn checks."""
    if isinstance(X, str | bytes):
        raise ValueError("X is one input. Pass a list of them.")
    if hasattr(X, "tocsr") or not isinstance(X, Iterable):
        return None
    rows = list(np.asarray(X) if hasattr(X, "columns") else X)
    first = rows[0] if rows else 0
    if isinstance(first, np.ndarray) and first.ndim > 1 and first.dtype == np.uint8:
        return list(map(Image.fromarray, rows))
    if isinstance(first, _SETS) and any(isinstance(cell, str) for cell in first):
        return ["\n".join(str(cell) for cell in row if not is_blank(cell)) for row in rows]
    return None if isinstance(first, (Real, complex, *_SETS)) else rows


def kind_of(rows: Sequence[Any]) -> Kind:
    first = rows[0]
    if isinstance(first, str | os.PathLike):
        for modality in file_modalities():
            if Path(first).suffix.lower() in modality.suffixes and os.path.isfile(first):  # noqa: PTH113
                return modality.kind
        return "text"
    for modality in file_modalities() if isinstance(first, bytes) else ():
        if modality.recognises(first):
            return modality.kind
    return "image"


def inputs_of(kind: Kind, rows: Iterable[Any]) -> list[Input]:
    inputs = []
    for at, row in enumerate(rows):
        with blaming("X", at):
            inputs.append(modality_of(kind).from_python(str(row) if isinstance(row, str) else row))
    return inputs


def is_blank(cell: Any) -> bool:
    """None, NaN, or pandas' NA."""
    return (
        cell is None or type(cell).__name__ == "NAType" or (isinstance(cell, Real) and cell != cell)
    )


def _is_matrix_of_lists(y: Any) -> bool:
    """Rows of one length that hold only 0 and 1, with a repeat that no set of tags could have."""
    if not isinstance(y, list) or not all(isinstance(row, list | np.ndarray) for row in y):
        return False
    one_length, binary = len(set(map(len, y))) == 1, all(set(row) <= {0, 1} for row in y)
    return one_length and binary and any(len(set(row)) < len(row) for row in y)


@dataclass
class Labels:
    """`names` has the class name of each label. `none` is the label for "none of these"."""

    none: Any = None
    names: dict[Any, str] = field(default_factory=dict)
    tags: bool = False
    as_matrix: bool = False

    def answers(self, y: Any) -> list[Answer | None]:
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if _is_matrix_of_lists(y):
            y = np.array(y)
        if getattr(y, "ndim", len(getattr(y, "shape", ()))) == 2 and y.shape[1] > 1:
            self.tags = self.as_matrix = True
            self.declare(range(y.shape[1]))
            cells = [
                None if any(map(is_blank, row)) else np.flatnonzero(row) for row in np.asarray(y)
            ]
        else:
            cells = self._cells(y)
        given = [each for each in cells if not is_blank(each)]
        self.tags |= any(isinstance(each, _SETS) for each in given)
        if not self.tags and given:
            with warnings.catch_warnings():  # Here it is usual that most labels are distinct.
                warnings.filterwarnings("ignore", "The number of unique classes")
                check_classification_targets(np.array(given))
        return [None if is_blank(each) else self._answer(each) for each in cells]

    def declare(self, labels: Iterable[Any]) -> list[str]:
        """Labels that differ only in case or type stay apart."""
        found = []
        for label in (each.item() if isinstance(each, np.generic) else each for each in labels):
            if label not in self.names and label != self.none:
                name, taken = tidy(str(label)), {each.casefold() for each in self.names.values()}
                self.names[label] = f"{name} ({len(taken)})" if name.casefold() in taken else name
            found += [self.names[label]] if label in self.names else []
        return found

    def _cells(self, y: Any) -> list[Any]:
        if getattr(y, "ndim", 1) == 2 or not isinstance(y, Iterable):
            return list(column_or_1d(y, warn=True))
        cells = y.to_list() if hasattr(y, "to_list") else list(y)
        lone = all(isinstance(e, list) and len(e) == 1 and isinstance(e[0], Real) for e in cells)
        return list(column_or_1d(cells, warn=True)) if cells and lone else cells

    def _answer(self, cell: Any) -> Answer:
        names = self.declare(cell if isinstance(cell, _SETS) else [cell])
        return Answer.of(names if self.tags else min(names, default=None))
