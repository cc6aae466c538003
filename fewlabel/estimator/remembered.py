"""Backbones' vectors, remembered within the process, so that a second fit embeds nothing again."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from fewlabel_learning.embedding.engines import Encoded, encode, in_parallel
from fewlabel_models.chunks import batches
from fewlabel_models.modalities.inputs import Input
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.items.catalog import content_hash

A = TypeVar("A")

_MOST_BYTES = 2**30


class Remembered:
    """An `Engine`. A vector is kept under its encoder's version and its input's hash."""

    def __init__(self) -> None:
        self._vectors: OrderedDict[tuple[str, str], np.ndarray] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def encode(
        self, encoder: Encoder, chunks: Iterable[tuple[A, Sequence[Input]]]
    ) -> Iterator[tuple[A, Encoded]]:
        def work(chunk: tuple[A, Sequence[Input]]) -> tuple[A, Encoded]:
            keys, found = self._look_up(encoder.spec.version, chunk[1])
            missing = [at for at, each in enumerate(found) if each is None]
            new = encode(encoder, [chunk[1][at] for at in missing])
            usable = np.delete(np.array(missing, int), list(new.refusals))
            vectors = self._filled(keys, found, usable, new.vectors)
            refusals = {missing[at]: why for at, why in new.refusals.items()}
            return chunk[0], Encoded(vectors, [False] * len(vectors), refusals)

        return in_parallel(work, chunks)

    def embed(self, encoder: Encoder, base: str, inputs: Sequence[Input]) -> np.ndarray:
        """As `encoder.embed`. `base` is the version of the encoder without its adapter."""

        def work(chunk: Sequence[Input]) -> np.ndarray:
            keys, found = self._look_up(base, chunk)
            missing = np.flatnonzero([each is None for each in found])
            new = np.zeros((0, encoder.spec.base_width), np.float32)
            if len(missing):
                new = encoder.run(
                    [encoder.prepare(chunk[int(at)]) for at in missing], adapted=False
                )
            return encoder.adapt(self._filled(keys, found, missing, new))

        return np.vstack(list(in_parallel(work, batches(inputs, encoder.modality.chunk))))

    def _look_up(self, version: str, inputs: Sequence[Input]) -> tuple[list, list]:
        keys = [(version, content_hash(each)) for each in inputs]
        return keys, [self._vectors.get(key) for key in keys]

    def _filled(self, keys: list, found: list, places: np.ndarray, new: np.ndarray) -> np.ndarray:
        with self._lock:
            for at, vector in zip(places.tolist(), new, strict=True):
                self._bytes += vector.nbytes * (keys[at] not in self._vectors)
                found[at] = self._vectors[keys[at]] = vector
            while self._bytes > _MOST_BYTES:
                self._bytes -= self._vectors.popitem(last=False)[1].nbytes
        return np.array([e for e in found if e is not None], np.float32).reshape(-1, new.shape[1])


REMEMBERED = Remembered()
