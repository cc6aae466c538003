"""Embeds a CSV file with sentence-transformers, or a folder with transformers; prints the seconds.

Imports and loading the model are not counted.
"""

import csv
import sys
import time
from pathlib import Path

import torch
from PIL import Image, ImageOps
from sentence_transformers import SentenceTransformer
from transformers import AutoImageProcessor, AutoModel


def texts(path: Path) -> float:
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    started = time.perf_counter()
    with path.open(encoding="utf-8", newline="") as file:
        model.encode([row["text"] for row in csv.DictReader(file)], normalize_embeddings=True)
    return time.perf_counter() - started


@torch.inference_mode()
def images(folder: Path) -> float:
    processor = AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    started, paths = time.perf_counter(), sorted(folder.iterdir())
    for start in range(0, len(paths), 8):
        opened = [ImageOps.exif_transpose(Image.open(path)) for path in paths[start : start + 8]]
        model(**processor(opened, return_tensors="pt"))
    return time.perf_counter() - started


if __name__ == "__main__":
    source = Path(sys.argv[1])
    print((images if source.is_dir() else texts)(source))
