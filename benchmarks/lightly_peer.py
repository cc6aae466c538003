"""lightly's SimCLR with fewlabel's network on Fashion-MNIST. `pretrain_speed` runs this.

It needs a virtual environment of its own: pip install lightly pydantic tokenizers pi-heif

Views, loader, projection head and loss are lightly's. Batch, temperature, optimizer and schedule
are fewlabel's. The views are milder than lightly's defaults, which are meant for large photos
and long runs. Writes the test and pool vectors, as they come and through fewlabel's readout.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
from lightly.loss import NTXentLoss
from lightly.models.modules import SimCLRProjectionHead
from lightly.transforms import SimCLRTransform
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from benchmarks.scratch_sets import fashion_mnist
from fewlabel_training.networks import readout
from fewlabel_training.networks.scratch import WIDTH, ImageNetwork


class ViewPairs(Dataset):
    def __init__(self, images: np.ndarray) -> None:
        self.images = [Image.fromarray(each) for each in images]
        self.transform = SimCLRTransform(
            input_size=28, cj_strength=0.5, min_scale=0.5, gaussian_blur=0, normalize=None
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> list[torch.Tensor]:
        return self.transform(self.images[index])


def simclr(network: ImageNetwork, images: np.ndarray, seconds: float) -> int:
    """Train for `seconds`. Returns the number of steps."""
    model = torch.nn.Sequential(network, SimCLRProjectionHead(WIDTH, WIDTH, WIDTH // 2))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    criterion = NTXentLoss(temperature=0.2)
    loader = DataLoader(ViewPairs(images), batch_size=128, shuffle=True, drop_last=True)
    started, steps = time.perf_counter(), 0
    while True:
        for views in loader:
            spent = (time.perf_counter() - started) / seconds
            if spent >= 1:
                return steps
            rate = 3e-3 * min(1, 0.1 + spent / 0.05) * (1 + math.cos(math.pi * spent)) / 2
            optimizer.param_groups[0]["lr"] = rate
            optimizer.zero_grad()
            criterion(*model(torch.cat(views)).chunk(2)).backward()
            optimizer.step()
            steps += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("items", type=int)
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    pool = fashion_mnist(arguments.folder, "train", arguments.items)[0]
    test = fashion_mnist(arguments.folder, "t10k")[0]
    pixels = torch.tensor(np.concatenate([pool, test]))[:, None] / 255
    sample = pixels[: min(len(pool), 4096)]
    network = ImageNetwork(sample, "standard")
    steps = simclr(network, pool, arguments.seconds)
    network.eval()
    np.savez(
        arguments.output,
        steps=steps,
        output=readout.apply(readout.centred(network, sample), pixels),
        with_readout=readout.apply(readout.base_vector(network, sample), pixels),
    )


if __name__ == "__main__":
    main()
