from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

from fewlabel_models.errors import FewlabelError
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_models.modalities.text import TextSpec
from fewlabel_models.modalities.vector import VectorSpec
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.export.encoder_folder import attach_adapter, export_encoder
from fewlabel_training.export.parity import is_faithful

TEXTS = ["a", "b c", "c d a", "d d", "a b c d a b", "b"]


class Bag(nn.Module):
    def __init__(self, offset=0.0):
        super().__init__()
        torch.manual_seed(0)
        self.table = nn.Embedding(5, 48)
        self.linear = nn.Linear(48, 16)
        self.gain = nn.Parameter(torch.linspace(-1, 2, 16))
        self.table.weight.data += offset

    def forward(self, ids):
        return (self.linear(self.table(ids)) * self.gain).mean(1)


class DiffersAtLength(Bag):
    """Takes a branch that no trace at another length can see."""

    def __init__(self, length):
        super().__init__()
        self.length = length

    def forward(self, ids):
        vectors = super().forward(ids)
        return -vectors if int(ids.shape[1]) == self.length else vectors


def export_texts(module, folder, samples=TEXTS, **options):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate("?abcd")}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    reading = Preprocessor(TextSpec(max_tokens=12), tokenizer)
    return export_encoder(module, reading, folder, samples=samples, backbone="none", **options)


def by_torch(module, texts):
    rows = [module(torch.tensor([["?abcd".index(w) for w in text.split()]])) for text in texts]
    return nn.functional.normalize(torch.cat(rows)).detach().numpy()


@pytest.mark.parametrize(
    ("quantize", "precision", "error"), [(False, "fp32", 1e-6), (True, "int8", 0.02)]
)
def test_the_served_vectors_are_those_of_torch(tmp_path, quantize, precision, error):
    assert export_texts(Bag(), tmp_path, quantize=quantize).precision == precision
    encoder = Encoder.load(tmp_path)
    np.testing.assert_allclose(encoder.embed(TEXTS), by_torch(Bag(), TEXTS), atol=error)
    assert sorted(encoder.files) == sorted(tmp_path.iterdir())


@pytest.mark.parametrize("length", [1, 12])
def test_an_export_that_is_wrong_at_another_length_is_never_written(tmp_path, length):
    with pytest.raises(FewlabelError, match="could not be exported faithfully"):
        export_texts(DiffersAtLength(length), tmp_path / "encoder", samples=["a b"])
    assert not (tmp_path / "encoder").exists()


def test_what_torchscript_cannot_export_goes_through_torch_export(tmp_path, capfd):
    class Sinc(nn.Module):
        def forward(self, vectors):
            return torch.sinc(vectors)

    vectors = np.array([[0.5, 1.5, 0.25]], dtype=np.float32)
    export_encoder(
        Sinc(), Preprocessor(VectorSpec(dimensions=3)), tmp_path, samples=[], backbone="none"
    )
    expected = np.sinc(vectors) / np.linalg.norm(np.sinc(vectors))
    np.testing.assert_allclose(Encoder.load(tmp_path).embed(list(vectors)), expected, atol=1e-6)
    assert Path(__file__).name.encode() not in (tmp_path / "encoder.onnx").read_bytes()
    assert capfd.readouterr() == ("", "")


def test_int8_is_dropped_when_its_error_swamps_the_differences_in_the_pool(tmp_path):
    assert export_texts(Bag(offset=500), tmp_path, quantize=True).precision == "fp32"


def test_one_huge_channel_is_smoothed_so_that_int8_still_passes(tmp_path):
    class Lopsided(Bag):
        def forward(self, ids):
            stretch = torch.tensor([500.0] + [1.0] * 47)
            return self.linear(self.table(ids) * stretch).mean(1)

    module = Lopsided()
    module.linear.weight.data[:, 0] /= 500
    assert export_texts(module, tmp_path, quantize=True).precision == "int8"
    assert b"/smoothed" in (tmp_path / "encoder.onnx").read_bytes()
    np.testing.assert_allclose(
        Encoder.load(tmp_path).embed(TEXTS), by_torch(module, TEXTS), atol=0.1
    )


@pytest.mark.parametrize("samples", [[], ["a"], ["a", "a", " "]])
def test_int8_is_dropped_when_the_pool_is_too_small_to_check_it(tmp_path, samples):
    assert export_texts(Bag(), tmp_path, samples, quantize=True).precision == "fp32"


def test_one_ruined_item_fails_the_fidelity_check():
    exact = np.eye(64)
    assert is_faithful(exact * 0.99, exact)
    assert not is_faithful(np.vstack([exact[1], exact[1:]]), exact)


def test_int8_weights_cannot_saturate_sixteen_bit_sums(tmp_path):
    export_texts(Bag(), tmp_path, quantize=True)
    graph = onnx.load(tmp_path / "encoder.onnx").graph
    (product,) = (node for node in graph.node if "MatMul" in node.op_type)
    (weights,) = (each for each in graph.initializer if each.name == product.input[1])
    assert 2 * 255 * int(np.abs(onnx.numpy_helper.to_array(weights)).max()) < 2**15


def test_int8_shrinks_the_token_table_along_with_the_linear_layers(tmp_path):
    export_texts(Bag(), tmp_path, quantize=True)
    weights = onnx.load(tmp_path / "encoder.onnx").graph.initializer
    types = {tuple(each.dims): each.data_type for each in weights}
    assert types[5, 48] == types[48, 16] == onnx.TensorProto.INT8


def test_a_row_is_the_same_alone_in_a_batch_and_across_threads(tmp_path):
    export_texts(Bag(), tmp_path, quantize=True)
    encoder = Encoder.load(tmp_path)
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(lambda text: encoder.embed([text])[0], TEXTS * 20))
    np.testing.assert_array_equal(alone, encoder.embed(TEXTS * 20))


def test_the_version_follows_the_weights_and_nothing_else(tmp_path):
    first = export_texts(Bag(), tmp_path / "first", quantize=True)
    again = export_texts(Bag(), tmp_path / "again", TEXTS[1:], quantize=True)
    other = export_texts(Bag(offset=0.01), tmp_path / "other", quantize=True)
    assert first.version == again.version != other.version


def test_the_merged_graph_serves_what_the_adapter_computes(tmp_path):
    base = export_texts(Bag(), tmp_path / "base", quantize=True)
    vectors = Encoder.load(tmp_path / "base").embed(TEXTS)
    adapter = nn.Sequential(nn.Linear(16, 8), nn.GELU(), nn.Linear(8, 32))
    adapter.base_width = 16
    returned = attach_adapter(
        tmp_path / "base", adapter, tmp_path / "final", base_vectors=vectors, samples=TEXTS
    )
    final = Encoder.load(tmp_path / "final")
    expected = nn.functional.normalize(adapter(torch.from_numpy(vectors))).detach()
    np.testing.assert_allclose(returned.adapt(vectors), expected, atol=1e-6)
    np.testing.assert_allclose(final.embed(TEXTS), expected, atol=1e-6)
    assert (final.spec.dimensions, final.spec.base_width, final.spec.precision) == (32, 16, "int8")
    assert final.spec.version != base.version
    onnx.checker.check_model(tmp_path / "final/encoder.onnx")


def test_a_graph_that_points_at_another_file_does_not_load(tmp_path, monkeypatch):
    export_texts(Bag(), tmp_path)
    graph = tmp_path / "encoder.onnx"
    onnx.save(onnx.load(graph), graph, save_as_external_data=True, location="weights.bin")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FewlabelError, match=r"cannot be loaded.*weights\.bin"):
        Encoder.load(tmp_path)
