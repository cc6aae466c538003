"""Batches on a CPU and on the GPU's graph, against one input at a time in transformers."""

import re

import numpy as np
import onnx
import pytest
import torch
import transformers

from fewlabel_models.runtime import gpu
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_models.runtime.gpu_graph import rewrite
from fewlabel_training.backbones.pretrained import export_backbone
from tests import samples
from tests.small_pools import in_memory
from tests.tiny_backbones import LAYERS, image_backbone, text_backbone, write_json

TEXTS = [text for text, _ in samples.tickets(40)] + ["a", "refund " * 50]
PICTURES = [samples.picture(colour, at) for at, colour in enumerate(list(samples.COLOURS) * 3)]


def exported(backbone, inputs, precision="auto"):
    corpus = in_memory("text" if isinstance(inputs[0], str) else "image", inputs)
    export_backbone(str(backbone), corpus, backbone.parent / "encoder", precision=precision)
    return Encoder.load(backbone.parent / "encoder")


def runs_of(encoder, inputs):
    """The vectors, and how many runs of the graph they took."""
    run, calls = encoder._session.run, []
    encoder._session.run = lambda *given: calls.append(1) or run(*given)
    return encoder.embed(inputs), len(calls)


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    return exported(text_backbone(tmp_path_factory.mktemp("t") / "bert", samples.WORDS), TEXTS)


@pytest.mark.parametrize("seed", range(5))
def test_int8_texts_share_runs_and_keep_their_bits_in_any_company(packed, seed):
    random = np.random.default_rng(seed)
    texts = random.choice(TEXTS, random.integers(10, 120)).tolist()
    together, runs = runs_of(Encoder.load(packed.folder), texts)
    assert packed.spec.precision == "int8"
    assert runs <= len(texts) / 10
    np.testing.assert_array_equal(together, [packed.embed([text])[0] for text in texts])


@pytest.mark.parametrize(
    ("family", "pooling", "pool"),
    [
        ("Bert", "cls", lambda states: states[0]),
        ("Bert", "max", lambda states: states.amax(0)),
        ("Roberta", "mean", lambda states: states.mean(0)),  # Its positions do not start at 0.
    ],
)
def test_packed_texts_get_the_vectors_of_transformers(tmp_path, cpu_as_gpu, family, pooling, pool):
    folder = text_backbone(tmp_path / "backbone", samples.WORDS)
    size = transformers.AutoConfig.from_pretrained(folder).vocab_size
    config = getattr(transformers, f"{family}Config")(
        vocab_size=size + 1, intermediate_size=64, pad_token_id=size, **LAYERS
    )
    model = getattr(transformers, f"{family}Model")(config).eval()
    model.save_pretrained(folder)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode": pooling})
    encoder = exported(folder, TEXTS, "fp32")
    with torch.no_grad():
        ids = (torch.tensor(encoder.prepare(text).tensor) for text in TEXTS)
        expected = torch.stack([pool(model(each).last_hidden_state[0]) for each in ids])
    vectors, runs = runs_of(encoder, TEXTS)
    assert runs <= 2
    np.testing.assert_allclose(vectors, torch.nn.functional.normalize(expected), atol=1e-5)
    assert encoder.prefer_gpu().on_gpu
    np.testing.assert_allclose(encoder.embed(TEXTS), vectors, atol=1e-5)


@pytest.fixture
def cpu_as_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "PROVIDER", "CPUExecutionProvider")


@pytest.mark.parametrize("kind", ["text", "image"])
def test_the_gpu_graph_is_batched_float16_and_agrees_with_the_cpu(
    packed, tmp_path, cpu_as_gpu, kind
):
    inputs = TEXTS if kind == "text" else PICTURES
    on_cpu = packed if kind == "text" else exported(image_backbone(tmp_path / "dino"), inputs)
    (on_gpu := Encoder.load(on_cpu.folder)).prefer_gpu()
    vectors, runs = runs_of(on_gpu, inputs)
    assert (on_gpu.on_gpu, on_cpu.spec.precision) == (True, "int8")
    assert runs == (2 if kind == "text" else 1)  # The long text's windows have their own.
    np.testing.assert_allclose(vectors, on_cpu.embed(inputs), atol=0.02)
    np.testing.assert_allclose(vectors[-2], on_gpu.embed(inputs[-2:-1])[0], atol=1e-3)

    rewrite(model := onnx.load(on_cpu.folder / "encoder.onnx"))
    operators = [node.op_type for node in model.graph.node]
    assert operators.count("MultiHeadAttention") == 2
    assert not [name for name in operators if re.search("Quantize|Integer|Sequence", name)]
    assert onnx.TensorProto.FLOAT16 in {each.data_type for each in model.graph.initializer}


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_without_a_device_the_cpu_serves_and_the_log_says_why(packed, monkeypatch, caplog):
    monkeypatch.setattr(gpu, "is_installed", lambda: True)
    (encoder := Encoder.load(packed.folder)).prefer_gpu()
    assert not encoder.on_gpu
    assert "The GPU is not used" in caplog.text
    np.testing.assert_array_equal(encoder.embed(TEXTS), packed.embed(TEXTS))


def test_on_a_gpu_one_long_text_does_not_pad_thousands_of_short_ones(packed):
    (encoder := Encoder.load(packed.folder)).on_gpu = True
    sizes = [3] * 100 + [32]
    assert [sizes[rows] for rows in encoder._runs(sizes)] == [[3] * 100, [32]]
