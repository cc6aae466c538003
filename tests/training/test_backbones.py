import io
import json
import os
import shutil

import huggingface_hub
import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
import transformers
from PIL import Image
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from fewlabel_models.errors import InvalidInput, Unavailable
from fewlabel_models.progress import Progress
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.backbones.pretrained import export_backbone, load_backbone
from fewlabel_training.backbones.text_backbone import Pooling
from fewlabel_training.export.parity import require_agreement, torch_vectors
from fewlabel_training.export.tracing import trace_thoroughly
from tests.hub import Hub
from tests.small_pools import in_memory
from tests.tiny_backbones import (
    LAYERS,
    MAX_TOKENS,
    WIDTH,
    image_backbone,
    siglip_backbone,
    text_backbone,
    write_json,
)

WORDS = ["card", "lost", "refund", "late", "parcel", "query"]
TEXTS = ["card", "Lost card, late refund!", "parcel late " * 13]
PROMPTS = "config_sentence_transformers.json"


def picture(seed, size):
    coarse = np.random.default_rng(seed).integers(256, size=(3, 3, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize(size).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


PICTURES = [picture(0, (50, 40)), picture(1, (31, 97)), picture(2, (160, 90))]


@pytest.fixture
def texts(tmp_path):
    torch.manual_seed(0)
    return text_backbone(tmp_path / "backbone", WORDS)


def exported(folder, inputs, **options):
    corpus = in_memory("text" if isinstance(inputs[0], str) else "image", inputs)
    options = {"precision": "fp32"} | options
    export_backbone(str(folder), corpus, folder.parent / "encoder", **options)
    return Encoder.load(folder.parent / "encoder")


def operators(encoder):
    nodes = onnx.load(encoder.folder / "encoder.onnx").graph.node
    inner = [each for node in nodes for attribute in node.attribute for each in attribute.g.node]
    return [node.op_type for node in [*nodes, *inner]]


def assert_same_directions(vectors, expected, atol=1e-5):
    expected = torch.nn.functional.normalize(torch.stack(expected)).detach()
    np.testing.assert_allclose(vectors, expected, atol=atol)


def token_ids(folder, prefix=""):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    options = {"truncation": True, "max_length": MAX_TOKENS, "return_tensors": "pt"}
    return [tokenizer(prefix + text, **options).input_ids for text in TEXTS]


def token_states(folder, model=None, prefix=""):
    model = (model or transformers.AutoModel.from_pretrained(folder)).eval()
    return [model(ids).last_hidden_state[0] for ids in token_ids(folder, prefix)]


def pixel_values(folder, side=32):
    """The whole picture at the size that the model reads, with the model's own colours."""
    processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    images = [Image.open(io.BytesIO(data)).convert("RGB") for data in PICTURES]
    images = [each.resize((side, side), processor.resample) for each in images]
    return processor(
        images, do_resize=False, do_center_crop=False, return_tensors="pt"
    ).pixel_values


def vocabulary_size(folder):
    return json.loads((folder / "config.json").read_text())["vocab_size"]


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({"pooling_mode_mean_tokens": True}, lambda states: states.mean(0)),
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "weightedmean"}, lambda s: torch.arange(1.0, len(s) + 1) @ s),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda states: torch.cat([states.amax(0), states.sum(0) / len(states) ** 0.5]),
        ),
    ],
)
def test_declared_pooling_is_honoured_with_attention_fused(texts, settings, pool):
    write_json(texts / "1_Pooling/config.json", settings)
    encoder = exported(texts, TEXTS)
    assert_same_directions(encoder.embed(TEXTS), [pool(each) for each in token_states(texts)])
    assert operators(encoder).count("MultiHeadAttention") == 2


