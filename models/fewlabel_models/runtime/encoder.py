"""An exported encoder: raw inputs in, unit vectors out, with no torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, PositiveInt, SerializeAsAny, ValidationInfo, field_validator
from tokenizers import Tokenizer

from fewlabel_models.errors import FewlabelError, InvalidInput
from fewlabel_models.geometry.neighbours import unit
from fewlabel_models.modalities.inputs import Input, Kind, modality_of
from fewlabel_models.modalities.preprocessing import (
    INPUT_NAME,
    Prepared,
    Preprocessor,
    Spec,
    stacked,
)
from fewlabel_models.runtime import gpu
from fewlabel_models.runtime.sessions import open_session

SPEC_FILE = "encoder.json"
GRAPH_FILE = "encoder.onnx"
TOKENIZER_FILE = "tokenizer.json"
ADAPTER_FILE = "adapter.onnx"
"""The end of the graph once more, alone: from the graph's second output to its first."""

Precision = Literal["int8", "fp32"]

_GPU_FACTOR = 32


class EncoderSpec(BaseModel, frozen=True, extra="forbid"):
    """`version` is a hash of the graph, the tokenizer and the preprocessing.

    The first `base_width` dimensions hold the base vector; an adapter adds the rest.
    """

    kind: Kind
    version: str
    dimensions: PositiveInt
    base_width: PositiveInt
    backbone: str
    precision: Precision
    preprocessing: SerializeAsAny[Spec]

    @field_validator("preprocessing", mode="before")
    @classmethod
    def _of_its_kind(cls, spec: Any, seen: ValidationInfo) -> Any:
        kind = seen.data.get("kind")  # None if it was refused.
        return modality_of(kind).spec.model_validate(spec) if kind else spec


class Encoder:
    """Safe to share between threads."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.folder, self.files = folder, [folder / SPEC_FILE, folder / GRAPH_FILE]
        self.spec = EncoderSpec.model_validate_json((folder / SPEC_FILE).read_bytes())
        self.modality, tokenizer = modality_of(self.spec.kind), None
        if self.modality.reads_words:
            self.files.append(folder / TOKENIZER_FILE)
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        self.preprocessor = Preprocessor(self.spec.preprocessing, tokenizer)
        self.size, self._threads = (folder / GRAPH_FILE).stat().st_size, threads
        self.use_graph((folder / GRAPH_FILE).read_bytes())
        self._outputs = [each.name for each in self._session.get_outputs()]
        self._adapter = None
        if len(self._outputs) > 1:
            self.files.append(folder / ADAPTER_FILE)
            self._adapter = open_session((folder / ADAPTER_FILE).read_bytes())

    @classmethod
    def load(cls, folder: Path, *, threads: int = 1) -> "Encoder":
        try:
            return cls(folder, threads)
        except Exception as error:  # onnxruntime and tokenizers raise nothing narrower.
            raise FewlabelError(
                f"The encoder in {folder} cannot be loaded: {error}. "
                "Copy it again, or make a new one with `fewlabel train`."
            ) from error

    def use_graph(self, graph: bytes) -> None:
        """Run `graph` on the CPU from now on."""
        self._session = open_session(graph, threads=self._threads)
        self._takes_batches = self._session.get_inputs()[0].shape[0] != 1
        self.run_size, self.on_gpu = self.modality.run_size, False

    def prefer_gpu(self, graph: bytes = b"", probes: Sequence[np.ndarray] = ()) -> Self:
        """Run on a GPU from now on, if one can be used. Call it before sharing the encoder.

        After `use_graph`, pass that `graph` and `probes` that fit it.
        """
        if not gpu.is_installed():
            return self
        graph = graph or (self.folder / GRAPH_FILE).read_bytes()
        checked = list(probes) or self.preprocessor.probes()
        expected = self.run([Prepared(each) for each in checked])
        if session := gpu.open_on_gpu(graph, checked, expected):
            self._session, self._takes_batches = session, session.get_inputs()[0].shape[0] != 1
            self.run_size, self.on_gpu = self.run_size * _GPU_FACTOR, True
        return self

    def prepare(self, input: Input) -> Prepared:
        """Decode or tokenize one input. Raises `InvalidInput` or `TooLarge` if it is unusable."""
        return self.preprocessor(input)

    def run(self, prepared: Sequence[Prepared], *, adapted: bool = True) -> np.ndarray:
        """Unit rows, float32 (len(prepared), dimensions).

        On a CPU, an input gets the same bits whatever it arrives with. A graph that could not
        promise that for a batch was exported to take one input at a time.
        """
        width = self.spec.dimensions if adapted else self.spec.base_width
        output = self._outputs[0 if adapted else -1]
        vectors = np.empty((len(prepared), width), np.float32)
        short = [at for at, each in enumerate(prepared) if not each.later]
        if short:
            vectors[short] = self._through([prepared[at].tensor for at in short], output)
        for at, each in enumerate(prepared):
            if each.later:  # Averaged before the adapter, as the pool was when that was trained.
                mean = self._through(each.windows, self._outputs[-1]).mean(axis=0, keepdims=True)
                vectors[at] = self.adapt(unit(mean)) if adapted else unit(mean)
        if not np.isfinite(vectors).all():
            row = int(np.isfinite(vectors).all(axis=1).argmin())
            raise InvalidInput(f"Input {row} overflows the encoder. Check the scale of its values.")
        return vectors

    def embed(self, inputs: Sequence[Input]) -> np.ndarray:
        return self.run([self.prepare(each) for each in inputs])

    def adapt(self, base_vectors: np.ndarray) -> np.ndarray:
        """What `run` gives for the inputs that its backbone alone gives these vectors for."""
        if self._adapter is None:
            return base_vectors
        given = np.ascontiguousarray(base_vectors, np.float32)
        return self._adapter.run(None, {INPUT_NAME: given})[0]

    def _through(self, tensors: list[np.ndarray], output: str) -> np.ndarray:
        runs = (stacked(tensors[rows]) for rows in self._runs([each.size for each in tensors]))
        return np.concatenate([self._session.run([output], {INPUT_NAME: x})[0] for x in runs])

    def _runs(self, sizes: list[int]) -> Iterator[slice]:
        """Stretches of about equal work. On a GPU, padding counts as work."""
        full = sum(sizes) / max(1, round(sum(sizes) / self.run_size)) if self._takes_batches else 0
        start = filled = longest = 0
        for at, size in enumerate(sizes):
            padded = (at + 1 - start) * max(longest, size) if self.on_gpu else 0
            if at > start and (filled >= full or padded > 2 * self.run_size):
                yield slice(start, at)
                start, filled, longest = at, 0, 0
            filled, longest = filled + size, max(longest, size)
        if sizes:
            yield slice(start, None)
