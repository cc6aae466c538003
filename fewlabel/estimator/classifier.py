"""A scikit-learn estimator over a project of its own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from fewlabel.estimator.columns import Labels, inputs_of, is_blank, kind_of, rows_of
from fewlabel.estimator.remembered import REMEMBERED
from fewlabel.estimator.scratch_project import ScratchProject
from fewlabel_learning.backup import back_up
from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_learning.queue.offers import next_to_label
from fewlabel_learning.versions.export import export_bundle
from fewlabel_learning.versions.refits import refit
from fewlabel_models.answers import Answer
from fewlabel_models.chunks import batches
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.runtime.classified import Classified, Tagged
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history, leases
from fewlabel_training.train import train

_ANNOTATOR = "import"
_ADDED_AT_ONCE = 5000


class Classifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns from texts, images, sounds or rows of numbers, of which only a few need a label.

    In `y`, None is unlabeled and a list is a set of tags. `classes` declares labels that nobody has
    given yet, so that their names can speak for them. The label `none` means "none of these".
    `backbone` and `seed` are those of `fewlabel train`.
    """

    def __init__(
        self,
        *,
        backbone: str | None = None,
        classes: Sequence[Any] | None = None,
        none: Any = None,
        target_precision: float = 0.95,
        seed: int = 0,
    ) -> None:
        self.backbone, self.classes, self.none = backbone, classes, none
        self.target_precision, self.seed = target_precision, seed

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` may be left out if `classes` are declared."""
        return self._fit(X, y, self.classes)

    def partial_fit(self, X: Any, y: Any, classes: Sequence[Any] | None = None) -> Self:
        """Take in new answers, and refit the head. An input seen before is the same item."""
        if not self.__sklearn_is_fitted__():
            return self._fit(X, y, self.classes if classes is None else classes)
        served, inputs, answers = self._home.served, self._inputs(X), self._labels.answers(y)
        check_consistent_length(inputs, answers)
        self._declare(classes)
        ids = [catalog.id_of(served.project, each) for each in inputs]
        new = [at for at, each in enumerate(ids) if each is None]
        with _as_value_errors():
            self._add([inputs[at] for at in new], [answers[at] for at in new])
            known = {each: said for each, said in zip(ids, answers, strict=True) if each and said}
            given = [history.Given(e, Answer.of(a.label, _ANNOTATOR)) for e, a in known.items()]
            history.record(served.task, given)
        refit(served)
        return self._fitted()

    def next_to_label(self, count: int = 10) -> np.ndarray:
        """The positions in X of the items most worth labeling. `partial_fit` adds to the end."""
        check_is_fitted(self)
        model = self._home.served.current()
        offers = next_to_label(model, count, _ANNOTATOR, purpose="train").offers
        leases.release(model.task, _ANNOTATOR)
        return np.array([int(each.item.id) for each in offers], np.int64)

    def predict(self, X: Any) -> np.ndarray:
        """For tags: a list for each row, or a matrix of 0 and 1 if `y` was one."""
        check_is_fitted(self)
        if len(self.classes_) == 1 and not self._labels.tags:
            return self.classes_.repeat(len(self._inputs(X)))
        found = self._classified(X)
        if not isinstance(found, Tagged):
            return self.classes_[self._by_label(found.probabilities).argmax(axis=1)]
        chosen = self._by_label(np.c_[found.chosen, np.zeros(len(found.chosen))]) > 0
        if self._labels.as_matrix:
            return chosen.astype(int)
        return np.fromiter((self.classes_[row].tolist() for row in chosen), object, len(chosen))

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. Those of tags are independent."""
        found = self._classified(X)
        shares = self._by_label(found.probabilities)
        return shares if self._labels.tags else shares / shares.sum(axis=1, keepdims=True)

    def accepted(self, X: Any) -> np.ndarray:
        """Marks the predictions that are sure enough for `target_precision`."""
        return self._classified(X).accepted

    def transform(self, X: Any) -> np.ndarray:
        """The vectors that `/embed` would give."""
        check_is_fitted(self)
        return self._vectors(self._home.served.current().bundle.embedder, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labeled rows. With tags, a row is right if all of its tags are."""
        found, labels = self._classified(X), Labels(self.none, dict(self._labels.names))
        labels.tags, names = self._labels.tags, self._home.served.current().class_names()
        pairs = list(zip(found.labels(names), labels.answers(y), strict=True))
        right = [truth and Answer.of(said).classes == truth.classes for said, truth in pairs]
        given = np.array([not is_blank(each) for each in right])
        weights = None if sample_weight is None else np.asarray(sample_weight)[given]
        return (
            float(np.average(np.array(right, float)[given], weights=weights))
            if given.any()
            else np.nan
        )

    def save_project(self, folder: str | os.PathLike[str]) -> None:
        """For `fewlabel serve --project FOLDER`. An item's id is its position in X."""
        check_is_fitted(self)
        back_up(self._home.project, Path(folder))

    def save_bundle(self, folder: str | os.PathLike[str]) -> None:
        """For `fewlabel serve --bundle FOLDER` and `fewlabel.Model`."""
        check_is_fitted(self)
        export_bundle(self._home.served.registry, Path(folder), None, every_task=True)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.classifier_tags.multi_label = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit(self, X: Any, y: Any, declared: Sequence[Any] | None) -> Self:
        self.__dict__.pop("classes_", None)
        self._kind = kind_of(rows) if (rows := rows_of(X)) else "vector"
        inputs, self._labels = (
            self._inputs(X if rows is None else rows, reset=True),
            Labels(self.none),
        )
        answers = self._labels.answers(
            [None] * len(inputs) if y is None and declared is not None else y
        )
        check_consistent_length(inputs, answers)
        self._home = ScratchProject()
        task = self._home.served.task
        with _as_value_errors():
            task.set_kind("tags" if self._labels.tags else "class")
            task.set_target_precision(self.target_precision)
            classes.introduce(task, self._labels.names.values())
            self._declare(declared)
            self._add(inputs, answers)
            settings = TrainSettings().updated({"backbone": self.backbone, "seed": self.seed})
            train(self._home.project, settings, engine=REMEMBERED, early=False)
        return self._fitted()

    def _fitted(self) -> Self:
        none = [] if self.none is None or self._labels.tags else [self.none]
        self.classes_ = np.array(sorted([*self._labels.names, *none]))
        return self

    def _declare(self, labels: Sequence[Any] | None) -> None:
        if labels is not None:
            classes.declare(self._home.served.task, self._labels.declare(labels))

    def _add(self, inputs: Sequence[Input], answers: Sequence[Answer | None]) -> None:
        project = self._home.project
        numbered = enumerate(zip(inputs, answers, strict=True), project.facts().next_row)
        records = (Record(f"X[{at}]", each, str(at), said) for at, (each, said) in numbered)
        for batch in batches(records, _ADDED_AT_ONCE):
            add_records(project, self._kind, batch, all_or_none=True)

    def _inputs(self, X: Any, reset: bool = False) -> list[Input]:
        if self._kind == "vector":
            return list(validate_data(self, X, reset=reset, dtype=np.float32))
        if (rows := rows_of(X)) is None:
            raise ValueError(f"This classifier reads {self._kind}s, and X holds none.")
        with _as_value_errors():
            return inputs_of(self._kind, rows)

    def _vectors(self, encoder: Encoder, X: Any) -> np.ndarray:
        lineup = self._home.served.current().provenance.origin.lineup
        base = next(each.base for each in lineup if each.version == encoder.spec.version)
        with _as_value_errors():
            return REMEMBERED.embed(encoder, str(base), self._inputs(X))

    def _classified(self, X: Any) -> Classified:
        check_is_fitted(self)
        bundle = self._home.served.current().bundle
        if bundle.head is None:
            raise ValueError("It has seen one class at most. Give it two different labels first.")
        return bundle.classify(bundle.as_served(self._inputs(X), self._vectors(bundle.encoder, X)))

    def _by_label(self, columns: np.ndarray) -> np.ndarray:
        """From the model's classes and then "none", to `classes_`."""
        place = {name: at for at, name in enumerate(self._home.served.current().class_names())}
        found = np.zeros((len(columns), len(self.classes_)))
        for at, label in enumerate(self.classes_.tolist()):
            if (
                column := place.get(self._labels.names[label]) if label != self.none else -1
            ) is not None:
                found[:, at] = columns[:, column]
        return found


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise ValueError(str(error)) from None