def test_a_dense_layer_and_a_prompt_left_out_of_pooling_are_honoured(texts):
    dense = torch.nn.Linear(WIDTH, 8)
    write_json(texts / "2_Dense/config.json", {"in_features": WIDTH, "out_features": 8, "bias": 1})
    weights = {"linear.weight": dense.weight, "linear.bias": dense.bias}
    safetensors.torch.save_file(weights, texts / "2_Dense/model.safetensors")
    modules = json.loads((texts / "modules.json").read_text())
    modules.append({"path": "2_Dense", "type": "sentence_transformers.models.Dense"})
    write_json(texts / "modules.json", modules)
    write_json(texts / "1_Pooling/config.json", {"pooling_mode": "mean", "include_prompt": False})
    write_json(texts / "config_sentence_transformers.json", {"prompts": {"query": "query: "}})
    states = token_states(texts, prefix="query: ")
    expected = [dense(each[3:].mean(0)).tanh() for each in states]  # Skips [CLS], query and ":".
    assert_same_directions(exported(texts, TEXTS).embed(TEXTS), expected)


@pytest.mark.parametrize(
    ("name", "files", "prompt"),
    [
        ("e5-small-v2", {}, "query: "),
        ("models--intfloat--multilingual-e5-base/snapshots/1f", {}, "query: "),
        ("renamed", {"README.md": "---\nmodel-index:\n- name: e5-large\n---"}, "query: "),
        ("modernbert-embed-base", {PROMPTS: '{"prompts": {}}'}, "classification: "),
        ("e5-base", {PROMPTS: '{"prompts": {"a": "lost "}, "default_prompt_name": "a"}'}, "lost "),
        ("multilingual-e5-large-instruct", {}, ""),
        ("e5-small/phase5-base", {"README.md": "It beats e5-small."}, ""),
    ],
)
def test_a_family_gets_the_prompt_of_its_card_unless_one_is_declared(texts, name, files, prompt):
    folder = shutil.copytree(texts, texts.parent / name)
    for file, content in files.items():
        (folder / file).write_text(content)
    assert load_backbone(str(folder), "text")[1].spec.prefix == prompt


def test_a_causal_model_keeps_its_mask_and_gives_its_last_token(texts):
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=vocabulary_size(texts), intermediate_size=32, **LAYERS)
    )
    model.save_pretrained(texts)
    (texts / "modules.json").unlink()
    expected = [states[-1] for states in token_states(texts, model.model)]
    assert_same_directions(exported(texts, TEXTS).embed(TEXTS), expected)


def test_only_the_encoder_of_t5_is_used(texts):
    config = transformers.T5Config(
        vocab_size=vocabulary_size(texts), d_model=16, d_ff=32, num_layers=1
    )
    model = transformers.T5Model(config)
    model.save_pretrained(texts)
    expected = [states.mean(0) for states in token_states(texts, model.encoder)]
    assert_same_directions(exported(texts, TEXTS).embed(TEXTS), expected)


def test_clip_gives_the_tower_that_fits_the_pool(texts):
    tower = {"intermediate_size": 32, **LAYERS}
    config = transformers.CLIPConfig(
        text_config={"vocab_size": vocabulary_size(texts), "eos_token_id": 3, **tower},
        vision_config={"image_size": 32, "patch_size": 8, **tower},
    )
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(texts)
    transformers.CLIPImageProcessorPil(size=32, crop_size=32).save_pretrained(texts)
    expected = [model.get_text_features(ids).pooler_output[0] for ids in token_ids(texts)]
    assert_same_directions(exported(texts, TEXTS).embed(TEXTS), expected)
    expected = list(model.get_image_features(pixel_values(texts)).pooler_output)
    assert_same_directions(exported(texts, PICTURES).embed(PICTURES), expected, atol=1e-3)


