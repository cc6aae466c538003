"""DINOv2 as BentoML's guides serve a transformers model, with adaptive batching."""

import base64
import io
import os

import bentoml
import torch
from PIL import Image, ImageOps
from transformers import AutoImageProcessor, AutoModel

BACKBONE = "facebook/dinov2-small"
WORKERS = int(os.environ.get("PEER_WORKERS", "1"))


@bentoml.service(
    workers=WORKERS,
    traffic={"timeout": 300},
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},
)
class Images:
    def __init__(self) -> None:
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // WORKERS))
        self.processor = AutoImageProcessor.from_pretrained(BACKBONE)
        self.model = AutoModel.from_pretrained(BACKBONE).eval()

    # With a lower limit on latency it refuses some of the large requests.
    @bentoml.api(batchable=True, max_batch_size=8, max_latency_ms=120_000)
    def embed(self, inputs: list[str]) -> list[list[float]]:
        opened = (Image.open(io.BytesIO(base64.b64decode(each))) for each in inputs)
        images = [ImageOps.exif_transpose(image).convert("RGB") for image in opened]
        with torch.inference_mode():
            vectors = self.model(**self.processor(images, return_tensors="pt")).pooler_output
        return torch.nn.functional.normalize(vectors).tolist()
