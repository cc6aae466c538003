"""Embedding a file or folder as it is read, for `predict`, `embed` and `evaluate`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from fewlabel_learning.embedding.engines import LOCAL, Engine
from fewlabel_models.chunks import batches
from fewlabel_models.errors import InvalidInput
from fewlabel_models.progress import Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_store.files.sources.records import Record, Rejected, Source


@dataclass(frozen=True)
class Embedded:
    """`vectors` and `truncated` have a row for each `Record` among `entries`, in order."""

    entries: list[Record | Rejected]
    vectors: np.ndarray
    truncated: list[bool]


def embed_source(
    encoder: Encoder, source: Source, progress: Progress, engine: Engine = LOCAL
) -> Iterator[Embedded]:
    if source.kind != encoder.spec.kind:
        raise InvalidInput(f"The model reads {encoder.spec.kind}s, and these are {source.kind}s.")
    chunks = (
        (entries, [each.input for each in entries if isinstance(each, Record)])
        for entries in batches(source, encoder.modality.chunk)
    )
    # The encoder has every core. BLAS threads, woken by the head, would only spin beside it.
    with progress.stage("Embedding", source.total) as advance, threadpool_limits(1):
        for entries, encoded in engine.encode(encoder, chunks):
            if encoded.refusals:
                places = [at for at, each in enumerate(entries) if isinstance(each, Record)]
                for at, reason in encoded.refusals.items():
                    entries[places[at]] = Rejected(entries[places[at]].where, reason)
            advance(len(entries))
            yield Embedded(entries, encoded.vectors, encoded.truncated)
