"""Splitting one call into requests that a server accepts."""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import orjson

from fewlabel.client.connection import Connection, to_json
from fewlabel.client.inputs import NewItem, blaming
from fewlabel_models.errors import Conflict, FewlabelError, TooLarge
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.replies import ServedModel

_NAMES_AT_ONCE = 10_000
_TEXT_BYTES = 2**18  # Long texts are read whole, and this is some seconds' worth.
_BODY_SHARE = 0.9  # Leaves room for a request's other fields.
_POSITION = re.compile(r"(^\w+\[|\(entry )(\d+)(?=[\])])")


class Batcher:
    def __init__(self, server: Connection, count: int | None, megabytes: float) -> None:
        self._server, self._count, self._bytes = server, count, megabytes * 2**20

    @cached_property
    def served(self) -> ServedModel:
        """Read once, for the kind of input and the limits, which retraining does not change."""
        return ServedModel(**self._server.get_json("/model"))

    def post(
        self,
        route: str,
        name: str,
        values: Sequence[Any],
        fields: dict[str, Any],
        *,
        most: int = _NAMES_AT_ONCE,
        repeatable: bool = True,
    ) -> list[Any]:
        """The replies to `values`, sent under `name` beside `fields`, `most` at a time.

        Replies that name an encoder all name the same one. If the server changes it midway, the
        call starts again, once, unless `fields` asks for one.
        """
        try:
            return self._post_each(route, name, values, fields, most, repeatable)
        except Conflict as error:
            if error.code != "encoder_mismatch" or fields.get("encoder_version"):
                raise
        return self._post_each(route, name, values, fields, most, repeatable)

    def _post_each(
        self,
        route: str,
        name: str,
        values: Sequence[Any],
        fields: dict[str, Any],
        most: int,
        repeatable: bool,
    ) -> list[Any]:
        replies, done = [], 0
        try:
            batches, halves = self._batches(name, values, most), list[list[bytes]]()
            while batch := halves.pop() if halves else next(batches, None):
                body = fields | {name: list(map(orjson.Fragment, batch))}
                try:
                    reply = self._server.post(route, body, repeatable=repeatable)
                except FewlabelError as error:
                    # The server, or a proxy before it, takes less than it seemed to.
                    if (
                        isinstance(error, TooLarge)
                        and len(batch) > 1
                        and not _POSITION.search(str(error))
                    ):
                        halves += batch[len(batch) // 2 :], batch[: len(batch) // 2]
                        if error.code == "http_error":
                            self._bytes = min(self._bytes, sum(map(len, batch)) / 2)
                        continue
                    error.args = (_renumbered(str(error), done),)
                    raise
                replies.append(reply)
                done += len(batch)
                if "encoder_version" in reply:
                    fields = fields | {"encoder_version": reply["encoder_version"]}
        except FewlabelError as error:
            if done:
                error.add_note(f"The first {done} {name} went through in earlier requests.")
            raise
        return replies

    def _batches(self, name: str, values: Sequence[Any], most: int) -> Iterator[list[bytes]]:
        """Values are converted as they are needed, so only one batch of images is in memory."""
        served = self.served
        if name in ("inputs", "items", "texts"):
            most = min(most, served.max_inputs, self._count or modality_of(served.kind).per_request)
        size = served.max_body_bytes * _BODY_SHARE
        if name == "texts" or (
            name in ("inputs", "items") and modality_of(served.kind).reads_words
        ):
            size = min(size, _TEXT_BYTES)
        batch: list[bytes] = []
        used = 0
        for position, value in enumerate(values):
            with blaming(name, position):
                entry = to_json(self.wire(name, value))
            if batch and (len(batch) >= most or used + len(entry) > min(size, self._bytes)):
                yield batch
                batch, used = [], 0
            batch.append(entry)
            used += len(entry) + 1
        if batch:
            yield batch

    def wire(self, name: str, value: Any) -> Any:
        if isinstance(value, NewItem) and name == "items":
            content = self.wire("inputs", value.input)
            return vars(value) | {"input": content, "metadata": dict(value.metadata)}
        if name == "inputs":
            content = modality_of(self.served.kind).from_python(value)
            return base64.b64encode(content).decode() if isinstance(content, bytes) else content
        return value


def _renumbered(message: str, start: int) -> str:
    """The server numbers an entry within its request; the caller knows it by the whole call."""
    return _POSITION.sub(lambda found: f"{found[1]}{int(found[2]) + start}", message, count=1)
