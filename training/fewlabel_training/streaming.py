"""Embedding a file or folder as it is read, for `predict`, `embed` and `evaluate`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabel_models.cores import usable_cores
from fewlabel_models.encoder import Encoder
from fewlabel_models.errors import InvalidInput, TooLarge
from fewlabel_models.progress import Progress
from fewlabel_store.database import batches
from fewlabel_store.sources.records import Record, Rejected, Source
from fewlabel_training.embedding import CHUNK, in_parallel


@dataclass(frozen=True)
class Embedded:
    """`vectors` and `truncated` have a row for each `Record` among `entries`, in order."""

    entries: list[Record | Rejected]
    vectors: np.ndarray
    truncated: list[bool]


def embed_source(encoder: Encoder, source: Source, progress: Progress) -> Iterator[Embedded]:
    if source.kind != encoder.spec.kind:
        raise InvalidInput(f"The model reads {encoder.spec.kind}s, and these are {source.kind}s.")

    def embed(entries: list[Record | Rejected]) -> Embedded:
        vectors, truncated = [], []
        for at, entry in enumerate(entries):
            if isinstance(entry, Record):
                try:
                    prepared = encoder.prepare(entry.input)
                    vectors.append(encoder.run([prepared])[0])
                    truncated.append(prepared.truncated)
                except (InvalidInput, TooLarge) as error:
                    entries[at] = Rejected(entry.where, str(error))
        matrix = np.array(vectors, np.float32).reshape(-1, encoder.spec.dimensions)
        return Embedded(entries, matrix, truncated)

    with progress.stage("Embedding", source.total) as advance:
        for chunk in in_parallel(embed, batches(source, CHUNK[source.kind]), usable_cores()):
            advance(len(chunk.entries))
            yield chunk
