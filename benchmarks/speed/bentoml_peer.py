"""DINOv2 and Whisper as BentoML's guides serve a transformers model, with adaptive batching."""

import base64
import io
import os

import bentoml
import torch
from PIL import Image, ImageOps
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import AutoFeatureExtractor, AutoImageProcessor, AutoModel

IMAGES, SOUNDS = "facebook/dinov2-small", "openai/whisper-tiny"
WORKERS = int(os.environ.get("PEER_WORKERS", "1"))

service = bentoml.service(
    workers=WORKERS,
    traffic={"timeout": 300},
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},
)
# With a lower limit on latency it refuses some of the large requests.
batched = bentoml.api(batchable=True, max_batch_size=8, max_latency_ms=120_000)


@service
class Images:
    def __init__(self) -> None:
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // WORKERS))
        self.processor = AutoImageProcessor.from_pretrained(IMAGES)
        self.model = AutoModel.from_pretrained(IMAGES).eval()

    @batched
    def embed(self, inputs: list[str]) -> list[list[float]]:
        opened = (Image.open(io.BytesIO(base64.b64decode(each))) for each in inputs)
        images = [ImageOps.exif_transpose(image).convert("RGB") for image in opened]
        with torch.inference_mode():
            vectors = self.model(**self.processor(images, return_tensors="pt")).pooler_output
        return torch.nn.functional.normalize(vectors).tolist()


@service
class Sounds:
    """It reads 16-bit WAV alone. Whisper in transformers takes 30 seconds, so clips are padded."""

    def __init__(self) -> None:
        torch.set_num_threads(max(1, len(os.sched_getaffinity(0)) // WORKERS))
        self.extractor = AutoFeatureExtractor.from_pretrained(SOUNDS)
        self.model = AutoModel.from_pretrained(SOUNDS).get_encoder().eval()

    @batched
    def embed(self, inputs: list[str]) -> list[list[float]]:
        read = (wavfile.read(io.BytesIO(base64.b64decode(each))) for each in inputs)
        clips = [resample_poly(samples / 32768, 16_000, rate) for rate, samples in read]
        features = self.extractor(clips, sampling_rate=16_000, return_tensors="pt").input_features
        with torch.inference_mode():
            vectors = self.model(features).last_hidden_state.mean(1)
        return torch.nn.functional.normalize(vectors).tolist()
