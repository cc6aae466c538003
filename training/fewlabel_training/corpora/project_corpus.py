"""Which items may shape an encoder's weights."""

import hashlib
from collections.abc import Callable, Sequence

import numpy as np

from fewlabel_learning.fitting.settings import TrainSettings
from fewlabel_models.chunks import chunks_of
from fewlabel_models.geometry.near_copies import near_copies
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.modalities.inputs import Input, modality_of
from fewlabel_store.database.schema import SEARCHABLE
from fewlabel_store.items import catalog
from fewlabel_store.project import Project
from fewlabel_training.corpora.corpus import Corpus, OnlyReserved

_BLOCK = 20_000
_READ_AT_ONCE = 256
_SCALE_SAMPLE = 2000


def shaping_rows(project: Project, settings: TrainSettings) -> np.ndarray:
    rows = catalog.rows_in(
        project, ("pretrain", *(SEARCHABLE if settings.transductive else ["pool"]))
    )
    if not len(rows):
        raise OnlyReserved("No item is outside the reserve to train on.")
    return rows


def read_inputs(project: Project, rows: np.ndarray) -> list[Input]:
    """In the order of `rows`. An item deleted meanwhile gives way to its neighbour."""
    found = catalog.inputs(project, rows)
    stand_in = next(iter(found.values()), "")
    return [found.get(row, stand_in) for row in rows.tolist()]


def corpus_of(project: Project, rows: np.ndarray) -> Corpus:
    def read(positions: Sequence[int]) -> list[Input]:
        return read_inputs(project, rows[np.asarray(positions, np.int64)])

    return Corpus(project.kind, len(rows), read, hashlib.sha256(rows.tobytes()).hexdigest())


def without_near_copies(
    rows: np.ndarray, reserved: np.ndarray, features: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    if not len(reserved) or not len(rows):
        return rows
    guarded = features(reserved)
    blocks = np.array_split(rows, -(-len(rows) // _BLOCK))
    return np.concatenate([block[~near_copies(features(block), guarded)] for block in blocks])


def raw_features(project: Project, pool: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Features that need no encoder, to find near-copies before one is trained."""
    from fewlabel_training.modalities.training import training_of  # It loads torch.

    fingerprint = training_of(project.kind).fingerprint

    def features(rows: np.ndarray) -> np.ndarray:
        chunks = chunks_of(rows, _READ_AT_ONCE)
        return np.vstack([fingerprint(read_inputs(project, each)) for each in chunks])

    if not modality_of(project.kind).is_numbers:
        return features
    # No column may decide by its unit alone, and a constant one lets a vector's length count.
    sample = features(pool[:: max(1, len(pool) // _SCALE_SAMPLE)]).astype(np.float64)
    mean, scale = sample.mean(axis=0), np.where(sample.std(axis=0) > 0, sample.std(axis=0), 1)
    return lambda rows: unit(np.c_[(features(rows) - mean) / scale, np.ones(len(rows))])