@pytest.mark.parametrize("layout", ["dinov2", "vit"])
@pytest.mark.parametrize(("precision", "error"), [("fp32", 1e-3), ("auto", 0.03)])
def test_a_vision_transformer_gives_its_class_token(tmp_path, layout, precision, error):
    folder = image_backbone(tmp_path / "backbone", layout)
    encoder = exported(folder, PICTURES, precision=precision)
    states = transformers.AutoModel.from_pretrained(folder)(pixel_values(folder)).last_hidden_state
    assert_same_directions(encoder.embed(PICTURES), list(states[:, 0]), atol=error)
    assert operators(encoder).count("MultiHeadAttention") == 2
    assert operators(encoder).count("DynamicQuantizeMatMul") == (12 if precision == "auto" else 0)


def test_another_image_size_scales_the_resize_and_the_positions(tmp_path):
    folder = image_backbone(tmp_path / "backbone")
    pixels = pixel_values(folder, 16)
    expected = list(transformers.AutoModel.from_pretrained(folder)(pixels).pooler_output)
    vectors = exported(folder, PICTURES, image_size=16).embed(PICTURES)
    assert_same_directions(vectors, expected, atol=1e-3)


def test_a_resnet_sees_the_whole_picture_and_is_pooled(tmp_path):
    folder = tmp_path / "backbone"
    model = transformers.ResNetModel(transformers.ResNetConfig(hidden_sizes=[8, 16], depths=[1, 1]))
    model.eval().save_pretrained(folder)
    transformers.ConvNextImageProcessorPil(size=32, crop_pct=0.7).save_pretrained(folder)
    expected = list(model(pixel_values(folder)).pooler_output.flatten(1))
    vectors = exported(folder, PICTURES, precision="auto").embed(PICTURES)
    assert_same_directions(vectors, expected, atol=1e-3)


def test_an_export_is_quiet_repeatable_and_free_of_local_paths(texts, capfd, recwarn):
    moved = shutil.copytree(texts, texts.parent / "elsewhere/backbone")
    capfd.readouterr()
    first, second = (exported(folder, TEXTS, precision="auto") for folder in (texts, moved))
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert first.spec == second.spec
    for file in first.files:
        assert os.fsencode(texts.parent) not in file.read_bytes()
        assert b".py" not in file.read_bytes()


def test_a_backbone_of_the_wrong_kind_is_refused(texts, tmp_path):
    with pytest.raises(InvalidInput, match="reads texts, and these are images"):
        exported(texts, PICTURES)
    with pytest.raises(InvalidInput, match="reads images, and these are texts"):
        exported(image_backbone(tmp_path / "images"), TEXTS)


def test_siglip_gives_both_towers_and_fills_up_its_texts(texts):
    model = siglip_backbone(texts)
    filled = [
        torch.nn.functional.pad(ids, (0, MAX_TOKENS - ids.shape[1])) for ids in token_ids(texts)
    ]
    expected = [model.get_text_features(ids).pooler_output[0] for ids in filled]
    assert_same_directions(exported(texts, TEXTS).embed(TEXTS), expected)
    expected = list(model.get_image_features(pixel_values(texts)).pooler_output)
    assert_same_directions(exported(texts, PICTURES).embed(PICTURES), expected, atol=1e-3)


def test_the_thorough_exporter_copes_with_an_operator_named_like_the_output():
    module = torch.nn.Sequential(torch.nn.Embedding(9, 4), Pooling(["mean"])).eval()
    ids = np.array([[1, 5, 2]])
    require_agreement(trace_thoroughly(module, ids, {1: "n"}), [ids], torch_vectors(module, [ids]))


def test_dinov3_loads_without_torchvision(tmp_path):
    config = transformers.DINOv3ViTConfig(
        image_size=32, patch_size=8, intermediate_size=32, **LAYERS
    )
    model = transformers.DINOv3ViTModel(config).eval()
    model.save_pretrained(folder := tmp_path / "backbone")
    settings = {
        "size": {"height": 32, "width": 32},
        "image_mean": [0.4] * 3,
        "image_std": [0.2] * 3,
    }
    processor = {"image_processor_type": "DINOv3ViTImageProcessorFast", "resample": 2}
    write_json(folder / "preprocessor_config.json", settings | processor | {"do_center_crop": None})
    images = (Image.open(io.BytesIO(data)).resize((32, 32), Image.BILINEAR) for data in PICTURES)
    pixels = (torch.tensor(np.stack(list(images))).permute(0, 3, 1, 2) / 255 - 0.4) / 0.2
    expected = list(model(pixels).pooler_output)
    assert_same_directions(exported(folder, PICTURES).embed(PICTURES), expected, atol=1e-3)


