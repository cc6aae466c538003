"""Tiny Hugging Face folders with seeded random weights, written offline."""

import json
import string

import torch
from transformers import (
    BertConfig,
    BertModel,
    BertTokenizer,
    Dinov2Config,
    Dinov2Model,
    SiglipConfig,
    SiglipImageProcessorPil,
    SiglipModel,
    ViTConfig,
    ViTForImageClassification,
)

WIDTH = 64
MAX_TOKENS = 32
LAYERS = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": 4}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def text_backbone(folder, words):
    """A mean-pooled BERT in the sentence-transformers layout: shared words embed close together.

    Any other word is spelled out letter by letter. Returns `folder`.
    """
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation]
    tokens += [f"##{letter}" for letter in letters] + sorted(word.lower() for word in words)
    vocabulary = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    config = BertConfig(
        vocab_size=len(vocabulary), intermediate_size=128, max_position_embeddings=64, **LAYERS
    )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = BertModel(config)
        model.embeddings.word_embeddings.weight.normal_()
    model.save_pretrained(folder)
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    write_json(
        folder / "modules.json",
        [
            {"path": "", "type": "sentence_transformers.models.Transformer"},
            {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
        ],
    )
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": MAX_TOKENS})
    return folder


def siglip_backbone(folder, side=32):
    """Turns a `text_backbone` into a SigLIP. Returns the model."""
    tower = {"intermediate_size": 32, **LAYERS}
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    ids = {"vocab_size": size, "bos_token_id": 2, "eos_token_id": 3, "pad_token_id": 0}
    config = SiglipConfig(
        text_config={"max_position_embeddings": MAX_TOKENS, **ids, **tower},
        vision_config={"image_size": side, "patch_size": 8, **tower},
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = SiglipModel(config).eval()
    model.save_pretrained(folder)
    SiglipImageProcessorPil(size={"height": side, "width": side}).save_pretrained(folder)
    (folder / "modules.json").unlink()
    return model


def image_backbone(folder, layout="dinov2"):
    """A DINOv2, or a "vit" classifier, for 32 px: shared colours embed close together.

    Returns `folder`.
    """
    shape = {"image_size": 32, "patch_size": 8, **LAYERS}
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        if layout == "dinov2":
            model = Dinov2Model(Dinov2Config(mlp_ratio=2, **shape))
        else:
            model = ViTForImageClassification(ViTConfig(intermediate_size=128, **shape))
        # With no content of its own, the class token becomes an average over the patches.
        model.base_model.embeddings.cls_token.zero_()
        model.base_model.embeddings.position_embeddings.normal_(std=0.002)
    model.save_pretrained(folder)
    processors = {
        "dinov2": {
            "image_processor_type": "BitImageProcessor",
            "size": {"shortest_edge": 36},
            "crop_size": {"height": 32, "width": 32},
            "image_mean": [0.485, 0.456, 0.406],
            "image_std": [0.229, 0.224, 0.225],
        },
        "vit": {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}},
    }
    write_json(folder / "preprocessor_config.json", processors[layout])
    return folder


def audio_backbone(folder):
    from transformers import WhisperConfig, WhisperModel

    torch.manual_seed(0)
    layers = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 32))
    }
    tokens = dict.fromkeys(
        ("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0
    )
    config = WhisperConfig(
        vocab_size=4, d_model=32, init_std=0.1, begin_suppress_tokens=None, **layers, **tokens
    )
    WhisperModel(config).save_pretrained(folder)
    return folder
