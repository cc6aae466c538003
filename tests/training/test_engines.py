from types import SimpleNamespace

import numpy as np

from fewlabel_learning.embedding.embedded_source import embed_source
from fewlabel_learning.embedding.engines import encode
from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.inputs import modality_of
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.modalities.vector import VectorSpec
from fewlabel_models.progress import SILENT
from fewlabel_store.files.sources.records import Record, Rejected, Source


class Doubler:
    """Stands in for an encoder, and overflows on any number above 100."""

    spec = SimpleNamespace(kind="vector", dimensions=1)
    modality = modality_of("vector")
    prepare = Preprocessor(VectorSpec(dimensions=1))

    def __init__(self):
        self.calls = []

    def run(self, prepared):
        self.calls.append(len(prepared))
        rows = np.concatenate([each.tensor for each in prepared])
        if rows.max() > 100:
            raise InvalidInput("It overflows.")
        return 2 * rows


def test_the_usable_inputs_of_a_chunk_go_through_in_one_run():
    encoder = Doubler()
    encoded = encode(encoder, list(np.array([[1], [np.nan], [3]])))
    assert encoded.vectors.tolist() == [[2], [6]]
    assert (encoder.calls, list(encoded.refusals)) == ([2], [1])


def test_a_chunk_with_no_usable_input_has_no_rows():
    assert encode(Doubler(), ["a text"]).vectors.shape == (0, 1)


def test_each_fault_costs_its_own_row_and_keeps_its_reason():
    entries = [Record(str(value), np.array([value])) for value in (1, 999, np.nan, 4)]
    entries.insert(1, Rejected("torn", "It is torn."))
    [chunk] = embed_source(Doubler(), Source("vector", lambda: iter(entries)), SILENT)
    assert (chunk.vectors.tolist(), chunk.truncated) == ([[2], [8]], [False, False])
    assert {each.where: each.reason for each in chunk.entries if isinstance(each, Rejected)} == {
        "torn": "It is torn.",
        "999": "It overflows.",
        "nan": "The vector holds NaN or an infinite value. Send finite numbers.",
    }
