"""One core's speed with a backbone in torch, as a float32 graph and as served, from raw inputs.

    python -m benchmarks.encoder_speed DATA [--backbone NAME] [--count N] [--image-size PIXELS]

DATA is a CSV file with a `text` column, or a folder of JPEG or PNG images. The three take turns
and are timed by CPU time, so that a busy machine slows them alike.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from fewlabel_models.modalities.inputs import Input, modality_of
from fewlabel_models.runtime.encoder import Encoder
from fewlabel_training.backbones.pretrained import export_backbone, load_backbone
from fewlabel_training.corpora.corpus import Corpus
from fewlabel_training.export.parity import rounding_noise, torch_vectors
from tests.small_pools import in_memory


def read_corpus(data: Path) -> Corpus:
    if data.is_dir():
        paths = sorted(p for p in data.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
        return Corpus("image", len(paths), lambda at: [paths[i].read_bytes() for i in at], "")
    with data.open(encoding="utf-8", newline="") as file:
        return in_memory("text", [row["text"] for row in csv.DictReader(file)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--image-size", type=int)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    corpus = read_corpus(arguments.data)
    name, size = arguments.backbone or modality_of(corpus.kind).backbones[0], arguments.image_size
    with tempfile.TemporaryDirectory() as folder:
        export_backbone(name, corpus, Path(folder), precision="fp32", image_size=size)
        exact = Encoder.load(Path(folder))
        export_backbone(name, corpus, Path(folder), image_size=size)
        served = Encoder.load(Path(folder))
    module = load_backbone(name, corpus.kind, size)[0]
    for each in module.modules():
        if getattr(each, "_supports_sdpa", False):
            each.set_attn_implementation("sdpa")  # What transformers picks when left alone.

    engines: dict[str, Callable[[Input], np.ndarray]] = {
        "torch": lambda each: torch_vectors(module, [exact.prepare(each).tensor]),
        "fp32 graph": lambda each: exact.embed([each]),
        f"served ({served.spec.precision})": lambda each: served.embed([each]),
    }
    inputs = corpus.sample(arguments.count, seed=1)
    seconds = dict.fromkeys(engines, 0.0)
    vectors: dict[str, list[np.ndarray]] = {title: [] for title in engines}
    for turn in np.array_split(np.arange(len(inputs)), 4):
        for title, embed in engines.items():
            start = time.thread_time()
            vectors[title] += [embed(inputs[i])[0] for i in turn]
            seconds[title] += time.thread_time() - start
    for title, spent in seconds.items():
        print(f"{title:14} {len(inputs) / spent:7.1f} inputs per CPU second")
    _, fp32, rounded = (np.array(rows) for rows in vectors.values())
    cosine, noise = (fp32 * rounded).sum(axis=1).mean(), rounding_noise(rounded, fp32).mean()
    print(f"served against fp32: mean cosine {cosine:.4f}, noise {noise:.1%} of the variance")


if __name__ == "__main__":
    main()
