"""A Hugging Face image encoder, with its own processor's settings as an `ImageSpec`."""

import inspect
import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn
from transformers import AutoModel, PreTrainedModel, ViTImageProcessorPil
from transformers.models.auto.image_processing_auto import AutoImageProcessor

from fewlabel_models.errors import InvalidInput
from fewlabel_models.modalities.image import ImageSpec
from fewlabel_models.modalities.preprocessing import Preprocessor
from fewlabel_training.backbones.hub import load_weights

CONVNEXT_WARPS_FROM = 384


class ImageFeatures(nn.Module):
    """Pixels (batch, channels, height, width) to the model's own summary (batch, width)."""

    def __init__(self, model: PreTrainedModel, *, resized: bool) -> None:
        super().__init__()
        self.model = model
        names = [name for name, _ in model.named_parameters()]
        # A ViT's dense pooler is left random by most checkpoints, and no ViT classifier uses it.
        self.trusts_pooler = not any(name.startswith("pooler.dense") for name in names)
        self.has_class_token = any("cls_token" in name for name in names)
        self.method = "get_image_features" if hasattr(model, "get_image_features") else "forward"
        accepted = inspect.signature(getattr(model, self.method)).parameters
        interpolates = resized and "interpolate_pos_encoding" in accepted
        self.options = {"interpolate_pos_encoding": True} if interpolates else {}

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        output = getattr(self.model, self.method)(pixel_values=pixels, **self.options)
        if self.trusts_pooler and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean((2, 3))
        return states[:, 0] if self.has_class_token else states.mean(1)


def load_image_backbone(folder: Path, image_size: int | None) -> tuple[nn.Module, Preprocessor]:
    """`image_size` replaces the side of the final crop; the resize before it scales along."""
    model = load_weights(AutoModel, folder)
    processor: Any
    if model.config.model_type.startswith("dinov3"):  # Its own takes ViT's steps, with torchvision.
        processor = ViTImageProcessorPil.from_pretrained(folder)
    else:
        processor = AutoImageProcessor.from_pretrained(
            folder, backend="pil", trust_remote_code=False
        )
    spec = _spec(processor)
    _require_same_pixels(spec, processor)
    if image_size is None or (image_size, image_size) == (spec.height, spec.width):
        return ImageFeatures(model, resized=False), Preprocessor(spec)
    resize = spec.resize
    if isinstance(resize, int):
        resize = resize * image_size // max(spec.height, spec.width)
    elif resize is not None:
        resize = (resize[0] * image_size // spec.height, resize[1] * image_size // spec.width)
    changes = {"height": image_size, "width": image_size, "resize": resize}
    return ImageFeatures(model, resized=True), Preprocessor(ImageSpec(**dict(spec) | changes))


def _spec(processor: Any) -> ImageSpec:
    size = dict(processor.size)
    shorter = size.get("shortest_edge")
    resize = shorter or (size["height"], size["width"])
    if shorter and getattr(processor, "crop_pct", None):
        height = width = shorter
        resize = int(shorter / processor.crop_pct) if shorter < CONVNEXT_WARPS_FROM else None
    elif processor.do_center_crop:
        height, width = processor.crop_size["height"], processor.crop_size["width"]
    elif shorter:
        raise InvalidInput("its processor gives images no fixed size")
    else:
        (height, width), resize = resize, None
    resample: Any = Image.Resampling(processor.resample).name.lower()
    return ImageSpec(
        height=height,
        width=width,
        resize=resize,
        resample=resample,
        rescale=processor.rescale_factor if processor.do_rescale else 1,
        mean=tuple(np.ravel(processor.image_mean if processor.do_normalize else 0.0)),
        std=tuple(np.ravel(processor.image_std if processor.do_normalize else 1.0)),
    )


def _require_same_pixels(spec: ImageSpec, processor: Any) -> None:
    """Some processors do more than their settings say, so compare on a wide and a tall image."""
    for shape in ((90, 131, 3), (307, 260, 3)):
        image = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        image.save(file := io.BytesIO(), "BMP")
        theirs = processor(image, return_tensors="np")["pixel_values"][0]
        ours = spec.normalize(spec.pixels(file.getvalue()))
        one_level = spec.rescale / min(spec.std)
        if theirs.shape != ours.shape or np.abs(theirs - ours).mean() > one_level:
            raise InvalidInput(f"{type(processor).__name__} takes steps that are not supported")
