"""Image sets for the from-scratch benchmarks."""

import gzip
import io
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image


def fashion_mnist(
    folder: Path, split: Literal["train", "t10k"], count: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` images, uint8 (n, 28, 28), and labels, from the published .gz files."""

    def read(name: str, header: int) -> np.ndarray:
        content = gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    return images[:count], labels[:count].astype(int)


def png(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def write_images(folder: Path, images: np.ndarray, labels: np.ndarray | None = None) -> Path:
    """PNG files in a subfolder per class, or directly in `folder` if there are no labels."""
    for number, pixels in enumerate(images):
        parent = folder if labels is None else folder / str(labels[number])
        parent.mkdir(parents=True, exist_ok=True)
        (parent / f"{folder.name}-{number:05}.png").write_bytes(png(pixels))
    return folder