def test_a_timm_model_is_named_as_one(tmp_path):
    write_json(tmp_path / "config.json", {"architecture": "resnet18", "pretrained_cfg": {}})
    with pytest.raises(InvalidInput, match="it is a timm model"):
        load_backbone(str(tmp_path), "image")


@pytest.fixture
def hub(texts, tmp_path, monkeypatch):
    write_json(texts / "1_Pooling/config.json", {"pooling_mode_cls_token": True})
    with Hub(texts) as running:
        template = running.url + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": running.url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": False}
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        yield running
    huggingface_hub.close_session()


def test_a_download_is_announced_once_and_keeps_its_pooling_offline(hub, monkeypatch):
    notes, progress = [], Progress()
    progress.note = notes.append
    online, _ = (load_backbone("a/b", "text", progress=progress)[0] for _ in range(2))
    assert notes == ["Downloading a/b: 1 MB, once for all projects."]
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    ids = torch.tensor([[2, 9, 8, 3]])
    offline = load_backbone("a/b", "text")[0]
    assert torch.equal(offline(ids), online(ids))
    assert torch.equal(offline(ids), offline[0](ids)[:, 0])


def test_a_cached_copy_without_its_pooling_is_refused_offline(hub, monkeypatch):
    for name in hub.files.keys() - {"modules.json", "1_Pooling/config.json"}:
        huggingface_hub.hf_hub_download("a/b", name, endpoint=hub.url)  # As transformers leaves it.
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match=r"lacks modules\.json"):
        load_backbone("a/b", "text")


def test_a_gated_model_is_named_as_one(hub):
    hub.faults["config.json"], hub.fault_headers["X-Error-Code"] = 401, "GatedRepo"
    with pytest.raises(Unavailable, match=r"is gated.*HF_TOKEN"):
        load_backbone("a/b", "text")


def test_a_failed_download_names_the_ways_out(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Unavailable, match=r"'nobody/nothing'.*could not be downloaded.*folder"):
        load_backbone("nobody/nothing", "text")


def test_weights_that_would_be_random_are_refused(texts):
    config = json.loads((texts / "config.json").read_text())
    write_json(texts / "config.json", config | {"num_hidden_layers": 3})
    with pytest.raises(InvalidInput, match="lack 16 weights"):
        load_backbone(str(texts), "text")


def test_a_processor_with_steps_of_its_own_is_refused(tmp_path):
    folder = image_backbone(tmp_path / "backbone")
    transformers.LevitImageProcessorPil(size=32, crop_size=32).save_pretrained(folder)
    with pytest.raises(InvalidInput, match="steps that are not supported"):
        load_backbone(str(folder), "image")


def test_code_that_comes_with_a_backbone_is_never_run(texts):
    marker = texts / "ran"
    (texts / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    config = json.loads((texts / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    write_json(texts / "config.json", config)
    load_backbone(str(texts), "text")
    write_json(texts / "config.json", config | {"model_type": "custom"})
    with pytest.raises(InvalidInput, match="code is never run"):
        load_backbone(str(texts), "text")
    assert not marker.exists()


def test_pickled_weights_may_hold_only_tensors(texts):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(texts / "ran"),)

    (texts / "model.safetensors").unlink()
    torch.save({"weight": MakesFolder()}, texts / "pytorch_model.bin")
    with pytest.raises(InvalidInput, match="cannot be used"):
        load_backbone(str(texts), "text")
    assert not (texts / "ran").exists()
