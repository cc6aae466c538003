"""A typed client for a running server."""

import base64
import copy
import os
import uuid
from collections.abc import Collection, Iterable, Mapping, Set
from typing import Any, Self, TypeVar

import httpx
import numpy as np
import orjson
from pydantic import BaseModel

from fewlabel.client.batches import Batcher
from fewlabel.client.connection import Connection, to_json
from fewlabel.client.inputs import Given, Name, NewItem, Scalar, listed, listed_inputs
from fewlabel.client.results import Embeddings, Prediction, TagPrediction, with_version
from fewlabel_models.errors import InvalidInput
from fewlabel_models.replies import (
    MOST_EXPLAINED,
    Added,
    ClassSummary,
    Comparison,
    Drift,
    FeedbackTaken,
    Hit,
    MachineSource,
    Offers,
    Outcome,
    Purpose,
    Recorded,
    Review,
    ServedModel,
    Status,
    TaskSummary,
    Topic,
    Topics,
    TopicsOf,
    Versions,
)

Tally = TypeVar("Tally", bound=BaseModel)

_HITS_AT_ONCE = 50_000


class Client:
    """Takes any number of inputs, and is safe to share between threads.

    `url` and `api_key` default to FEWLABEL_URL and FEWLABEL_API_KEY. A request holds at most
    `batch_size` inputs and `batch_mb` megabytes, and never more than the server allows. Failures
    raise a `FewlabelError` with the server's `status`, `code` and message. Labels and predictions
    are those of `task`, or of the first task.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        annotator: str = "anonymous",
        task: str | None = None,
        batch_size: int | None = None,
        batch_mb: float = 8,
        timeout: float = 300,
        retries: int = 5,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        url = url or os.environ.get("FEWLABEL_URL") or "http://127.0.0.1:3000"
        api_key = api_key or os.environ.get("FEWLABEL_API_KEY")
        self._server = Connection(url, api_key, timeout, retries, transport)
        self._batcher = Batcher(self._server, batch_size, batch_mb)
        self.annotator, self.task = annotator, task

    def for_task(self, task: str | None) -> Self:
        """A client for another task, on the same connection."""
        other = copy.copy(self)
        other.task = task
        return other

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.close()

    def model(self) -> ServedModel:
        return ServedModel(**self._server.get_json("/model", **self._task))

    def status(self) -> Status:
        return Status(**self._server.get_json("/status", **self._task))

    def drift(self) -> Drift:
        """Whether the latest predictions look like the inputs that the model was made for."""
        return Drift(**self._server.get_json("/drift", **self._task))

    def report(self) -> dict[str, Any]:
        """The figures of `fewlabel report --json`."""
        return self._server.get_json("/overview", **self._task)

    def predict(
        self, inputs: Iterable[Given] | Given, *, top_k: int | None = None, reasons: bool = False
    ) -> list[Prediction | TagPrediction]:
        """One prediction for each input, listing `top_k` classes or all."""
        given, fields = self._listed(inputs), {"top_k": top_k, "reasons": reasons or None}
        most = MOST_EXPLAINED if reasons else len(given)
        replies = self._batcher.post("/predict", "inputs", given, fields | self._task, most=most)
        return _predictions(replies)

    def predict_tasks(
        self, inputs: Iterable[Given] | Given, tasks: Iterable[str], *, top_k: int | None = None
    ) -> dict[str, list[Prediction | TagPrediction]]:
        """The same for several tasks, by name. Those that read one encoder share its work."""
        given, names = self._listed(inputs), [str(name).strip() for name in listed(tasks)]
        replies = self._batcher.post("/predict", "inputs", given, {"top_k": top_k, "tasks": names})
        return {name: _predictions(reply["tasks"][name] for reply in replies) for name in names}

    def embed(
        self, inputs: Iterable[Given] | Given, *, encoder_version: str | None = None
    ) -> Embeddings:
        """Pass the `encoder_version` of vectors you hold, to be refused ones that differ."""
        given = self._listed(inputs)
        if not given:
            served = self.model()
            return Embeddings(np.empty((0, served.dimensions), "f4"), [], served.encoder_version)
        fields = {"encoding": "base64", "encoder_version": encoder_version}
        replies = self._batcher.post("/embed", "inputs", given, fields)
        rows = [np.frombuffer(base64.b64decode(e), "<f4") for r in replies for e in r["embeddings"]]
        truncated = [each for reply in replies for each in reply["truncated"]]
        return Embeddings(np.stack(rows), truncated, replies[0]["encoder_version"])

    def search(
        self,
        inputs: Iterable[Given] | Given | None = None,
        *,
        texts: Iterable[str] | str | None = None,
        ids: Iterable[Name] | Name | None = None,
        k: int = 10,
        offset: int = 0,
        label: Name | list[Name] | None = None,
        predicted: Name | list[Name] | None = None,
        answered: bool | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> list[list[Hit]]:
        """For each input, text or stored item in `ids`, the `k` items most like it.

        With none of the three, the one list has the items that pass the filters. A column of
        `metadata` takes a value, a list of any, or a range such as {"gte": "2026-01-01"}.
        """
        asked = {"inputs": inputs, "texts": texts, "ids": ids}
        names = [name for name, value in asked.items() if value is not None]
        if len(names) > 1:
            raise InvalidInput("Pass either inputs or ids or texts to search by.")
        fields = {"k": k, "offset": offset or None, "metadata": dict(metadata or {})} | self._task
        fields |= {"label": label, "predicted": predicted, "answered": answered}
        replies = [] if names else [self._server.post("/search", fields)]
        for name in names:
            given = self._listed(inputs) if name == "inputs" else listed(asked[name])
            most = _HITS_AT_ONCE // max(k + offset, 1)
            replies = self._batcher.post("/search", name, given, fields, most=most)
        return [[Hit(**hit) for hit in hits] for reply in replies for hits in reply["results"]]

    def update(self, metadata: Mapping[Any, Mapping[str, Scalar | None]]) -> int:
        """Change the metadata of the items with these ids. None removes a column."""
        entries = [{"id": id, "metadata": dict(values)} for id, values in metadata.items()]
        replies = self._batcher.post("/items/update", "items", entries, {})
        return sum(reply["count"] for reply in replies)

    def feedback(
        self,
        label: Name | list[Name] | None,
        *,
        id: Name | None = None,
        input: Given | None = None,
        model_version: str | None = None,
        annotator: str | None = None,
    ) -> FeedbackTaken:
        """The right answer for a stored item or an input. None is "none of these"."""
        sent = None if input is None else self._batcher.wire("inputs", input)
        body = {"id": id, "input": sent, "model_version": model_version} | self._once()
        body |= {"label": orjson.Fragment(to_json(label)), "annotator": annotator or self.annotator}
        return FeedbackTaken(**self._server.post("/feedback", body))

    def versions(self) -> Versions:
        return Versions(**self._server.get_json("/models", **self._task))

    def compare(self, first: str, second: str) -> Comparison:
        pair = {"first": first, "second": second} | self._task
        return Comparison(**self._server.get_json("/models/compare", **pair))

    def shadow(self, version: str | None, share: float = 0.1) -> Versions:
        """Have a version answer a share of the traffic too, unseen. None stops it."""
        return self._switch("shadow", version=version, share=share)

    def promote(self, version: str) -> Versions:
        return self._switch("promote", version=version)

    def rollback(self, version: str | None = None) -> Versions:
        return self._switch("rollback", version=version, repeatable=version is not None)

    def resume(self) -> Versions:
        return self._switch("resume")

    def add(self, items: Iterable[Given | NewItem] | Given | NewItem) -> Added:
        """Store inputs as items, any labels as imported. Adding one again changes nothing."""
        given = self._listed(items)
        new = [each if isinstance(each, NewItem) else NewItem(each) for each in given]
        replies = self._batcher.post("/items", "items", new, self._task)
        return _total(Added(), replies)

    def delete(self, ids: Iterable[Name] | Name) -> int:
        return self._count("/items/delete", ids, {}, repeatable=False)

    def image(self, id: Name, *, size: int = 1024) -> bytes:
        """An image item as an upright JPEG, at most `size` pixels on its longer side."""
        return self._server.get("/items/image", id=id, size=size)

    def sound(self, id: Name) -> bytes:
        """A sound item as a WAV file."""
        return self._server.get("/items/sound", id=id)

    def next_to_label(
        self,
        count: int = 10,
        *,
        strategy: str | None = None,
        purpose: Purpose | None = None,
    ) -> Offers:
        """Lease the items most worth labeling to this client's annotator."""
        body = {"count": count, "strategy": strategy, "purpose": purpose} | self._who
        return Offers(**self._server.post("/next-to-label", body, repeatable=False))

    def label(
        self,
        labels: Mapping[Any, Name | Collection[Name] | None],
        *,
        settle: bool = False,
        machine: str | None = None,
    ) -> Recorded:
        """Store a label or tags for each id; None is "none of these". `settle` overrules others.

        `machine` names the model, rule or system that gave them, if no person did.
        """
        entries = [
            {"id": id, "label": sorted(label, key=str) if isinstance(label, Set) else label}
            for id, label in labels.items()
        ]
        for id, label in labels.items():
            if isinstance(label, float | np.floating) and not np.isfinite(label):
                raise InvalidInput(f"The label of {id!r} is {label}. Leave out the blank cells.")
        who = self._who | ({"annotator": machine, "machine": True} if machine else {})
        replies = self._batcher.post("/labels", "labels", entries, {"settle": settle} | who)
        return _total(Recorded(), replies)

    def skip(self, ids: Iterable[Name] | Name) -> int:
        return self._count("/skip", ids, self._once())

    def release(self, ids: Iterable[Name] | Name | None = None) -> int:
        """End this annotator's leases on `ids`, or all of them."""
        if ids is None:
            return self._server.post("/release", self._who)["count"]
        return self._count("/release", ids, self._who)

    def undo(self, id: Name | None = None) -> str:
        """Take back this annotator's latest label or skip, and return its item's id."""
        return self._server.post("/undo", {"id": id} | self._once())["id"]

    def review(self, limit: int = 50) -> Review:
        """Disputed items and likely mistakes. `label(..., settle=True)` closes them."""
        return Review(**self._server.get_json("/review", limit=limit, **self._task))

    def refit(self) -> Outcome:
        """Wait until a head fitted on every stored label is served, or was turned down."""
        return Outcome(**self._server.post("/refit", self._task))

    def tasks(self) -> list[TaskSummary]:
        return _tasks(self._server.get_json("/tasks"))

    def add_task(self, name: str, *, multi_label: bool = False) -> list[TaskSummary]:
        return _tasks(self._server.post("/tasks", {"name": name, "multi_label": multi_label}))

    def rename_task(self, name: str, to: str) -> list[TaskSummary]:
        body = {"name": name, "to": to}
        return _tasks(self._server.post("/tasks/rename", body, repeatable=False))

    def remove_task(self, name: str) -> list[TaskSummary]:
        """With its classes, answers and versions."""
        return _tasks(self._server.post("/tasks/remove", {"name": name}, repeatable=False))

    def set_target_precision(self, target: float) -> list[TaskSummary]:
        """The share of accepted answers that must be right. `refit` waits until it is in force."""
        return _tasks(self._server.post("/tasks/set", {"target_precision": target} | self._task))

    def classes(self) -> list[ClassSummary]:
        return _classes(self._server.get_json("/classes", **self._task))

    def add_class(
        self, name: Name, description: str | None = None, *, topic: str | None = None
    ) -> list[ClassSummary]:
        """An empty description clears it. The members of a `topic` become hints for the class."""
        body = {"name": name, "description": description, "topic": topic} | self._task
        return _classes(self._server.post("/classes", body))

    def rename_class(self, name: Name, to: Name) -> list[ClassSummary]:
        return _classes(self._server.post("/classes/rename", {"name": name, "to": to} | self._task))

    def merge_class(self, name: Name, into: Name) -> list[ClassSummary]:
        body = {"name": name, "into": into} | self._task
        return _classes(self._server.post("/classes/merge", body, repeatable=False))

    def delete_class(self, name: Name) -> list[ClassSummary]:
        body = {"name": name} | self._task
        return _classes(self._server.post("/classes/delete", body, repeatable=False))

    def lock_classes(self, locked: bool = True) -> list[ClassSummary]:
        return _classes(self._server.post("/classes/lock", {"locked": locked} | self._task))

    def topics(self, of: TopicsOf = "pool", *, count: int | None = None) -> list[Topic]:
        """Groups in the pool, among the items that no class fits, or in captured traffic."""
        asked = {"of": of} | ({"count": count} if count else {}) | self._task
        return Topics(**self._server.get_json("/topics", **asked)).topics

    def sources(self) -> list[MachineSource]:
        found = self._server.get_json("/sources", **self._task)["sources"]
        return [MachineSource(**each) for each in found]

    def withdraw_source(self, name: str) -> int:
        body = {"name": name} | self._task
        return self._server.post("/sources/withdraw", body, repeatable=False)["count"]

    @property
    def _who(self) -> dict[str, Any]:
        return {"annotator": self.annotator} | self._task

    @property
    def _task(self) -> dict[str, Any]:
        return {} if self.task is None else {"task": self.task}

    def _switch(self, how: str, repeatable: bool = True, **body: Any) -> Versions:
        reply = self._server.post(f"/models/{how}", body | self._task, repeatable=repeatable)
        return Versions(**reply)

    def _once(self) -> dict[str, Any]:
        return self._who | {"request_id": uuid.uuid4().hex}

    def _listed(self, inputs: Any) -> list[Any]:
        return listed_inputs(self._batcher.served.kind, inputs)

    def _count(self, route: str, ids: Any, fields: dict[str, Any], repeatable: bool = True) -> int:
        replies = self._batcher.post(route, "ids", listed(ids), fields, repeatable=repeatable)
        return sum(reply["count"] for reply in replies)


def _total(empty: Tally, replies: list[Any]) -> Tally:
    """Counts added up and lists joined, over a call's batches."""
    totals = {name: sum((r.get(name, zero) for r in replies), zero) for name, zero in empty}
    return type(empty)(**totals)


def _predictions(replies: Iterable[Any]) -> list[Prediction | TagPrediction]:
    return [with_version(each, r["model_version"]) for r in replies for each in r["predictions"]]


def _tasks(reply: Any) -> list[TaskSummary]:
    return [TaskSummary(**each) for each in reply["tasks"]]


def _classes(reply: Any) -> list[ClassSummary]:
    return [ClassSummary(**each) for each in reply["classes"]]
